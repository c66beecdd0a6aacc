/* Says what the sites are doing while the job cannot start. */
#include "launch/mpirun/front/front.h"

#include "util/memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { QUIET_SECONDS = 2, REMINDER_SECONDS = 60 };

static const char *phrase_for(const struct site *site)
{
    static const char *const phrases[] = {
        [SITE_NEW] = "is next to log in",
        [SITE_LOGGING_IN] = "is logging in",
        [SITE_STAGING] = "is receiving files",
        [SITE_STAGED] = "has logged in",
        [SITE_SUBMITTED] = "is starting",
        [SITE_PREPARING] = "is starting its hosts",
        [SITE_READY] = "is ready",
    };
    if (site->tunnel && !site->login.is_up)
        return "is logging in again";
    if (site->state == SITE_SUBMITTED && site->plan->submit.count > 0)
        return "is in its queue";
    return site->state <= SITE_READY ? phrases[site->state] : "has ended";
}

static char *describe_sites(void)
{
    char *text = vmi_text_copy("");
    for_each_site (site) {
        char ranks[32] = "";
        if (site->state == SITE_READY)
            snprintf(ranks, sizeof ranks, " with %" PRIu32 " rank%s", site->rank_count,
                     site->rank_count == 1 ? "" : "s");
        char *longer = vmi_text_format("%s%s\"%s\" %s%s", text, *text ? "; " : "", site->plan->name,
                                       phrase_for(site), ranks);
        free(text);
        text = longer;
    }
    return text;
}

void waiting_tick(void)
{
    static uint64_t seconds, last_shown_at;
    static char *shown;
    if (sites_have_joined() && shown && !outcome_failure())
        say("all sites are ready, after %" PRIu64 " s", seconds);
    if (sites_have_joined() || outcome_failure()) {
        free(shown);
        shown = NULL;
        return;
    }
    char *text = describe_sites();
    if (++seconds == launcher->arguments.sync_timeout)
        front_fail(1, "the job did not start within -job-sync-timeout, %" PRIu64 " s: %s", seconds,
                   text);
    /* Logins may be asking for passwords, and transfers show their own progress. */
    bool is_due =
        seconds > QUIET_SECONDS && all_sites_have_reached(SITE_SUBMITTED) &&
        !all_sites_have_reached(SITE_READY) &&
        (!shown || strcmp(text, shown) != 0 || seconds - last_shown_at >= REMINDER_SECONDS);
    if (!is_due) {
        free(text);
        return;
    }
    say("waiting for %" PRIu64 " s: %s", seconds, text);
    free(shown);
    shown = text;
    last_shown_at = seconds;
}
