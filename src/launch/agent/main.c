/* vmi_agent: stands for mpirun -grid at a site. When the front says farewell, or stays away for
 * longer than -link-timeout, the agent ends what it started and exits. */
#include "launch/agent/agent.h"

#include "launch/folders.h"
#include "launch/hosts.h"
#include "launch/transfer/transfer.h"
#include "net/control/loop.h"
#include "net/control/server.h"
#include "net/socket.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/options.h"
#include "vmi_build.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    /* For an mpirun that has lost its console to end its ranks. */
    ENDING_SECONDS = 5,
    /* Beyond -link-timeout: a login that started at its last moment still has to arrive. */
    GRACE_TICKS = 5,
};

static struct agent own;
const struct agent *const agent = &own;

static const struct vmi_option options[] = {{VMI_AGENT_FILES_ARGUMENT + 1, "", NULL, 0}};
static const struct vmi_command command = {
    "vmi_agent", "",
    "Runs a site's part of a job for mpirun -grid, and copies files for -stage and -collect. "
    "mpirun starts it, and talks to it through its standard input and output.",
    options, VMI_COUNT_OF(options)};

static struct vmi_channel *first_login, *console;
static struct event *tick;
static bool is_settled, is_abandoned, console_has_ended, must_stop, front_is_suspended;

static void abandon(void)
{
    if (is_abandoned)
        return;
    is_abandoned = true;
    children_stop_mpirun(console ? ENDING_SECONDS : 0);
    children_leave();
    vmi_channel_free(console);
    console = NULL;
    vmi_tunnel_detach(own.tunnel);
}

static void on_termination(VMI_UNUSED int signal_number, VMI_UNUSED short events,
                           VMI_UNUSED void *context)
{
    abandon();
}

/* An mpirun that was told to stop may still collect files for long, but not in silence. */
static void check_console(void)
{
    static uint64_t last_heard, silent_ticks;
    if (!console)
        return;
    silent_ticks = vmi_channel_last_heard(console) == last_heard ? silent_ticks + 1 : 0;
    last_heard = vmi_channel_last_heard(console);
    if (must_stop && silent_ticks > (uint64_t) ENDING_SECONDS * VMI_AGENT_TICKS_PER_SECOND)
        children_stop_mpirun(0);
}

static void check_front(VMI_UNUSED void *context)
{
    vmi_event_after(tick, VMI_SECOND / VMI_AGENT_TICKS_PER_SECOND);
    uint64_t limit = (uint64_t) own.setup.patience * VMI_AGENT_TICKS_PER_SECOND + GRACE_TICKS;
    static uint64_t excused_ticks;
    uint64_t silent_ticks = vmi_tunnel_tick(own.tunnel);
    excused_ticks = front_is_suspended ? silent_ticks : VMI_MIN(excused_ticks, silent_ticks);
    if (silent_ticks - excused_ticks > limit && own.setup.patience > 0)
        abandon();
    check_console();
}
VMI_EVENT_CALLBACK(check_front)

static void on_broken(VMI_UNUSED void *context, vmi_status status, VMI_UNUSED const char *reason)
{
    front_is_suspended = false;
    if (status == VMI_REFUSED || status == VMI_INVALID || own.setup.patience == 0 || !is_settled)
        abandon();
}

static void on_front_message(VMI_UNUSED void *context, uint16_t type, struct vmi_reader *body)
{
    struct vmi_reader peeked = *body;
    front_is_suspended = type == VMI_CONSOLE_SIGNAL && vmi_read_u32(&peeked) == SIGTSTP;
    must_stop |= type == VMI_AGENT_STOP;
    if (type == VMI_AGENT_SETTLED) {
        is_settled = true;
    } else if (type == VMI_AGENT_START) {
        struct vmi_words submit = vmi_words_read(body);
        children_start_mpirun(&submit);
        vmi_words_free(&submit);
    } else if (console) {
        vmi_channel_send(console, type == VMI_AGENT_STOP ? VMI_CONSOLE_STOP : type, body->bytes,
                         body->size);
    } else if (type == VMI_AGENT_STOP) {
        children_stop_mpirun(console_has_ended ? ENDING_SECONDS : 0);
    }
}

static int on_stream(VMI_UNUSED void *context, uint16_t purpose)
{
    return children_accept_stream(purpose);
}

static void on_console_message(VMI_UNUSED void *context, uint16_t type, struct vmi_reader *body)
{
    if (type == VMI_NUMBERED_RECEIPT)
        return; /* its heartbeat */
    struct vmi_writer copy = {0};
    vmi_write_raw(&copy, body->bytes, body->size);
    vmi_tunnel_send(own.tunnel, VMI_MIN(type, VMI_TUNNEL_TYPE_LIMIT - 1), &copy);
}

static void on_channel_closed(void *channel, VMI_UNUSED vmi_status status,
                              VMI_UNUSED const char *reason)
{
    if (channel == console) {
        console = NULL;
        console_has_ended = true;
    }
    vmi_channel_free(channel);
}

static void on_caller_opening(void *channel, uint16_t type, VMI_UNUSED struct vmi_reader *body)
{
    if (type == VMI_AGENT_RESUME && !is_abandoned) {
        vmi_channel_send(channel, VMI_AGENT_WELCOME, NULL, 0);
        vmi_tunnel_attach(own.tunnel, channel);
    } else if (type == VMI_AGENT_CONSOLE && !is_abandoned && !console) {
        console = channel;
        vmi_channel_set_handlers(console,
                                 &(struct vmi_channel_handlers){console, on_console_message,
                                                                .closed = on_channel_closed});
    } else {
        vmi_channel_free(channel);
    }
}

