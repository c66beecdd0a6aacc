/* For the mpirun of a site under mpirun -grid: its job, and its channel to the front. */
#include "launch/mpirun/launcher.h"

#include "launch/hosts.h"
#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { JOB_SIZE_LIMIT = 64 << 20 };

static struct vmi_site_job *job;
static struct vmi_channel *channel;
static struct console_listeners listeners;

const struct vmi_site_job *console_job(void)
{
    return job;
}

/* What follows is for rank 0, so not a byte more may be read. */
static struct vmi_reader read_input(size_t size)
{
    uint8_t *bytes = vmi_allocate(size + 1);
    for (size_t done = 0; done < size;) {
        ssize_t got = read(STDIN_FILENO, bytes + done, size - done);
        if (got <= 0 && (got == 0 || errno != EINTR))
            vmi_fatal("the job did not arrive on the standard input. The command of -submit must "
                      "pass that on, as salloc does.");
        done += (size_t) VMI_MAX(got, 0);
    }
    return vmi_reader_of(bytes, size);
}

/* Our own programs, such as vmitune's benchmark, may be at another path here. */
static void add_argument(struct vmi_words *arguments, const char *word)
{
    size_t length = strlen(job->helper_folder);
    char *own = strncmp(word, job->helper_folder, length) == 0 && !strchr(word + length, '/')
                    ? vmi_process_helper(word + length)
                    : NULL;
    vmi_words_add(arguments, own ? own : word);
    free(own);
}

struct vmi_words console_adopt(void)
{
    static struct vmi_reader kept; /* the job points into it */
    struct vmi_reader head = read_input(sizeof(uint32_t));
    void *head_bytes = (void *) head.bytes;
    uint32_t size = vmi_read_u32(&head);
    free(head_bytes);
    struct vmi_reader body = kept = read_input(size <= JOB_SIZE_LIMIT ? size : 0);
    job = vmi_allocate(sizeof *job);
    *job = vmi_site_job_read(&body);
    if (body.failed)
        vmi_fatal("the job arrived damaged. The command of -submit must pass its standard input on "
                  "unchanged, as salloc does.");
    for (size_t i = 0; i < job->variables.count; i++)
        putenv(job->variables.items[i]);
    bool is_near = strcmp(job->agent.host, vmi_host_own_name()) == 0 && !job->has_standing_gateway;
    struct vmi_words arguments = {0};
    /* The front says later how many ranks there are. */
    char *most = vmi_text_format("%d", VMI_GRID_RANK_LIMIT);
    vmi_words_add_all(&arguments, (char *[]){"mpirun", "-site", (char *) job->site, "-key", "grid",
                                             "-grid-procs", most, "-grid-crm", NULL});
    vmi_words_add(&arguments, is_near ? job->agent.crm_here : job->agent.crm_elsewhere);
    for (size_t i = 0; i < job->arguments.count; i++)
        add_argument(&arguments, job->arguments.items[i]);
    free(most);
    return arguments;
}

static void on_message(VMI_UNUSED void *context, uint16_t type, struct vmi_reader *body)
{
    listeners.message(type, body);
}

static void on_closed(VMI_UNUSED void *context, VMI_UNUSED vmi_status status, const char *reason)
{
    struct vmi_channel *closed = channel;
    channel = NULL;
    listeners.closed(reason);
    vmi_channel_free(closed);
}

static void on_heartbeat(VMI_UNUSED int descriptor, VMI_UNUSED short events,
                         VMI_UNUSED void *context)
{
    if (channel)
        vmi_channel_send(channel, VMI_NUMBERED_RECEIPT, NULL, 0);
}

void console_open(const struct console_listeners *given)
{
    listeners = *given;
    channel =
        vmi_agent_call(launcher->base, &job->agent.addresses, &job->secret,
                       &(struct vmi_channel_handlers){.message = on_message, .closed = on_closed});
    vmi_channel_send(channel, VMI_AGENT_CONSOLE, NULL, 0);
    vmi_channel_send(channel, VMI_CONSOLE_OPENED, NULL, 0);
    vmi_every(launcher->base, VMI_HEARTBEAT_SECONDS, on_heartbeat);
}

bool console_is_open(void)
{
    return channel != NULL;
}

void console_send(enum vmi_agent_message type, struct vmi_writer *body)
{
    if (channel)
        vmi_channel_send(channel, type, body->bytes, body->size);
    vmi_writer_free(body);
}

void console_close(int exit_code)
{
    vmi_control_send(channel, (enum vmi_control_message) VMI_CONSOLE_ENDED, (uint32_t) exit_code,
                     NULL, 0);
    vmi_channel_finish(channel);
}
