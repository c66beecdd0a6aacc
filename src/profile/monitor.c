#include "profile/monitor.h"

#include "profile/escape.h"
#include "profile/times.h"
#include "util/base.h"
#include "util/memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define SILENT_SITE (3 * VMI_SECOND)
#define SILENT_LINK (2 * VMI_SECOND)
enum { WIDEST_NAME = 16 };

struct reading {
    struct vmi_activity activity;
    uint64_t taken_at;
};

struct site {
    char *name;
    struct vmi_pulse pulse;
    uint64_t taken_at, heard_at;
    struct reading earlier, later; /* between which the last text gave its rates */
    uint64_t troubles;             /* as at the last text */
};

struct vmi_monitor {
    uint64_t started;
    int name_width;
    uint32_t site_count;
    struct site sites[];
};

struct vmi_monitor *vmi_monitor_create(const char *const *site_names, uint32_t site_count,
                                       uint64_t now)
{
    struct vmi_monitor *monitor =
        vmi_allocate_zeroed(1, sizeof *monitor + site_count * sizeof *monitor->sites);
    size_t width = strlen("site");
    for (uint32_t site = 0; site < site_count; site++) {
        monitor->sites[site].name = vmi_text_copy(site_names[site]);
        monitor->sites[site].heard_at = now;
        width = VMI_MAX(width, strlen(site_names[site]));
    }
    monitor->started = now;
    monitor->name_width = (int) VMI_MIN(width, (size_t) WIDEST_NAME);
    monitor->site_count = site_count;
    return monitor;
}

void vmi_monitor_free(struct vmi_monitor *monitor)
{
    for (uint32_t site = 0; site < monitor->site_count; site++) {
        free(monitor->sites[site].name);
        vmi_pulse_free(&monitor->sites[site].pulse);
    }
    free(monitor);
}

void vmi_monitor_add(struct vmi_monitor *monitor, uint32_t site, struct vmi_pulse *pulse,
                     uint64_t taken_at, uint64_t now)
{
    struct site *own = &monitor->sites[site];
    if (own->taken_at == 0)
        own->later.taken_at = taken_at - (now - monitor->started);
    vmi_pulse_free(&own->pulse);
    own->pulse = *pulse;
    *pulse = (struct vmi_pulse){0};
    own->taken_at = taken_at;
    own->heard_at = now;
}

static bool is_silent(const struct site *site, uint64_t now)
{
    return now - site->heard_at >= SILENT_SITE;
}

static bool link_is_silent(const struct vmi_trunk_gauge *gauge)
{
    return gauge->silence >= SILENT_LINK + gauge->round_trip;
}

/* Changes whenever the state of the site or of its links does. */
static uint64_t troubles_of(const struct site *site, uint64_t now)
{
    uint64_t troubles = is_silent(site, now);
    for (uint32_t i = 0; i < site->pulse.trunks.count; i++)
        troubles += 2 * (uint64_t) link_is_silent(&site->pulse.trunks.each[i]) +
                    (site->pulse.trunks.each[i].resumes << 16);
    return troubles;
}

bool vmi_monitor_has_news(const struct vmi_monitor *monitor, uint64_t now)
{
    for (uint32_t site = 0; site < monitor->site_count; site++)
        if (troubles_of(&monitor->sites[site], now) != monitor->sites[site].troubles)
            return true;
    return false;
}

static void print_link(FILE *output, const struct vmi_monitor *monitor,
                       const struct vmi_trunk_gauge *gauge)
{
    vmi_print_plain(output, monitor->sites[gauge->far_site].name);
    if (link_is_silent(gauge))
        fprintf(output, " silent for %" PRIu64 " s", gauge->silence / VMI_SECOND);
    else if (gauge->last_round_trip == 0)
        fputs(" not open", output);
    else
        fprintf(output, " up, %s", vmi_time_amount(vmi_seconds(gauge->last_round_trip)).text);
    if (gauge->resumes > 0)
        fprintf(output, ", %" PRIu64 " resume%s", gauge->resumes, gauge->resumes == 1 ? "" : "s");
}

