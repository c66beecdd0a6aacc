/* Shows the text of -watch, from the pulses of all sites. */
#include "launch/mpirun/launcher.h"

#include "profile/monitor.h"

#include <stdlib.h>

enum { MILLISECONDS_FOR_PULSES = 300, LONGEST_LOG_PAUSE = 10 };

static struct vmi_monitor *monitor; /* NULL before and after */
static uint32_t site_count;
static uint64_t seconds, next_log_second = 1;

/* A log gets its lines after 1, 2, 4, 8 and 16 s, then every 10 s, and whenever a link changes. */
static void show(void)
{
    if (!monitor)
        return;
    uint64_t now = vmi_clock_now();
    bool is_in_place = output_status_is_in_place();
    if (!is_in_place && ((seconds < next_log_second && !vmi_monitor_has_news(monitor, now)) ||
                         output_is_in_mid_line()))
        return;
    if (seconds >= next_log_second)
        next_log_second = seconds + VMI_MIN(seconds, (uint64_t) LONGEST_LOG_PAUSE);
    char *text = vmi_monitor_text(monitor, is_in_place, now);
    output_status(text, is_in_place);
    free(text);
}

static void on_second(VMI_UNUSED int descriptor, VMI_UNUSED short events, VMI_UNUSED void *context)
{
    seconds++;
    vmi_after(launcher->base, MILLISECONDS_FOR_PULSES, show);
}

void watch_start(const char *const *site_names, uint32_t count)
{
    if (!launcher->arguments.output.watches || site_count > 0)
        return;
    site_count = count;
    monitor = vmi_monitor_create(site_names, count, vmi_clock_now());
    vmi_every(launcher->base, 1, on_second);
}

void watch_add_pulse(struct vmi_reader message)
{
    struct vmi_pulse pulse = {0};
    uint32_t site = vmi_read_u32(&message);
    uint64_t taken_at = vmi_read_u64(&message);
    vmi_pulse_add(&message, site_count, &pulse);
    if (monitor && !message.failed && site < site_count)
        vmi_monitor_add(monitor, site, &pulse, taken_at, vmi_clock_now());
    vmi_pulse_free(&pulse);
}

void watch_stop(void)
{
    if (!monitor)
        return;
    vmi_monitor_free(monitor);
    monitor = NULL;
    output_status("", true);
}
