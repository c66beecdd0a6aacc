/* Reads the meters of the first job's ranks: for -watch, and for a rank that ends without a
 * report of its own. */
#include "launch/vmieyes/daemon.h"

#include "util/job/pulse.h"
#include "util/log.h"

void meters_attach(struct rank *rank, struct vmi_reader encoded)
{
    struct vmi_shared_name name;
    struct vmi_error error;
    vmi_read_raw(&encoded, &name, sizeof name);
    if (encoded.failed || rank->job->number > 0)
        return;
    if (rank->meter.base)
        vmi_shared_memory_close(&rank->meter);
    if (vmi_shared_memory_attach(&name, &rank->meter, &error) != VMI_OK)
        vmi_log(VMI_LOG_WARNING, "cannot watch rank %u: %s", rank->number, error.text);
}

static uint32_t running_ranks(const struct job *job)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < job->rank_count; i++)
        count += job->ranks[i].process > 0;
    return count;
}

static void send_pulse(const struct job *job, enum vmi_control_message type)
{
    struct vmi_pulse pulse = {.running = running_ranks(job), .activity = job->past_activity};
    for (const struct rank *rank = job->ranks; rank < job->ranks + job->rank_count; rank++)
        if (rank->meter.base)
            vmi_meter_add_activity(&rank->meter, trunks_roster(), &pulse.activity);
    trunks_read_gauges(&pulse.trunks);
    struct vmi_writer message = {0};
    vmi_pulse_write(&message, &pulse);
    vmi_channel_send_writer(host->channel, type, &message);
    vmi_pulse_free(&pulse);
}

void meters_send_pulse(void)
{
    const struct job *job = job_numbered(0);
    if (job)
        send_pulse(job, VMI_CONTROL_PULSE);
}

void meters_on_exit(struct rank *rank)
{
    struct job *job = rank->job;
    if (rank->meter.base) {
        struct vmi_writer report = rank_message(rank);
        /* The last report of one that has left may still be in the queue of upcalls. */
        if (!rank->has_reported && atomic_load(&rank->leaves) == 0 &&
            vmi_meter_write_report(&rank->meter, false, &report))
            vmi_channel_send_writer(host->channel, VMI_CONTROL_REPORT, &report);
        vmi_writer_free(&report);
        vmi_meter_add_activity(&rank->meter, trunks_roster(), &job->past_activity);
        vmi_shared_memory_close(&rank->meter);
    }
    if (job->number == 0 && running_ranks(job) == 0 && !job->has_sent_last_pulse) {
        job->has_sent_last_pulse = true;
        send_pulse(job, VMI_CONTROL_LAST_PULSE);
    }
}
