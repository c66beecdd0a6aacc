/* Keeps a tunnel to each site's agent, through one login after another.
 *
 *   state       event                           next
 *   trying      the agent's welcome             up
 *   trying      the shell ends, or stalls       lost, if the first; else pausing
 *   up          the shell ends, or is silent    pausing
 *   pausing     the pause is over               trying
 *   any but up  no word for -link-timeout       lost
 */
#include "launch/mpirun/front/front.h"

#include "util/account.h"
#include "util/log.h"
#include "util/memory.h"
#include "vmi_build.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    TICKS = VMI_AGENT_TICKS_PER_SECOND,
    LEAST_FIRST_LOGIN_SECONDS = 10,
    LEAST_ATTEMPT_SECONDS = 5,
    LEAST_SILENCE_SECONDS = 2,
    MOST_SILENCE_SECONDS = 10,
    LONGEST_PAUSE_TICKS = 3 * TICKS,
};

/* For any login shell, so it is one line with no "!". $1 is where we expect the programs. */
static const char find_agent[] =
    "cd; for p in \"$1/\" \"\"; do command -v \"${p}vmi_agent\" >/dev/null && exec "
    "\"${p}vmi_agent\"; "
    "done; for p in \"$1/\" \"\"; do command -v \"${p}vmieyes\" >/dev/null && "
    "\"${p}vmieyes\" -version >&2 && break; done; exit 127";

static struct login_listeners listeners;

void logins_listen(const struct login_listeners *given)
{
    listeners = *given;
}

static uint64_t link_timeout(const struct site *site)
{
    return site->plan->config.link_timeout;
}

static char *programs_folder(const struct site *site)
{
    const char *prefix = site->plan->prefix;
    return prefix ? vmi_text_format("%s/bin", prefix) : vmi_text_copy(vmi_process_folder());
}

static struct vmi_words command_for(const struct site *site)
{
    struct vmi_words command = {0};
    char *folder = programs_folder(site), *last;
    if (site->plan->login) {
        vmi_words_add_all(&command, site->plan->login_shell.items);
        vmi_words_add(&command, site->plan->login);
        last =
            vmi_shell_join((char *[]){"exec", "sh", "-c", (char *) find_agent, "sh", folder, NULL});
    } else {
        last = vmi_text_format("%s/vmi_agent", vmi_process_folder());
    }
    vmi_words_add(&command, last);
    free(last);
    free(folder);
    return command;
}

static void hang_up(struct site *site)
{
    vmi_channel_free(site->login.channel);
    site->login.channel = NULL;
    site->login.is_up = false;
    if (site->tunnel)
        vmi_tunnel_detach(site->tunnel);
}

/* Without a farewell, since another login may follow. */
static void drop(struct site *site)
{
    hang_up(site);
    if (site->login.keeper)
        kill(site->login.keeper, SIGKILL);
}

void login_end(struct site *site)
{
    struct login *login = &site->login;
    if (login->is_over)
        return;
    login->is_over = true;
    /* One that is still at its first password has no agent to tell. */
    if (login->keeper && !site->tunnel)
        kill(login->keeper, SIGKILL);
    else if (login->keeper)
        keeper_dismiss(login->keeper);
    hang_up(site);
    vmi_tunnel_free(site->tunnel);
    site->tunnel = NULL;
}

static void lose(struct site *site, char *reason)
{
    listeners.lost(site, reason);
    free(reason);
    outcome_changed();
}

static void lose_for_installation(struct site *site, const char *finding, const char *complaints)
{
    char *folder = programs_folder(site);
    lose(site,
         vmi_text_format("site \"%s\" %s%s\n"
                         "        Install MPICH-VMI " PACKAGE_VERSION " on %s, with its programs "
                         "in %s or in the PATH of a login.\n"
                         "        If it is elsewhere, add -prefix DIR at %s.",
                         site->plan->name, finding, complaints, site->plan->login, folder,
                         site->plan->place));
    free(folder);
}

static void on_tunnel_message(void *site, uint16_t type, struct vmi_reader *body)
{
    listeners.message(site, type, body);
}

static int on_stream(VMI_UNUSED void *site, uint16_t purpose)
{
    return purpose == VMI_AGENT_CRM ? private_crm_dial() : -1;
}

static void on_broken(void *context, vmi_status status, const char *reason)
{
    struct site *site = context;
    site->login.is_up = false;
    vmi_error_set(&site->login.trouble, "%s", reason);
    if (status == VMI_INVALID || status == VMI_REFUSED || !site->plan->login)
        lose(site, vmi_text_format("lost site \"%s\": its vmi_agent has ended (%s)",
                                   site->plan->name, reason));
    else
        drop(site);
}

