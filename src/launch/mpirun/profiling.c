/* Feeds the first job's reports to the recorder, which prints -stats and stores the profile. */
#include "launch/mpirun/launcher.h"

#include "profile/recorder.h"

#include <stdlib.h>

static struct vmi_recorder *recorder;
static uint32_t site_count;

static void give_to_front(const void *bytes, size_t size)
{
    struct vmi_writer body = {0};
    vmi_write_raw(&body, bytes, size);
    console_send(VMI_CONSOLE_PROFILE, &body);
}

void profiling_start(const struct vmi_roster *roster, uint32_t site)
{
    const struct arguments *arguments = &launcher->arguments;
    recorder = vmi_recorder_create(&(struct vmi_recorder_setup){
        .roster = roster,
        .site = site,
        .config = &arguments->config,
        .command = arguments->programs->command.items,
        .server = arguments->profile_server,
        .secret_file = arguments->grid.secret_file,
        .deliver = console_job() ? give_to_front : NULL,
        .prints_verdict = arguments->output.watches,
    });
    site_count = roster->site_count;
}

void profiling_add_report(struct vmi_reader report)
{
    vmi_recorder_add_report(recorder, report.bytes, report.size);
}

void profiling_add_last_pulse(struct vmi_reader *encoded)
{
    struct vmi_pulse pulse = {0};
    vmi_pulse_add(encoded, site_count, &pulse);
    if (recorder)
        vmi_recorder_add_trunks(recorder, &pulse.trunks);
    vmi_pulse_free(&pulse);
}

void profiling_cut_short(void)
{
    if (recorder)
        vmi_recorder_cut_short(recorder);
}

void profiling_write_share(struct vmi_writer *share)
{
    if (recorder)
        vmi_recorder_write_share(recorder, share);
}

void profiling_add_share(struct vmi_reader share)
{
    if (recorder)
        vmi_recorder_add_share(recorder, share.bytes, share.size);
}

void profiling_mark_partial(void)
{
    if (recorder)
        vmi_recorder_mark_partial(recorder);
}

void profiling_print(const struct vmi_recorder *of)
{
    char *text = vmi_recorder_describe(of);
    if (*text) {
        output_flush();
        output_text(VMI_STDERR, text);
    }
    free(text);
}

void profiling_report(void)
{
    if (!recorder)
        return;
    vmi_recorder_note_end(recorder, outcome_code());
    profiling_print(recorder);
}

void profiling_finish(void)
{
    if (recorder)
        vmi_recorder_finish(recorder, outcome_code());
}
