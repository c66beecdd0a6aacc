/* Reads what daemons send, and passes it to the file whose business it is. */
#include "launch/mpirun/launcher.h"

static void on_output(struct daemon *daemon, struct rank *rank, struct vmi_reader *body)
{
    uint32_t stream = vmi_read_u32(body);
    if (stream >= VMI_STREAMS) {
        body->failed = true;
        return;
    }
    if (gdb_has_rank(rank))
        gdb_on_output(rank, body->bytes, body->size);
    else
        output_deliver(rank, stream, body->bytes, body->size);
    output_repay(daemon, body->size);
}

static void on_rank_message(struct daemon *daemon, uint16_t type, struct vmi_reader *body)
{
    const struct job *job = job_numbered(vmi_read_u32(body));
    uint32_t number = vmi_read_u32(body);
    struct rank *rank = job && number < job->size ? job->rank_numbered[number] : NULL;
    if (!rank) {
        body->failed = true;
    } else if (type == VMI_CONTROL_OUTPUT) {
        on_output(daemon, rank, body);
    } else if (type == VMI_CONTROL_JOINED) {
        rank_on_joined(rank);
    } else if (type == VMI_CONTROL_BOUND) {
        say("%s %s", rank_name(rank).text, vmi_read_text(body));
    } else if (type == VMI_CONTROL_REPORT) {
        if (job == first_job())
            profiling_add_report(*body);
    } else if (type == VMI_CONTROL_WAITS) {
        waits_on_answer(rank, vmi_read_text(body));
    } else if (type == VMI_CONTROL_EXITED) {
        int wait_status = (int) vmi_read_u32(body);
        uint32_t joins = vmi_read_u32(body);
        rank_on_exited(rank, wait_status, joins, vmi_read_u32(body));
    } else {
        int value = (int) vmi_read_u32(body);
        const char *text = vmi_read_text(body);
        if (type == VMI_CONTROL_STARTED && job == first_job() && job->started == 0)
            pulses_start();
        if (type == VMI_CONTROL_STARTED)
            rank_on_started(rank, value, text);
        else if (type == VMI_CONTROL_ABORTED)
            rank_on_aborted(rank, value, text);
        else
            fail_for_rank(rank, value, text);
    }
}

static void on_part_message(const struct daemon *daemon, uint16_t type, struct vmi_reader *body)
{
    struct job *job = job_numbered(vmi_read_u32(body));
    struct part *part = NULL;
    for (uint32_t i = 0; job && i < job->part_count && !part; i++)
        if (job->parts[i].daemon == daemon)
            part = &job->parts[i];
    if (!part) {
        body->failed = true;
    } else if (type == VMI_CONTROL_ADDRESS) {
        trunks_on_address((uint32_t) (part - job->parts), *body);
    } else if (type == VMI_CONTROL_FENCE) {
        job_on_fence(job, part, *body);
    } else {
        int exit_code = (int) vmi_read_u32(body);
        const char *reason = vmi_read_text(body);
        if (type == VMI_CONTROL_SURVEYED) {
            struct vmi_survey *survey = &part->daemon->survey;
            survey->objects = vmi_read_u32(body);
            survey->room = vmi_read_u32(body);
            body->failed |= exit_code == 0 && (survey->objects == 0 || survey->room == 0);
        }
        if (!body->failed)
            job_on_answer(job, part, exit_code, reason);
    }
}

static void on_last_pulse(const struct daemon *daemon, struct vmi_reader *body)
{
    pulses_on_answer(daemon, *body);
    profiling_add_last_pulse(body);
}

static void on_failure(const struct daemon *daemon, struct vmi_reader *body)
{
    int exit_code = (int) vmi_read_u32(body);
    fail(exit_code, "host %s: %s", daemon->host, vmi_read_text(body));
}

/* A daemon may speak of a job before it hears that the job is over. */
static bool is_of_forgotten_job(struct vmi_reader body)
{
    uint32_t number = vmi_read_u32(&body);
    return number < jobs_ever_made() && !job_numbered(number);
}

void daemon_on_message(struct daemon *daemon, uint16_t type, struct vmi_reader *body)
{
    if ((type >= VMI_CONTROL_STARTED || type == VMI_CONTROL_PREPARED) && is_of_forgotten_job(*body))
        return;
    if (type >= VMI_CONTROL_STARTED && type <= VMI_CONTROL_EXITED)
        on_rank_message(daemon, type, body);
    else if (type >= VMI_CONTROL_PREPARED && type <= VMI_CONTROL_FENCE)
        on_part_message(daemon, type, body);
    else if (type == VMI_CONTROL_INPUT_TAKEN)
        input_on_taken(vmi_read_u32(body));
    else if (type == VMI_CONTROL_FAILURE)
        on_failure(daemon, body);
    else if (type == VMI_CONTROL_PULSE)
        pulses_on_answer(daemon, *body);
    else if (type == VMI_CONTROL_LAST_PULSE)
        on_last_pulse(daemon, body);
    else if (type == VMI_CONTROL_SPAWN)
        spawn_on_request(daemon, body);
    else if (type >= VMI_CONTROL_PUBLISH && type <= VMI_CONTROL_UNPUBLISH)
        names_on_request(daemon, type, body);
    else if (type != VMI_CONTROL_HEARTBEAT)
        body->failed = true;
    if (body->failed)
        fail(1, "message %u from vmieyes on host %s is damaged", type, daemon->host);
}
