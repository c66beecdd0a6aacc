/* Takes the sites through their states. All are staged before any is submitted, so that no
 * allocation is used up by another site's transfer or wrong password. */
#include "launch/mpirun/front/front.h"

#include "grid/allocator/allocator.h"
#include "profile/service.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/memory.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LOGINS_AT_ONCE = 8,
    /* Running sites end each other, and with better reasons than we could give. */
    OWN_ENDING_SECONDS = 3,
};

static uint64_t joined_at; /* 0 until then */
static uint32_t job_size, seconds_since_failure;
static bool stops_all;

bool sites_have_joined(void)
{
    return joined_at != 0;
}

static void start_copy(struct site *site, struct vmi_catalog *catalog, void (*done)(struct copy *))
{
    vmi_transfer_free(&site->copy.transfer);
    site->copy = (struct copy){
        .transfer = {catalog, &site->patterns, site->plan->name, joined_at, .far_folder = ".",
                     .shared_folder = "."},
        .done = done,
    };
    snprintf(site->copy.where, sizeof site->copy.where, "site \"%s\"", site->plan->name);
    vmi_tunnel_open(site->tunnel, VMI_AGENT_FILES, copy_start(&site->copy));
}

static void on_staged(struct copy *copy)
{
    struct site *site = VMI_CONTAINER_OF(copy, struct site, copy);
    if (copy->transfer.troubles.count > 0) {
        char *reason = copy_explain_failure(copy);
        front_fail(1, "%s", reason);
        free(reason);
    }
    if (site->state == SITE_STAGING)
        site->state = SITE_STAGED;
}

static bool stage_the_same(const struct site *site, const struct site *other)
{
    const struct vmi_words *ours = &site->plan->files.staged, *theirs = &other->plan->files.staged;
    for (size_t i = 0; i < ours->count && ours->count == theirs->count; i++)
        if (strcmp(ours->items[i], theirs->items[i]) != 0)
            return false;
    return ours->count == theirs->count;
}

static void on_welcomed(struct site *site)
{
    vmi_log(VMI_LOG_STARTUP, "site \"%s\": the working directory is %s on %s", site->plan->name,
            site->agent.directory, site->agent.host);
    site->state = site->plan->files.staged.count > 0 ? SITE_STAGING : SITE_STAGED;
    outcome_changed();
    if (site->state == SITE_STAGED)
        return;
    struct vmi_catalog *catalog = NULL;
    for_each_site (other)
        if (other->copy.transfer.catalog && stage_the_same(site, other))
            catalog = other->copy.transfer.catalog;
    start_copy(site, catalog ? catalog : vmi_catalog_create(&site->plan->files.staged), on_staged);
}

static void submit(struct site *site)
{
    const struct site_plan *plan = site->plan;
    char *helpers = vmi_process_helper("");
    const struct vmi_site_job job = {
        .secret = *private_crm_secret(),
        .agent = site->agent,
        .site = plan->name,
        .place = plan->place,
        .position = (uint32_t) (site - first_site()),
        .has_standing_gateway = plan->has_standing_gateway,
        .writes_to_file = {output_is_file(VMI_STDOUT), output_is_file(VMI_STDERR)},
        .helper_folder = helpers,
        .variables = plan->variables,
        .arguments = plan->arguments,
    };
    struct vmi_writer encoded = {0}, opening = {0}, start = {0};
    vmi_site_job_write(&encoded, &job);
    vmi_write_u32(&opening, (uint32_t) encoded.size);
    vmi_write_raw(&opening, encoded.bytes, encoded.size);
    terminal_connect(site, &opening);
    vmi_words_write(&start, &plan->submit);
    vmi_tunnel_send(site->tunnel, VMI_AGENT_START, &start);
    site->state = SITE_SUBMITTED;
    vmi_writer_free(&opening);
    vmi_writer_free(&encoded);
    free(helpers);
}

/* The profiles that an allocator goes by are stored here. */
static bool write_hint(struct vmi_writer *hint)
{
    const struct arguments *arguments = &launcher->arguments;
    const struct vmi_profile_source profiles = {.server = arguments->profile_server,
                                                .secret_file = arguments->grid.secret_file};
    struct vmi_error error;
    if (arguments->plan->command.count == 0 ||
        vmi_allocator_write_hint(arguments->grid.allocator_uri, arguments->plan->command.items,
                                 job_size, &profiles, hint, &error) == VMI_OK)
        return true;
    front_fail(1, "%s", error.text);
    return false;
}