static void take_welcome(struct site *site, const struct vmi_reader *body)
{
    struct login *login = &site->login;
    bool is_first = !site->tunnel;
    if (is_first) {
        struct vmi_reader kept = vmi_reader_of(vmi_duplicate(body->bytes, body->size), body->size);
        site->agent = vmi_agent_contact_read(&kept);
        site->tunnel = vmi_tunnel_create(
            launcher->base, true,
            &(struct vmi_tunnel_handlers){site, on_tunnel_message, on_stream, on_broken});
    } else {
        say("the login to site \"%s\" had dropped, and was made again", site->plan->name);
    }
    vmi_tunnel_attach(site->tunnel, login->channel);
    login->channel = NULL;
    login->is_up = true;
    login->attempts = 0;
    if (!is_first)
        return;
    site_send(site, VMI_AGENT_SETTLED, 0);
    listeners.welcomed(site);
}

static void on_answer(void *context, uint16_t type, struct vmi_reader *body)
{
    struct site *site = context;
    struct vmi_error finding;
    if (type == VMI_AGENT_WELCOME) {
        take_welcome(site, body);
    } else if (type == VMI_AGENT_OTHER_VERSION) {
        vmi_error_set(&finding, "has MPICH-VMI %s, and this machine has " PACKAGE_VERSION ".",
                      vmi_read_text(body));
        lose_for_installation(site, finding.text, "");
    } else {
        lose(site, vmi_text_format("at site \"%s\", %s", site->plan->name, vmi_read_text(body)));
    }
}

/* Otherwise the shell is about to exit, and its status says more. */
static void on_closed(void *site, vmi_status status, VMI_UNUSED const char *reason)
{
    hang_up(site);
    if (status == VMI_INVALID)
        lose_for_installation(site, "has another release of MPICH-VMI.", "");
}

/* Where the site lacks our directory: the same below its home directory, or else the last part. */
static const char *directory_below_home(const char *here)
{
    const char *home = vmi_user_home();
    size_t length = strlen(home);
    if (strncmp(here, home, length) == 0 && (here[length] == '/' || !here[length]))
        return here[length] ? here + length + 1 : ".";
    return *basename(here) ? basename(here) : ".";
}

static void write_begin(const struct site *site, struct vmi_writer *body)
{
    const struct site_plan *plan = site->plan;
    char *here = get_current_dir_name();
    if (!here)
        vmi_fatal("cannot name the working directory: %s", strerror(errno));
    const char *given = plan->login ? plan->remote_directory : plan->directory;
    char *from_home = given && !plan->login && given != plan->remote_directory
                          ? vmi_text_format("%s/%s", vmi_user_home(), plan->remote_directory)
                          : NULL;
    given = from_home ? from_home : given;
    struct vmi_agent_setup setup = {
        .secret = *private_crm_secret(),
        .patience =
            plan->login ? (uint32_t) VMI_MAX(VMI_MIN(link_timeout(site), UINT32_MAX), 1) : 0,
        .crm = private_crm_addresses(site),
        .usual_directory = given ? "" : here,
        .own_directory = given         ? given
                         : plan->login ? directory_below_home(here)
                                       : here,
        .stages = plan->files.staged.count > 0,
        .serves_other_hosts = plan->submit.count > 0 || plan->has_standing_gateway,
        .iface = plan->config.iface,
        .port_low = plan->config.port_low,
        .port_high = plan->config.port_high,
    };
    vmi_write_text(body, PACKAGE_VERSION);
    vmi_agent_setup_write(body, &setup);
    free(from_home);
    free(here);
}

