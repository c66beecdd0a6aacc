/* The text of -watch, from the pulses of a job's sites. */
#ifndef VMI_PROFILE_MONITOR_H
#define VMI_PROFILE_MONITOR_H

#include "util/job/pulse.h"

struct vmi_monitor;

/* Copies the names. Times are those of vmi_clock_now. */
struct vmi_monitor *vmi_monitor_create(const char *const *site_names, uint32_t site_count,
                                       uint64_t now);
void vmi_monitor_free(struct vmi_monitor *monitor);

/* Takes over a whole site's pulse. taken_at is by that site's clock, and now by ours. */
void vmi_monitor_add(struct vmi_monitor *monitor, uint32_t site, struct vmi_pulse *pulse,
                     uint64_t taken_at, uint64_t now);

/* Whether a site or a link has fallen silent, come back or been resumed since the last text. */
bool vmi_monitor_has_news(const struct vmi_monitor *monitor, uint64_t now);
/* A line for each site, with rates since the last text: under a heading, or each by itself for a
 * log. Release with free. */
char *vmi_monitor_text(struct vmi_monitor *monitor, bool as_table, uint64_t now);

#endif
