/* Ties the first job to the other sites of a grid job.
 *
 * All sites make the same series of gathers: one for each fence, or else one to say that their
 * ranks are no MPI ranks, and last one for their shares of the profile. Each blob starts with its
 * kind, so a site that has left the series is found out at once. */
#include "launch/mpirun/launcher.h"

#include "grid/allocator/allocator.h"
#include "launch/process.h"
#include "profile/service.h"
#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

/* How long a site that cannot start stays at the CRM, for those that were started with it. */
enum { REPORT_MILLISECONDS = 2000 };

enum gather_kind { GATHER_FENCE = 1, GATHER_ABSENCE, GATHER_SHARE };

static struct grid_listeners listeners;
static struct vmi_subjob *subjob;
static const struct vmi_allocation *allocation;
static uint32_t checked_ranks;
static char *build;
static bool has_tried_joining, reports_failure, has_gathered, awaits_shares, has_finished;

static void gather(enum gather_kind kind, const struct vmi_writer *data)
{
    struct vmi_writer blob = {0};
    vmi_write_u8(&blob, kind);
    vmi_write_raw(&blob, data->bytes, data->size);
    vmi_subjob_gather(subjob, blob.bytes, blob.size);
    vmi_writer_free(&blob);
    has_gathered = true;
}

static void finish(void)
{
    if (subjob && !has_finished)
        vmi_subjob_finish(subjob, outcome_code());
    has_finished = true;
}

/* There are no more gathers, so each site simply sends its share to those that still listen. */
static void finish_after_failure(void)
{
    if (!has_finished) {
        struct vmi_writer message = {0};
        vmi_write_u32(&message, VMI_CONTROL_REPORT);
        profiling_write_share(&message);
        grid_tell(&message);
    }
    finish();
}

static void on_allocated(VMI_UNUSED void *context, const struct vmi_allocation *given)
{
    allocation = given;
    struct vmi_writer remark = {0};
    vmi_write_text(&remark, given->site == 0 ? given->remark : "");
    console_send(VMI_CONSOLE_REMARK, &remark);
    if (!outcome_failure())
        job_start(first_job(), &given->roster, given->first_host);
}

static uint8_t kind_of(struct vmi_reader blob)
{
    return vmi_read_u8(&blob);
}

static struct vmi_reader contents_of(struct vmi_reader blob)
{
    vmi_read_u8(&blob);
    return blob;
}

/* The sites are at different steps. The one to blame is the one that is furthest on. */
static void fail_for_mismatch(const struct vmi_reader *blobs, uint32_t count)
{
    uint32_t site = 0;
    while (site < count && kind_of(blobs[site]) != GATHER_ABSENCE)
        site++;
    if (site < count) {
        struct vmi_reader reason = contents_of(blobs[site]);
        fail(1, "site \"%s\": %s", allocation->roster.site_names[site], vmi_read_text(&reason));
        return;
    }
    for (site = 0; site + 1 < count && kind_of(blobs[site]) == GATHER_FENCE;)
        site++;
    fail(1, "the ranks of site \"%s\" have ended while others wait for them",
         allocation->roster.site_names[site]);
}

static void on_gathered(VMI_UNUSED void *context, const struct vmi_reader *blobs, uint32_t count)
{
    uint8_t kind = kind_of(blobs[0]);
    for (uint32_t site = 1; site < count; site++)
        if (kind_of(blobs[site]) != kind) {
            fail_for_mismatch(blobs, count);
            return;
        }
    struct vmi_writer all = {0};
    for (uint32_t site = 0; site < count; site++) {
        struct vmi_reader contents = contents_of(blobs[site]);
        if (kind == GATHER_SHARE)
            profiling_add_share(contents);
        else
            vmi_write_raw(&all, contents.bytes, contents.size);
    }
    if (kind == GATHER_FENCE)
        job_finish_fence(first_job(), &all);
    else if (kind == GATHER_SHARE)
        finish();
    vmi_writer_free(&all);
}

