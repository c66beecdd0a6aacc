/* The life of each daemon.
 *
 *   state     event                       action                                 next
 *   QUEUED    few logins are under way    start its process                      STARTING
 *   STARTING  the channel is ready        prepare its jobs                       READY
 *   any       the channel closes          wait briefly for the process           CLOSING
 *   CLOSING   the process has ended       after a failed srun, try the shell     QUEUED
 *                                         else tell the jobs                     GONE
 *   STARTING  silent for -link-timeout    kill the process                       CLOSING
 *   READY     silent for -link-timeout    kill the process                       CLOSING
 */
#include "launch/mpirun/launcher.h"

#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* By default, sshd starts to drop logins when 10 are unfinished. */
    LOGIN_LIMIT = 8,
    SRUN_LIMIT = 64,
    CLOSING_SECONDS = 2,
    SLOW_START_SECONDS = 10,
    LEAST_SILENCE_SECONDS = 3 * VMI_HEARTBEAT_SECONDS,
};

static bool finishing;

static void close_error_pipe(struct daemon *daemon)
{
    if (!daemon->error_pipe)
        return;
    int descriptor = event_get_fd(daemon->error_pipe);
    event_free(daemon->error_pipe);
    close(descriptor);
    daemon->error_pipe = NULL;
}

static void read_errors(struct daemon *daemon)
{
    char bytes[VMI_CONTROL_CHUNK];
    ssize_t size = read(event_get_fd(daemon->error_pipe), bytes, sizeof bytes);
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
        close_error_pipe(daemon);
    else if (size > 0 && daemon->was_ready)
        output_write(VMI_STDERR, &daemon->errors, bytes, (size_t) size);
    else if (size > 0 && daemon->complaints.size < VMI_CONTROL_WINDOW)
        vmi_write_raw(&daemon->complaints, bytes, (size_t) size);
}

static void on_errors(VMI_UNUSED int descriptor, VMI_UNUSED short events, void *daemon)
{
    read_errors(daemon);
}

static char *quote_complaints(const struct daemon *daemon)
{
    return complaints_quote(daemon->complaints.bytes, daemon->complaints.size);
}

static char *explain_loss(const struct daemon *daemon)
{
    struct vmi_error cause = daemon->loss;
    if (!cause.text[0])
        vmi_error_set(&cause, "%s %s", shell_name(daemon), describe_exit(daemon->wait_status).text);
    if (daemon->was_ready)
        return vmi_text_format("lost host %s: %s", daemon->host, cause.text);
    char *complaints = quote_complaints(daemon);
    bool is_missing = strstr(complaints, "/vmieyes: ") && daemon->method == START_BY_SHELL;
    char *text = vmi_text_format(
        "cannot start vmieyes on host %s: %s%s%s", daemon->host, cause.text, complaints,
        is_missing
            ? "\n        MPICH-VMI must be installed at the same path on every host, or at -prefix."
            : "");
    free(complaints);
    return text;
}

static void bury(struct daemon *daemon)
{
    if (daemon->error_pipe)
        read_errors(daemon);
    close_error_pipe(daemon);
    char *reason = explain_loss(daemon);
    if (!daemon->was_ready && !finishing && daemon_leaves_srun(daemon)) {
        vmi_log(VMI_LOG_STARTUP, "%s", reason);
        daemon->state = DAEMON_QUEUED;
        daemon->loss.text[0] = '\0';
    } else {
        daemon->state = DAEMON_GONE;
        output_end(VMI_STDERR, &daemon->errors);
        if (!finishing)
            jobs_on_daemon_lost(daemon, reason);
    }
    free(reason);
    daemons_start_queued();
    outcome_changed();
}

static void hang_up(struct daemon *daemon)
{
    vmi_channel_free(daemon->channel);
    daemon->channel = NULL;
    daemon->state = DAEMON_CLOSING;
    daemon->silent_seconds = 0;
    /* A daemon that runs ends with its input, but a login that hangs would not. */
    if (daemon->process && !daemon->was_ready && finishing)
        kill(daemon->process, SIGTERM);
    if (!daemon->process)
        bury(daemon);
}

static void on_message(void *daemon, uint16_t type, struct vmi_reader *body)
{
    if (type == VMI_CONTROL_FINISHED)
        hang_up(daemon);
    else
        daemon_on_message(daemon, type, body);
    if (type == VMI_CONTROL_SPAWN)
        daemons_start_queued();
}

static void on_closed(void *context, vmi_status status, const char *reason)
{
    struct daemon *daemon = context;
    if (status == VMI_INVALID)
        vmi_error_set(&daemon->loss, "%s", reason);
    hang_up(daemon);
}

static void on_ready(void *context)
{
    struct daemon *daemon = context;
    daemon->state = DAEMON_READY;
    daemon->was_ready = true;
    daemon->silent_seconds = 0;
    char *complaints = quote_complaints(daemon);
    if (*complaints)
        vmi_log(VMI_LOG_WARNING, "while starting, host %s said:%s", daemon->host, complaints);
    free(complaints);
    jobs_prepare_where_ready();
    daemons_start_queued();
}