static void join_if_ready(void)
{
    uint64_t ranks = 0;
    for_each_site (site) {
        if (site->state != SITE_READY || !site->knows_route)
            return;
        ranks += site->rank_count;
    }
    if (ranks > VMI_GRID_RANK_LIMIT) {
        front_fail(VMI_EXIT_USAGE, "%" PRIu64 " ranks are too many; a job has at most %d", ranks,
                   VMI_GRID_RANK_LIMIT);
        return;
    }
    job_size = (uint32_t) ranks;
    struct vmi_writer hint = {0};
    if (!write_hint(&hint))
        return;
    joined_at = vmi_clock_now();
    for_each_site (site) {
        struct vmi_writer body = {0};
        vmi_write_u32(&body, job_size);
        vmi_write_blob(&body, hint.bytes, site == first_site() ? hint.size : 0);
        for_each_site (other)
            vmi_write_u8(&body, other->is_tunnelled);
        vmi_tunnel_send(site->tunnel, VMI_CONSOLE_JOIN, &body);
        site->state = SITE_RUNNING;
    }
    vmi_writer_free(&hint);
}

static void on_failed(const struct site *site, struct vmi_reader *body)
{
    int exit_code = (int) vmi_read_u32(body);
    bool names_site = vmi_read_u8(body);
    const char *reason = vmi_read_text(body);
    if (names_site)
        front_fail(exit_code, "%s", reason);
    else if (exit_code == VMI_EXIT_NOT_FOUND && site->state < SITE_RUNNING && site->plan->login)
        front_fail(exit_code,
                   "at site \"%s\", %s\n        The working directory there is %s; -stage copies "
                   "files to it.",
                   site->plan->name, reason, site->agent.directory);
    else
        front_fail(exit_code, "at site \"%s\", %s", site->plan->name, reason);
}

static void on_exited(struct site *site, int wait_status)
{
    const struct site_plan *plan = site->plan;
    int exit_code = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 0;
    if (!site->has_ended_in_order) {
        stops_all = true;
        bool is_submits = plan->submit.count > 0;
        front_fail(
            exit_code ? exit_code : 1, "%s site \"%s\" (%s): %s %s%s",
            site->state < SITE_RUNNING ? "cannot start" : "lost", plan->name, plan->place,
            is_submits ? plan->submit.items[0] : "its mpirun", describe_exit(wait_status).text,
            is_submits && wait_status == 0 && site->state == SITE_SUBMITTED
                ? ". It must run the command that follows it and wait for that, as salloc does."
                : "");
    }
    site->state = SITE_EXITED;
}

/* Each must be a match with a host's name added, or a site could name any file here. */
static void on_renamed(struct site *site, struct vmi_reader *body)
{
    const struct vmi_words *asked = &site->plan->files.patterns;
    struct vmi_words names = vmi_words_read(body);
    for (size_t i = 0; i < asked->count; i++) {
        char *pattern = vmi_text_format("%s.*", asked->items[i]);
        for (size_t name = 0; name < names.count; name++) {
            char *literal = vmi_collect_literal(names.items[name]);
            if (fnmatch(pattern, names.items[name], FNM_PATHNAME | FNM_PERIOD) == 0)
                vmi_words_add(&site->patterns, literal);
            free(literal);
        }
        free(pattern);
    }
    vmi_words_free(&names);
}

static void on_console_message(struct site *site, uint16_t type, struct vmi_reader *body)
{
    if (type == VMI_CONSOLE_OPENED && site->state == SITE_SUBMITTED) {
        site->state = SITE_PREPARING;
        terminal_on_mpirun(site);
    } else if (type == VMI_CONSOLE_READY && site->state == SITE_PREPARING) {
        site->rank_count = vmi_read_u32(body);
        site->state = SITE_READY;
    } else if (type == VMI_CONSOLE_STARTED) {
        profile_on_site_started();
        if (vmi_read_u8(body))
            terminal_give_input(site);
    } else if (type == VMI_CONSOLE_REMARK) {
        const char *remark = vmi_read_text(body);
        if (*remark)
            say("%s", remark);
    } else if (type == VMI_CONSOLE_FAILED) {
        on_failed(site, body);
    } else if (type == VMI_CONSOLE_WAITS) {
        hang_report_add(site, body, job_size);
    } else if (type == VMI_CONSOLE_PULSE) {
        watch_add_pulse(*body);
    } else if (type == VMI_CONSOLE_PROFILE) {
        profile_add(*body);
    } else if (type == VMI_CONSOLE_RENAMED) {
        on_renamed(site, body);
    } else if (type == VMI_CONSOLE_ENDED) {
        site->has_ended_in_order = true;
        outcome_set((int) vmi_read_u32(body), NULL);
    }
}