void login_start(struct site *site)
{
    struct login *login = &site->login;
    int ends[2] = {-1, -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        vmi_fatal("cannot make a socket pair: %s", vmi_cause_of(errno).text);
    struct vmi_words command = command_for(site);
    if (site->plan->login)
        vmi_log(VMI_LOG_STARTUP, "site \"%s\": logging in to %s", site->plan->name,
                site->plan->login);
    login->complaints = complaints_open();
    /* A second factor's instructions come there, and the user must see them. */
    bool is_watched = !site->tunnel && site->plan->login && isatty(STDERR_FILENO);
    login->keeper = keeper_start(command.items, ends[0], ends[1],
                                 is_watched ? STDERR_FILENO : login->complaints);
    if (login->keeper < 0)
        vmi_fatal("cannot start a process: %s", vmi_cause_of(errno).text);
    close(ends[1]);
    vmi_words_free(&command);
    login->attempt_ticks = 0;
    login->channel =
        vmi_channel_open(launcher->base, ends[0], ends[0], &vmi_agent_protocol,
                         &(struct vmi_channel_handlers){site, on_answer, .closed = on_closed});
    struct vmi_writer body = {0};
    if (site->tunnel) {
        vmi_write_raw(&body, private_crm_secret(), sizeof(struct vmi_secret));
        vmi_ip_addresses_write(&body, &site->agent.addresses);
        vmi_write_text(&body, site->agent.host);
    } else {
        write_begin(site, &body);
    }
    vmi_channel_send_writer(login->channel, site->tunnel ? VMI_AGENT_RESUME : VMI_AGENT_BEGIN,
                            &body);
}

static void explain_first_exit(struct site *site, int wait_status, const char *complaints)
{
    if (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == VMI_EXIT_NOT_FOUND &&
        site->plan->login)
        lose_for_installation(site,
                              strstr(complaints, PACKAGE_NAME) ? "has an older MPICH-VMI."
                                                               : "has no working MPICH-VMI.",
                              complaints);
    else
        lose(site, vmi_text_format("cannot log in to site \"%s\" (%s): the remote shell %s%s",
                                   site->plan->name, site->plan->place,
                                   describe_exit(wait_status).text, complaints));
}

static void on_exit_of_shell(struct site *site, int wait_status)
{
    struct login *login = &site->login;
    char *complaints = complaints_close(login->complaints);
    login->keeper = 0;
    hang_up(site);
    if (*complaints && login->attempts > 0)
        vmi_error_set(&login->trouble, "the last attempt said:%s", complaints);
    /* An agent that is gone stays so, and more wrong passwords could lock the account. */
    bool is_hopeless = !site->plan->login ||
                       (login->attempts > 0 && strstr(complaints, ": Permission denied (")) ||
                       strstr(complaints, "the job's agent has ended");
    login->pause_ticks = VMI_MIN(login->attempts, (unsigned) LONGEST_PAUSE_TICKS);
    if (login->is_over)
        outcome_changed();
    else if (!site->tunnel)
        explain_first_exit(site, wait_status, complaints);
    else if (is_hopeless)
        lose(site, vmi_text_format("lost site \"%s\": its login ended, and cannot be made again%s",
                                   site->plan->name, complaints));
    else if (login->attempts++ == 0)
        login_start(site);
    free(complaints);
}

void logins_reap(void)
{
    int wait_status = 0;
    for_each_site (site)
        if (site->login.keeper && waitpid(site->login.keeper, &wait_status, WNOHANG) > 0)
            on_exit_of_shell(site, wait_status);
}

static void check_first_login(struct site *site)
{
    uint64_t limit = VMI_MAX(link_timeout(site), (uint64_t) LEAST_FIRST_LOGIN_SECONDS);
    if (++site->login.attempt_ticks > limit * TICKS)
        lose(site, vmi_text_format("cannot log in to site \"%s\" (%s): no answer in %" PRIu64
                                   " s (-link-timeout)",
                                   site->plan->name, site->plan->place, limit));
}

static void check_login(struct site *site, uint64_t silent_ticks)
{
    struct login *login = &site->login;
    uint64_t timeout = link_timeout(site);
    uint64_t silence = VMI_MIN(VMI_MAX(timeout / 6, (uint64_t) LEAST_SILENCE_SECONDS),
                               (uint64_t) MOST_SILENCE_SECONDS);
    uint64_t attempt = VMI_MAX(timeout / 3, (uint64_t) LEAST_ATTEMPT_SECONDS);
    if (silent_ticks > VMI_MAX(timeout, silence + 1) * TICKS) {
        lose(site,
             vmi_text_format("lost site \"%s\": its login dropped, and could not be made again "
                             "within -link-timeout, %" PRIu64 " s; %s",
                             site->plan->name, timeout, login->trouble.text));
    } else if (login->is_up ? silent_ticks > silence * TICKS
                            : login->keeper && ++login->attempt_ticks > attempt * TICKS) {
        vmi_error_set(&login->trouble, "there is no answer");
        drop(site);
    } else if (!login->keeper && login->pause_ticks-- <= 1) {
        login_start(site);
    }
}

void logins_tick(void)
{
    for_each_site (site) {
        uint64_t silent_ticks = site->tunnel ? vmi_tunnel_tick(site->tunnel) : 0;
        if (site->tunnel && silent_ticks == 0)
            terminal_on_sign_of_life(site);
        if (site->login.is_over || !site->plan->login || site->state == SITE_NEW)
            continue;
        if (site->tunnel)
            check_login(site, silent_ticks);
        else
            check_first_login(site);
    }
}