static void start(struct daemon *daemon)
{
    int channel[2] = {-1, -1}, errors[2] = {-1, -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) != 0 ||
        pipe2(errors, O_CLOEXEC) != 0)
        vmi_fatal("cannot start vmieyes on host %s: %s", daemon->host, vmi_cause_of(errno).text);
    daemon->process = shell_start(daemon, "vmieyes", NULL, channel[1], errors[1]);
    if (daemon->process < 0)
        vmi_fatal("cannot start vmieyes on host %s: %s", daemon->host, vmi_cause_of(errno).text);
    close(channel[1]);
    close(errors[1]);
    evutil_make_socket_nonblocking(errors[0]);
    daemon->error_pipe = vmi_on_readable(launcher->base, errors[0], on_errors, daemon);
    const struct vmi_channel_handlers handlers = {
        .context = daemon, .message = on_message, .closed = on_closed, .ready = on_ready};
    daemon->channel =
        vmi_channel_open(launcher->base, channel[0], channel[0], &vmi_control_protocol, &handlers);
    daemon->state = DAEMON_STARTING;
    daemon->silent_seconds = 0;
}

void daemons_start_queued(void)
{
    unsigned room[] = {
        [START_HERE] = 1, [START_BY_SRUN] = SRUN_LIMIT, [START_BY_SHELL] = LOGIN_LIMIT};
    for (const struct daemon *daemon = first_daemon(); daemon; daemon = daemon->next)
        if (daemon->state == DAEMON_STARTING && room[daemon->method] > 0)
            room[daemon->method]--;
    for (struct daemon *daemon = first_daemon(); daemon && !outcome_failure() && !finishing;
         daemon = daemon->next)
        if (daemon->state == DAEMON_QUEUED && room[daemon->method] > 0) {
            room[daemon->method]--;
            start(daemon);
        }
}

void daemons_reap(void)
{
    int wait_status = 0;
    pid_t process;
    while ((process = waitpid(-1, &wait_status, WNOHANG)) > 0) {
        struct daemon *daemon = first_daemon();
        while (daemon && daemon->process != process)
            daemon = daemon->next;
        if (!daemon)
            continue;
        daemon->process = 0;
        daemon->wait_status = wait_status;
        if (daemon->state == DAEMON_CLOSING)
            bury(daemon);
    }
}

static void give_up(struct daemon *daemon)
{
    if (daemon->process)
        kill(daemon->process, SIGKILL);
    daemon->process = 0;
    hang_up(daemon);
}

static void check_silence(struct daemon *daemon)
{
    uint64_t heard = vmi_channel_last_heard(daemon->channel);
    daemon->silent_seconds = heard == daemon->last_heard ? daemon->silent_seconds + 1 : 0;
    daemon->last_heard = heard;
    /* The daemon on this host has no network to lose. */
    uint64_t limit =
        VMI_MAX(launcher->arguments.config.link_timeout, (uint64_t) LEAST_SILENCE_SECONDS);
    if (daemon->silent_seconds < limit || daemon->method == START_HERE)
        return;
    vmi_error_set(&daemon->loss, "it has been silent for %" PRIu64 " s (-link-timeout)", limit);
    give_up(daemon);
}

static void check_start(struct daemon *daemon)
{
    uint64_t limit =
        VMI_MAX(launcher->arguments.config.link_timeout, (uint64_t) SLOW_START_SECONDS);
    if (++daemon->silent_seconds >= limit) {
        vmi_error_set(&daemon->loss, "%s has not answered in %" PRIu64 " s (-link-timeout)",
                      shell_name(daemon), limit);
        give_up(daemon);
    } else if (daemon->silent_seconds == SLOW_START_SECONDS) {
        say("still waiting for %s to reach host %s", shell_name(daemon), daemon->host);
    }
}

void daemons_tick(void)
{
    for (struct daemon *daemon = first_daemon(); daemon; daemon = daemon->next) {
        if (daemon->state == DAEMON_READY) {
            check_silence(daemon);
        } else if (daemon->state == DAEMON_STARTING && daemon->method != START_HERE) {
            check_start(daemon);
        } else if (daemon->state == DAEMON_CLOSING && ++daemon->silent_seconds > CLOSING_SECONDS) {
            if (!daemon->loss.text[0])
                vmi_error_set(&daemon->loss, "%s closed the connection", shell_name(daemon));
            give_up(daemon);
        }
    }
}

void daemons_finish(bool force)
{
    finishing = true;
    for (struct daemon *daemon = first_daemon(); daemon; daemon = daemon->next) {
        if (daemon->state == DAEMON_QUEUED)
            daemon->state = DAEMON_GONE;
        else if (force && daemon->state != DAEMON_GONE)
            give_up(daemon);
        else if (daemon->state == DAEMON_STARTING)
            hang_up(daemon);
        else if (daemon->state == DAEMON_READY)
            vmi_channel_send(daemon->channel, VMI_CONTROL_FINISH, NULL, 0);
    }
}

bool daemons_are_gone(void)
{
    const struct daemon *daemon = first_daemon();
    while (daemon && daemon->state == DAEMON_GONE)
        daemon = daemon->next;
    return !daemon;
}
