/* Once a second, sums the daemons' pulses for whoever watches: this mpirun, its front, or that of
 * another site, once it has asked. A site's pulse is its number, its clock and the sum. */
#include "launch/mpirun/launcher.h"

#include "util/job/pulse.h"
#include "util/memory.h"

static uint32_t own_site, site_count;
static bool is_ticking, is_wanted_elsewhere;
static struct vmi_writer *latest_pulses; /* of each part of the first job */
static uint32_t answers_due;

static void publish(void)
{
    struct vmi_pulse sum = {0};
    for (uint32_t part = 0; part < first_job()->part_count; part++) {
        struct vmi_reader pulse =
            vmi_reader_of(latest_pulses[part].bytes, latest_pulses[part].size);
        vmi_pulse_add(&pulse, site_count, &sum);
    }
    struct vmi_writer body = {0};
    vmi_write_u32(&body, own_site);
    vmi_write_u64(&body, vmi_clock_now());
    vmi_pulse_write(&body, &sum);
    vmi_pulse_free(&sum);
    if (is_wanted_elsewhere) {
        struct vmi_writer message = {0};
        vmi_write_u32(&message, VMI_CONTROL_PULSE);
        vmi_write_raw(&message, body.bytes, body.size);
        grid_tell(&message);
    }
    watch_add_pulse(vmi_reader_of(body.bytes, body.size));
    console_send(VMI_CONSOLE_PULSE, &body);
}

void pulses_on_answer(const struct daemon *daemon, struct vmi_reader pulse)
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

static void on_second(VMI_UNUSED int descriptor, VMI_UNUSED short events, VMI_UNUSED void *context)
{
    if (answers_due > 0)
        publish(); /* a host that does not answer must not hide the others */
    answers_due = first_job()->part_count;
    daemons_send(VMI_CONTROL_TAKE_PULSE, 0);
}

static void start_ticking(void)
{
    if (!is_ticking)
        vmi_every(launcher->base, 1, on_second);
    is_ticking = true;
}

void pulses_start(void)
{
    const struct arguments *arguments = &launcher->arguments;
    const struct vmi_roster *roster = grid_roster();
    const char *own_name =
        arguments->grid.site ? arguments->grid.site : first_job()->parts->daemon->host;
    own_site = grid_site();
    site_count = roster ? roster->site_count : 1;
    latest_pulses = vmi_allocate_zeroed(first_job()->part_count, sizeof *latest_pulses);
    if (arguments->output.watches || is_wanted_elsewhere)
        start_ticking();
    if (!arguments->output.watches || console_job())
        return;
    watch_start(roster ? roster->site_names : &own_name, site_count);
    struct vmi_writer request = {0};
    vmi_write_u32(&request, VMI_CONTROL_TAKE_PULSE);
    grid_tell(&request);
}

void pulses_on_asked(void)
{
    is_wanted_elsewhere = true;
    if (latest_pulses)
        start_ticking();
}