static void on_message(struct site *site, uint16_t type, struct vmi_reader *body)
{
    bool has_mpirun = site->state >= SITE_SUBMITTED && site->state < SITE_EXITED;
    if (type == VMI_AGENT_ROUTE) {
        site->knows_route = true;
        site->is_tunnelled = !vmi_read_u8(body);
    } else if (has_mpirun && type == VMI_AGENT_EXITED) {
        on_exited(site, (int) vmi_read_u32(body));
    } else if (has_mpirun) {
        on_console_message(site, type, body);
    }
    outcome_changed();
}

/* Its tunnel may be in the middle of a call, so sites_advance ends it. */
static void on_lost(struct site *site, const char *reason)
{
    bool was_needed =
        site->state < SITE_DONE &&
        (site->state < SITE_EXITED || site->patterns.count > 0 || !terminal_is_done_with(site));
    if (was_needed && outcome_failure() && sites_have_joined())
        say("%s", reason);
    if (was_needed)
        front_fail(1, "%s", reason);
    site->state = SITE_DONE;
    stops_all = true;
}

static void on_collected(struct copy *copy)
{
    struct site *site = VMI_CONTAINER_OF(copy, struct site, copy);
    site->state = SITE_DONE;
    if (copy->transfer.troubles.count == 0)
        return;
    char *reason = copy_explain_failure(copy);
    say("%s\n        Its files are still in %s on %s.", reason, site->agent.directory,
        site->agent.host);
    outcome_set(1, NULL);
    free(reason);
}

/* One site at a time, so that the first in the file gets a name that several have. */
static void collect_next(void)
{
    static bool has_finished;
    bool has_found = false, has_asked = false;
    for_each_site (site) {
        if (site->state == SITE_EXITED && site->patterns.count > 0 && sites_have_joined()) {
            site->state = SITE_COLLECTING;
            start_copy(site, NULL, on_collected);
        }
        if (site->copy.event)
            return;
        site->state = SITE_DONE;
        const struct vmi_transfer *transfer = &site->copy.transfer;
        bool has_collected = site->copy.done == on_collected && transfer->troubles.count == 0;
        has_asked |= has_collected;
        has_found |= has_collected && transfer->files_listed > 0;
    }
    if (!has_finished && has_asked && !has_found)
        say("nothing matched -collect at any site");
    has_finished = true;
}

static void stop(struct site *site)
{
    if (site->state < SITE_SUBMITTED) {
        site->state = SITE_DONE;
    } else if (site->state < SITE_EXITED && !site->was_told_to_stop) {
        site->was_told_to_stop = true;
        site_send(site, VMI_AGENT_STOP, 0);
    }
}

static void log_in_to_more(void)
{
    /* Questions about passwords must come one at a time. */
    unsigned room = has_terminal() ? 1 : LOGINS_AT_ONCE;
    for_each_site (site) {
        if (site->state == SITE_NEW && room > 0) {
            site->state = SITE_LOGGING_IN;
            login_start(site);
        }
        room -= site->state == SITE_LOGGING_IN && room > 0;
    }
}

bool sites_advance(void)
{
    if (!outcome_failure() && !all_sites_have_reached(SITE_LOGGING_IN))
        log_in_to_more();
    bool may_submit = all_sites_have_reached(SITE_STAGED), have_ended = true, are_done = true;
    for_each_site (site) {
        if (outcome_failure() && (stops_all || !sites_have_joined()))
            stop(site);
        else if (may_submit && site->state == SITE_STAGED)
            submit(site);
        have_ended &= site->state >= SITE_EXITED && terminal_is_done_with(site);
    }
    if (!outcome_failure())
        join_if_ready();
    if (have_ended) {
        input_resume(false);
        watch_stop();
        hang_report_finish();
        front_show_failure();
        collect_next();
    }
    for_each_site (site) {
        if (site->state == SITE_DONE) {
            copy_cancel(&site->copy);
            login_end(site);
        }
        are_done &= site->state == SITE_DONE && !site->copy.event;
    }
    return have_ended && are_done;
}

void sites_tick(void)
{
    if (!outcome_failure() || ++seconds_since_failure != OWN_ENDING_SECONDS)
        return;
    stops_all = true;
    front_show_failure();
    outcome_changed();
}

void sites_abandon(void)
{
    for_each_site (site)
        site->state = SITE_DONE;
    outcome_changed();
}

void sites_start(void)
{
    sites_create();
    private_crm_start();
    logins_listen(&(struct login_listeners){on_welcomed, on_message, on_lost});
    outcome_changed();
}
