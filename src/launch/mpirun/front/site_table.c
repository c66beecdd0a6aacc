/* The sites, and the one failure that the user hears of. */
#include "launch/mpirun/front/front.h"

#include "util/memory.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

enum { REASON_SIZE = 8192 };

static struct site *sites;

struct site *first_site(void)
{
    return sites;
}

struct site *end_of_sites(void)
{
    return sites + launcher->arguments.plan->site_count;
}

void sites_create(void)
{
    const struct grid_plan *plan = launcher->arguments.plan;
    sites = vmi_allocate_zeroed(plan->site_count, sizeof *sites);
    for_each_site (site) {
        site->plan = &plan->sites[site - sites];
        vmi_words_add_all(&site->patterns, site->plan->files.patterns.items);
    }
}

bool all_sites_have_reached(enum site_state state)
{
    for_each_site (site)
        if (site->state < state)
            return false;
    return true;
}

void site_send(const struct site *site, enum vmi_agent_message type, uint32_t number)
{
    if (!site->tunnel)
        return;
    struct vmi_writer body = {0};
    vmi_write_u32(&body, number);
    vmi_tunnel_send(site->tunnel, type, &body);
}

void front_fail(int exit_code, const char *format, ...)
{
    char reason[REASON_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    outcome_set(exit_code, reason);
}

void front_show_failure(void)
{
    static bool is_shown;
    if (is_shown || !outcome_failure())
        return;
    is_shown = true;
    /* As quietly as any other program whose reader has had enough. */
    if (outcome_code() != VMI_EXIT_SIGNAL_BASE + SIGPIPE || !output_is_broken())
        say("%s", outcome_failure());
}