/* The silent ones come first, since a terminal cuts long lines off. */
static void print_links(FILE *output, const struct vmi_monitor *monitor, const struct site *site,
                        bool as_table)
{
    const char *separator = as_table ? "  " : "; link to ";
    for (int silent = 1; silent >= 0; silent--)
        for (uint32_t i = 0; i < site->pulse.trunks.count; i++)
            if (link_is_silent(&site->pulse.trunks.each[i]) == silent) {
                fputs(separator, output);
                print_link(output, monitor, &site->pulse.trunks.each[i]);
                separator = as_table ? "; " : separator;
            }
}

/* A sum falls when a host is lost. */
static double growth(uint64_t earlier, uint64_t later)
{
    return later > earlier ? (double) (later - earlier) : 0;
}

static void print_activity(FILE *output, const struct site *site, bool as_table)
{
    const struct vmi_activity *earlier = &site->earlier.activity, *later = &site->later.activity;
    double seconds = vmi_seconds(VMI_MAX(site->later.taken_at - site->earlier.taken_at, 1));
    double ran = growth(earlier->nanoseconds, later->nanoseconds);
    double waited = VMI_MIN(growth(earlier->wait_nanoseconds, later->wait_nanoseconds), ran);
    double messages = growth(earlier->inside.messages + earlier->outside.messages,
                             later->inside.messages + later->outside.messages);
    fprintf(output,
            as_table ? " %5u %6.0f%% %10s %10s/s %10s/s"
                     : " %u ranks, %.0f%% waiting, %s messages/s, %s/s inside, %s/s to other sites",
            site->pulse.running, ran > 0 ? 100 * waited / ran : 0,
            vmi_count_amount((uint64_t) VMI_MIN(messages / seconds + 0.5, 1e18)).text,
            vmi_byte_amount(growth(earlier->inside.bytes, later->inside.bytes) / seconds).text,
            vmi_byte_amount(growth(earlier->outside.bytes, later->outside.bytes) / seconds).text);
}

static void print_site(FILE *output, const struct vmi_monitor *monitor, const struct site *site,
                       bool as_table, uint64_t now)
{
    if (!as_table)
        fprintf(output, "watch: %" PRIu64 " s: ", (now - monitor->started) / VMI_SECOND);
    vmi_print_plain(output, site->name);
    if (as_table)
        fprintf(output, "%*s", VMI_MAX(monitor->name_width - (int) strlen(site->name), 0), "");
    else
        fputc(':', output);
    if (is_silent(site, now) || site->taken_at == 0) {
        fprintf(output, " no news for %" PRIu64 " s", (now - site->heard_at) / VMI_SECOND);
    } else {
        print_activity(output, site, as_table);
        print_links(output, monitor, site, as_table);
    }
    fputc('\n', output);
}

char *vmi_monitor_text(struct vmi_monitor *monitor, bool as_table, uint64_t now)
{
    char *text = NULL;
    size_t size = 0;
    FILE *output = open_memstream(&text, &size);
    if (!output)
        return vmi_text_copy("");
    if (as_table)
        fprintf(output, "%-*s %5s %7s %10s %12s %12s  %s\n", monitor->name_width, "site", "ranks",
                "waiting", "messages/s", "inside", "to others",
                monitor->site_count > 1 ? "links" : "");
    for (struct site *site = monitor->sites; site < monitor->sites + monitor->site_count; site++) {
        if (site->taken_at != site->later.taken_at) {
            site->earlier = site->later;
            site->later = (struct reading){site->pulse.activity, site->taken_at};
        }
        site->troubles = troubles_of(site, now);
        print_site(output, monitor, site, as_table, now);
    }
    fclose(output);
    return text;
}
