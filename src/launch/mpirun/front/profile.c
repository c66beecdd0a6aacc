/* What the sites measure: their pulses for -watch, and at the end their profiles. Those differ only
 * if the sites have lost each other. */
#include "launch/mpirun/front/front.h"

#include "profile/recorder.h"

static struct vmi_recorder *recorder;

void profile_on_site_started(void)
{
    const char *names[VMI_GRID_SITE_LIMIT];
    for_each_site (site)
        names[site - first_site()] = site->plan->name;
    watch_start(names, launcher->arguments.plan->site_count);
}

void profile_add(struct vmi_reader delivery)
{
    if (!recorder)
        recorder = vmi_recorder_create_for_deliveries(launcher->arguments.profile_server,
                                                      launcher->arguments.grid.secret_file);
    vmi_recorder_add_delivery(recorder, delivery.bytes, delivery.size);
}

void profile_print(void)
{
    if (recorder)
        profiling_print(recorder);
}

void profile_store(void)
{
    if (recorder)
        vmi_recorder_store(recorder);
}