static void admit(VMI_UNUSED void *context, struct vmi_channel *channel,
                  VMI_UNUSED const struct vmi_secret *user)
{
    vmi_channel_set_handlers(channel, &(struct vmi_channel_handlers){channel, on_caller_opening,
                                                                     .closed = on_channel_closed});
}

static vmi_status listen_for_callers(struct vmi_agent_contact *contact, struct vmi_error *error)
{
    static struct vmi_secrets secrets = {&own.setup.secret, 1};
    const struct vmi_agent_setup *setup = &own.setup;
    struct vmi_listen_rules rules = {setup->iface, setup->port_low, setup->port_high,
                                     .loopback_only =
                                         !setup->patience && !setup->serves_other_hosts};
    struct vmi_listener listener;
    if (vmi_listen_where_possible(&rules, &listener, error) != VMI_OK)
        return VMI_FAILED;
    contact->addresses = listener.addresses;
    vmi_server_start(own.base, listener.descriptor,
                     &(struct vmi_server_setup){&vmi_agent_protocol, &secrets, .admit = admit});
    return VMI_OK;
}

static vmi_status enter_directory(struct vmi_agent_contact *contact, struct vmi_error *error)
{
    const char *directory = own.setup.usual_directory;
    int failure = 0;
    if (access(directory, own.setup.stages ? X_OK | W_OK : X_OK) != 0) {
        directory = own.setup.own_directory;
        failure = vmi_folder_make(directory);
    }
    if (!failure && chdir(directory) != 0)
        failure = errno;
    if (*directory == '/')
        setenv("PWD", directory, 1);
    contact->directory = failure ? NULL : get_current_dir_name();
    if (!contact->directory)
        return vmi_fail(error, VMI_FAILED,
                        "cannot enter the directory %s: %s. Choose another with -wdir", directory,
                        strerror(failure ? failure : errno));
    setenv("PWD", contact->directory, 1);
    return VMI_OK;
}

static void refuse(enum vmi_agent_opening type, const char *text)
{
    struct vmi_writer body = {0};
    vmi_write_text(&body, text);
    vmi_channel_send_writer(first_login, type, &body);
}

static void begin(const struct vmi_reader *body)
{
    static struct vmi_agent_contact contact;
    static struct vmi_reader kept; /* the setup points into it */
    kept = vmi_reader_of(vmi_duplicate(body->bytes, body->size), body->size);
    struct vmi_reader reader = kept;
    if (strcmp(vmi_read_text(&reader), PACKAGE_VERSION) != 0) {
        refuse(VMI_AGENT_OTHER_VERSION, PACKAGE_VERSION);
        return;
    }
    own.setup = vmi_agent_setup_read(&reader);
    contact.host = vmi_host_own_name();
    struct vmi_error error = {"its request is damaged"};
    if (reader.failed || enter_directory(&contact, &error) != VMI_OK ||
        listen_for_callers(&contact, &error) != VMI_OK ||
        crm_port_open(&contact, &error) != VMI_OK) {
        refuse(VMI_AGENT_REFUSAL, error.text);
        return;
    }
    struct vmi_writer welcome = {0};
    vmi_agent_contact_write(&welcome, &contact);
    vmi_channel_send_writer(first_login, VMI_AGENT_WELCOME, &welcome);
    own.tunnel = vmi_tunnel_create(
        own.base, false,
        &(struct vmi_tunnel_handlers){NULL, on_front_message, on_stream, on_broken});
    vmi_tunnel_attach(own.tunnel, first_login);
    tick = vmi_event_new(own.base, -1, 0, check_front_event, NULL);
    check_front(NULL);
    children_start();
    vmi_on_signal(own.base, SIGTERM, on_termination);
    vmi_on_signal(own.base, SIGINT, on_termination);
    crm_port_probe();
}

static void on_opening(VMI_UNUSED void *context, uint16_t type, struct vmi_reader *body)
{
    if (type == VMI_AGENT_BEGIN)
        begin(body);
    else if (type == VMI_AGENT_RESUME)
        handover_start(first_login, body);
    else
        _exit(0);
}

static void on_early_end(VMI_UNUSED void *context, vmi_status status, const char *reason)
{
    if (status == VMI_INVALID)
        vmi_fatal("cannot talk to mpirun: %s", reason);
    _exit(0);
}

int main(int argc, char **argv)
{
    int index = 1;
    struct vmi_option_match match;
    bool serves_files = vmi_options_next(&command, argc, argv, &index, &match);
    if (index < argc || isatty(STDIN_FILENO))
        vmi_usage_error(&command, "mpirun starts this program; run mpirun instead");
    vmi_log_start(command.name, 0);
    own.base = vmi_process_start();
    /* Outlive the login, and the terminal of a front on this host. */
    prctl(PR_SET_PDEATHSIG, 0);
    signal(SIGHUP, SIG_IGN);
    setsid();
    if (serves_files) {
        vmi_transfer_serve(STDIN_FILENO, STDOUT_FILENO);
        return 0;
    }
    /* The channel closes its descriptors, and no other may take the standard ones. */
    int input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    if (!freopen("/dev/null", "r", stdin) || !freopen("/dev/null", "w", stdout))
        vmi_fatal("cannot open /dev/null: %s", strerror(errno));
    const struct vmi_channel_handlers handlers = {.message = on_opening, .closed = on_early_end};
    first_login = vmi_channel_open(own.base, input, output, &vmi_agent_protocol, &handlers);
    event_base_dispatch(own.base);
    vmi_fatal("the event loop failed: %s", strerror(errno));
}
