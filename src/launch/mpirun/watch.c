/* -watch. Once a second, each site takes its daemons' pulses, and tells their sum to the others.
 * A site without the option does so too, once one with it has asked. */
#include "launch/mpirun/launcher.h"

#include "profile/monitor.h"
#include "util/memory.h"

#include <stdlib.h>

enum { MILLISECONDS_FOR_ANSWERS = 300, LONGEST_LOG_PAUSE = 10 };

static uint32_t own_site, site_count;
static bool is_ticking, is_wanted_elsewhere;
static struct vmi_writer *latest_pulses; /* of each part of the first job */
static uint32_t answers_due;

static struct vmi_monitor *monitor; /* NULL unless we show it */
static uint64_t seconds, next_log_second = 1;

static void publish(void)
{
    struct vmi_pulse sum = {0};
    for (uint32_t part = 0; part < first_job()->part_count; part++) {
        struct vmi_reader pulse =
            vmi_reader_of(latest_pulses[part].bytes, latest_pulses[part].size);
        vmi_pulse_add(&pulse, site_count, &sum);
    }
    uint64_t now = vmi_clock_now();
    if (is_wanted_elsewhere) {
        struct vmi_writer message = {0};
        vmi_write_u32(&message, VMI_CONTROL_PULSE);
        vmi_write_u32(&message, own_site);
        vmi_write_u64(&message, now);
        vmi_pulse_write(&message, &sum);
        grid_tell(&message);
    }
    if (monitor)
        vmi_monitor_add(monitor, own_site, &sum, now, now);
    vmi_pulse_free(&sum);
}

void watch_on_pulse(const struct daemon *daemon, struct vmi_reader pulse)
{
    for (uint32_t part = 0; latest_pulses && part < first_job()->part_count; part++) {
        if (first_job()->parts[part].daemon != daemon)
            continue;
        latest_pulses[part].size = 0;
        vmi_write_raw(&latest_pulses[part], pulse.bytes, pulse.size);
        if (answers_due > 0 && --answers_due == 0)
            publish();
    }
}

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
    if (answers_due > 0)
        publish(); /* a host that does not answer must not hide the others */
    answers_due = first_job()->part_count;
    daemons_send(VMI_CONTROL_TAKE_PULSE, 0);
    seconds++;
    vmi_after(launcher->base, MILLISECONDS_FOR_ANSWERS, show);
}

static void start_ticking(void)
{
    if (!is_ticking)
        vmi_every(launcher->base, 1, on_second);
    is_ticking = true;
}

void watch_start(void)
{
    const struct vmi_roster *roster = grid_roster();
    const char *own_name = launcher->arguments.grid.site ? launcher->arguments.grid.site
                                                         : first_job()->parts->daemon->host;
    own_site = grid_site();
    site_count = roster ? roster->site_count : 1;
    latest_pulses = vmi_allocate_zeroed(first_job()->part_count, sizeof *latest_pulses);
    if (launcher->arguments.output.watches) {
        monitor = vmi_monitor_create(roster ? roster->site_names : &own_name, site_count,
                                     vmi_clock_now());
        struct vmi_writer request = {0};
        vmi_write_u32(&request, VMI_CONTROL_TAKE_PULSE);
        grid_tell(&request);
    }
    if (monitor || is_wanted_elsewhere)
        start_ticking();
}

void watch_on_asked(void)
{
    is_wanted_elsewhere = true;
    if (latest_pulses)
        start_ticking();
}

void watch_on_told(struct vmi_reader message)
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