static void on_signalled(VMI_UNUSED void *context, int signal_number)
{
    listeners.signalled(signal_number);
}

static void on_told(VMI_UNUSED void *context, struct vmi_reader message)
{
    listeners.told(message);
}

static void on_failed(VMI_UNUSED void *context, int exit_code, const char *reason)
{
    fail_at_large(exit_code, reason);
    if (reports_failure)
        finish();
}

static void on_ended(VMI_UNUSED void *context, int exit_code)
{
    vmi_subjob_free(subjob);
    subjob = NULL;
    listeners.ended(exit_code);
}

void grid_listen(const struct grid_listeners *given)
{
    listeners = *given;
}

/* The other hosts have our helper at another path, so each has to look for it. */
static void search_under_prefix(struct vmi_program *helper)
{
    char *path = helper->command.items[0], *name = strrchr(path, '/') + 1;
    helper->search_path = vmi_text_format(
        "%s/libexec/mpich-vmi:%.*s", launcher->arguments.start.prefix, (int) (name - path), path);
    memmove(path, name, strlen(name) + 1);
}

void grid_replace_with_check(struct job *job)
{
    if (!launcher->arguments.grid.check)
        return;
    struct vmi_words *command = &job->programs->command;
    char *program = vmi_process_helper("vmi-grid-check");
    char *hosts = vmi_text_format("%u", job->part_count);
    vmi_words_free(command);
    vmi_words_add(command, program);
    if (launcher->arguments.start.prefix)
        search_under_prefix(job->programs);
    vmi_words_add(command, hosts);
    vmi_words_add(command, console_job() && console_job()->position > 0 ? "0" : "1");
    free(hosts);
    free(program);
    checked_ranks = job->rank_count;
    job->program_count = 1;
    job->programs->count = job->rank_count = job->part_count;
    for (uint32_t part = 0; part < job->part_count; part++) {
        job->parts[part].rank_count = 1;
        job->ranks[part] = (struct rank){.job = job, .part = part};
    }
}

/* Unless the user has asked for an order, the allocator may choose each rank's host. */
static void write_order(const struct job *job, struct vmi_writer *order)
{
    const struct vmi_policy *policy = &launcher->arguments.policy;
    if (checked_ranks > 0 || (policy->order == VMI_ORDER_MAPPED &&
                              policy->spread == VMI_SPREAD_FILL && !policy->rank_file))
        return;
    for (uint32_t i = 0; i < job->rank_count; i++)
        vmi_write_u32(order, job->ranks[i].part);
}

void grid_note_build(const char *noted)
{
    if (*noted && !build && !launcher->arguments.grid.check)
        build = vmi_text_copy(noted);
}

/* The request has what the options say, and the allocator's hint. */
static vmi_status join(const struct job *job, struct vmi_subjob_request request,
                       struct vmi_error *error)
{
    static const struct vmi_subjob_handlers handlers = {
        .allocated = on_allocated,
        .gathered = on_gathered,
        .signalled = on_signalled,
        .told = on_told,
        .failed = on_failed,
        .ended = on_ended,
    };
    struct vmi_subjob_host *hosts = vmi_allocate_zeroed(job->part_count, sizeof *hosts);
    for (uint32_t i = 0; i < job->part_count; i++)
        hosts[i] = (struct vmi_subjob_host){job->parts[i].daemon->host, job->parts[i].rank_count};
    char *const *command = job->programs->command.items;
    char *arguments = vmi_shell_join(command + 1);
    request.checked_ranks = checked_ranks;
    request.hosts = hosts;
    request.host_count = job->part_count;
    request.program = command[0];
    request.arguments = arguments;
    request.build = build;
    struct vmi_writer order = {0};
    if (!request.failure)
        write_order(job, &order);
    request.order = vmi_reader_of(order.bytes, order.size);
    has_tried_joining = true;
    vmi_status status = vmi_subjob_start(launcher->base, &request, &handlers, &subjob, error);
    vmi_writer_free(&order);
    free(arguments);
    free(hosts);
    return status;
}

