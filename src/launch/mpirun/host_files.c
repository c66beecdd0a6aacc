/* -stage and -collect between this host and those of the first job. Each transfer has a login of
 * its own, so files come back even from a host whose daemon was lost. */
#include "launch/mpirun/launcher.h"

#include "util/clock.h"
#include "util/memory.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* By default, sshd starts to drop logins when 10 are unfinished. */
enum { COPIES_AT_ONCE = 8, LEAST_PATIENCE_SECONDS = 10 };

struct host_copy {
    struct copy copy;
    struct daemon host; /* only to start the far end */
    int complaints;
    bool needs_none;
};

/* The first is for the working directory as this host sees it. */
static struct host_copy *copies;
static uint32_t copy_count, started, running;
static struct vmi_catalog *catalog; /* NULL once we collect */
static uint64_t job_start_time;
static void (*all_done)(void);

static void start_more(void);
static void on_done(struct copy *copy);

static void start_copy(struct host_copy *own)
{
    const struct arguments *arguments = &launcher->arguments;
    const char *directory = arguments->programs->directory;
    vmi_transfer_free(&own->copy.transfer);
    own->copy = (struct copy){
        .transfer = {.catalog = catalog,
                     .patterns = &arguments->files.patterns,
                     .source = own->host.host,
                     .job_start = job_start_time,
                     .far_folder = directory,
                     .shared_folder = own == copies ? "." : directory,
                     .patience = (unsigned) VMI_MAX(arguments->config.link_timeout,
                                                    (uint64_t) LEAST_PATIENCE_SECONDS)},
        .done = on_done,
    };
    snprintf(own->copy.where, sizeof own->copy.where, "host %s", own->host.host);
    int socket = copy_start(&own->copy);
    own->complaints = complaints_open();
    shell_start(&own->host, "vmi_agent", VMI_AGENT_FILES_ARGUMENT, socket, own->complaints);
    close(socket);
    running++;
}

static void report_failure(const struct copy *copy, const char *complaints)
{
    char *reason = copy_explain_failure(copy), *text = vmi_text_format("%s%s", reason, complaints);
    if (catalog) {
        fail(1, "%s", text);
        grid_report_failure(text);
    } else {
        say("%s", text);
        outcome_set(1, NULL);
    }
    free(text);
    free(reason);
}

static void on_done(struct copy *copy)
{
    struct host_copy *own = VMI_CONTAINER_OF(copy, struct host_copy, copy);
    const struct vmi_transfer *transfer = &copy->transfer;
    char *complaints = complaints_close(own->complaints);
    running--;
    own->needs_none = transfer->is_shared && own != copies;
    struct vmi_writer names = {0};
    vmi_words_write(&names, &transfer->renamed);
    console_send(VMI_CONSOLE_RENAMED, &names);
    if (transfer->troubles.count > 0 && *complaints && !transfer->is_cancelled &&
        daemon_leaves_srun(&own->host))
        start_copy(own);
    else if (transfer->troubles.count > 0)
        report_failure(copy, complaints);
    free(complaints);
    start_more();
}

static void start_more(void)
{
    if (catalog && outcome_failure())
        return;
    /* Hosts that share this one's directory must find it ready. */
    for (; started < copy_count && running < COPIES_AT_ONCE && !copies->copy.event; started++)
        if (!copies[started].needs_none)
            start_copy(&copies[started]);
    if (running == 0)
        all_done();
}

static void list_hosts(void)
{
    const struct job *job = first_job();
    copies = vmi_allocate_zeroed(job->part_count + 1, sizeof *copies);
    copies[copy_count++] = (struct host_copy){
        .host = {.host = vmi_host_own_name(), .method = START_HERE},
        .needs_none = console_job() != NULL, /* the front deals with it */
    };
    for (uint32_t part = 0; part < job->part_count; part++) {
        const struct daemon *daemon = job->parts[part].daemon;
        if (daemon->method != START_HERE && !vmi_host_is_local(daemon->host))
            copies[copy_count++].host =
                (struct daemon){.host = daemon->host, .method = daemon->method};
    }
}

void host_files_stage(void (*done)(void))
{
    const struct file_options *files = &launcher->arguments.files;
    job_start_time = vmi_clock_now();
    all_done = done;
    if (files->staged.count > 0 || files->patterns.count > 0)
        list_hosts();
    if (files->staged.count > 0)
        catalog = vmi_catalog_create(&files->staged);
    else
        started = copy_count;
    start_more();
}

bool host_files_are_being_staged(void)
{
    return catalog && running > 0;
}

void host_files_collect(void (*done)(void))
{
    if (launcher->arguments.files.patterns.count == 0 || first_job()->state != JOB_STARTED) {
        done();
        return;
    }
    catalog = NULL;
    started = 0;
    all_done = done;
    start_more();
}

void host_files_cancel(void)
{
    started = copy_count;
    for (uint32_t i = 0; i < copy_count; i++)
        copy_cancel(&copies[i].copy);
}
