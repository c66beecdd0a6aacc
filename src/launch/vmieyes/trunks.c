/* Runs the forwarder of a grid job, which lasts as long as this process. */
#include "launch/vmieyes/daemon.h"

#include "netmod/forwarder/forwarder.h"
#include "util/job/job_data.h"
#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <malloc.h>
#include <sys/eventfd.h>

static struct vmi_forwarder *forwarder;
static struct vmi_job_data data;
static const struct vmi_error *_Atomic failure;
static int failure_doorbell;

/* On the forwarder's thread. */
static void post_failure(VMI_UNUSED void *context, const struct vmi_error *why)
{
    failure = why;
    eventfd_write(failure_doorbell, 1);
}

static void on_failure(VMI_UNUSED int descriptor, VMI_UNUSED short events, VMI_UNUSED void *context)
{
    eventfd_read(failure_doorbell, &(eventfd_t){0});
    host_fault(1, failure->text);
}

/* Packets come and go by the thousand, and each page that is given back is soon wanted again. */
static void keep_spare_heap(void)
{
    enum { SPARE_HEAP = 16 * 1024 * 1024 };
    mallopt(M_TRIM_THRESHOLD, SPARE_HEAP);
}

static vmi_status create_forwarder(const struct job *job, struct vmi_writer *mailroom,
                                   struct vmi_error *error)
{
    struct vmi_config config;
    if (vmi_config_load_from(&job->environments[job->ranks->program], &config, error) != VMI_OK)
        return VMI_INVALID;
    data.roster.rank = job->ranks->number;
    char *name = vmi_text_format(
        "vmieyes on %s", data.roster.host_names[data.roster.host_of_rank[data.roster.rank]]);
    vmi_log_start(name, config.verbosity);
    free(name);
    failure_doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (failure_doorbell < 0)
        return vmi_fail(error, VMI_FAILED, "%s", vmi_cause_of(errno).text);
    vmi_on_readable(host->base, failure_doorbell, on_failure, NULL);
    keep_spare_heap();
    const struct vmi_forwarder_setup setup = {&config, &data.roster, server_claimed_port(), NULL,
                                              post_failure};
    struct vmi_writer address = {0};
    vmi_status status = vmi_forwarder_create(&setup, mailroom, &address, &forwarder, error);
    if (status == VMI_OK)
        vmi_control_send(host->channel, VMI_CONTROL_ADDRESS, job->number, address.bytes,
                         address.size);
    vmi_writer_free(&address);
    return status;
}

vmi_status trunks_prepare(const struct job *job, struct vmi_reader job_data,
                          struct vmi_writer *for_ranks, struct vmi_error *error)
{
    static struct vmi_writer kept; /* data points into it */
    if (job->number == 0) {
        vmi_write_raw(&kept, job_data.bytes, job_data.size);
        if (vmi_job_data_read(vmi_reader_of(kept.bytes, kept.size), &data, error) != VMI_OK)
            return VMI_INVALID;
    }
    if (job->number > 0 || data.roster.site_count == 1) {
        vmi_write_raw(for_ranks, job_data.bytes, job_data.size);
        return VMI_OK;
    }
    struct vmi_writer mailroom = {0};
    if (create_forwarder(job, &mailroom, error) != VMI_OK)
        return vmi_fail(error, VMI_FAILED, "cannot set up the way to the other sites: %s",
                        error->text);
    struct vmi_job_data given = data;
    given.roster.gateway = vmi_reader_of(NULL, 0);
    given.roster.mailroom = vmi_reader_of(mailroom.bytes, mailroom.size);
    vmi_job_data_write(for_ranks, &given);
    vmi_writer_free(&mailroom);
    return VMI_OK;
}

void trunks_open(struct vmi_reader *message)
{
    struct vmi_error error;
    if (!forwarder)
        message->failed = true;
    else if (vmi_forwarder_start(forwarder, *message, &error) != VMI_OK)
        host_fault(1, error.text);
}

const struct vmi_roster *trunks_roster(void)
{
    return &data.roster;
}

void trunks_read_gauges(struct vmi_trunk_gauges *gauges)
{
    if (forwarder)
        vmi_forwarder_read_gauges(forwarder, gauges);
}