static void join_at_crm(const struct job *job)
{
    struct vmi_subjob_request request = launcher->arguments.grid;
    const struct vmi_profile_source profiles = {.server = launcher->arguments.profile_server,
                                                .secret_file = request.secret_file};
    struct vmi_writer hint = {0};
    struct vmi_error error;
    vmi_status status =
        vmi_allocator_write_hint(request.allocator_uri, job->programs->command.items,
                                 request.total_ranks, &profiles, &hint, &error);
    request.profile = vmi_reader_of(hint.bytes, hint.size);
    if (status != VMI_OK || join(job, request, &error) != VMI_OK) {
        fail(1, "%s", error.text);
        grid_report_failure(error.text);
    }
    vmi_writer_free(&hint);
}

void grid_join(struct job *job)
{
    job->state = JOB_JOINING;
    output_files_empty_shared(job);
    if (!console_job()) {
        join_at_crm(job);
        return;
    }
    struct vmi_writer ready = {0};
    vmi_write_u32(&ready, checked_ranks ? checked_ranks : job->rank_count);
    console_send(VMI_CONSOLE_READY, &ready);
}

void grid_on_join_message(struct vmi_reader *body)
{
    struct vmi_private_crm crm = {console_job()->secret, .position = console_job()->position};
    struct vmi_subjob_request request = launcher->arguments.grid;
    request.private_crm = &crm;
    request.total_ranks = vmi_read_u32(body);
    request.profile = vmi_read_blob(body);
    for (uint32_t site = 0; site < VMI_GRID_SITE_LIMIT && body->size > 0; site++)
        crm.is_tunnelled[site] = vmi_read_u8(body);
    struct vmi_error error;
    if (!outcome_failure() && join(first_job(), request, &error) != VMI_OK)
        fail(1, "%s", error.text);
}

void grid_report_failure(const char *reason)
{
    if (!launcher->arguments.in_grid || has_tried_joining || console_job())
        return;
    struct vmi_error shortened, unreported;
    vmi_error_set(&shortened, "%s", reason);
    struct vmi_subjob_request request = launcher->arguments.grid;
    request.failure = shortened.text;
    reports_failure = true;
    join(first_job(), request, &unreported);
    vmi_after(launcher->base, REPORT_MILLISECONDS, finish);
}

void grid_fence(const struct vmi_writer *data)
{
    gather(GATHER_FENCE, data);
}

void grid_report_absence(const struct rank *rank, const char *cause)
{
    if (!subjob || has_gathered || outcome_failure())
        return;
    char *reason = vmi_text_format("%s %s", rank_name(rank).text, cause);
    struct vmi_writer data = {0};
    vmi_write_text(&data, reason);
    gather(GATHER_ABSENCE, &data);
    vmi_writer_free(&data);
    free(reason);
}

uint32_t grid_site(void)
{
    return subjob && allocation ? allocation->site : 0;
}

const struct vmi_roster *grid_roster(void)
{
    return subjob && allocation ? &allocation->roster : NULL;
}

void grid_tell(struct vmi_writer *message)
{
    if (subjob)
        vmi_subjob_tell(subjob, message->bytes, message->size);
    vmi_writer_free(message);
}

void grid_signal(int signal_number)
{
    if (subjob)
        vmi_subjob_signal(subjob, signal_number);
}

void grid_abort_if_failed(void)
{
    if (!subjob || reports_failure || !outcome_failure())
        return;
    vmi_subjob_abort(subjob, outcome_code() ? outcome_code() : 1, outcome_failure());
    if (awaits_shares)
        finish_after_failure();
}

bool grid_finish(void)
{
    if (!subjob)
        return false;
    if (outcome_failure()) {
        if (!reports_failure)
            finish_after_failure();
        return true;
    }
    struct vmi_writer share = {0};
    profiling_write_share(&share);
    gather(GATHER_SHARE, &share);
    vmi_writer_free(&share);
    awaits_shares = true;
    return true;
}
