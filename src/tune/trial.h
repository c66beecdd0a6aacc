/* One timed run of mpirun. */
#ifndef VMI_TUNE_TRIAL_H
#define VMI_TUNE_TRIAL_H

#include "tune/sweep.h"

struct vmi_trial {
    double elapsed;
    double seconds;           /* what the program printed as vmitune-seconds, or else elapsed */
    struct vmi_error answer;  /* of the benchmark, to vmi_sweep_ask_for_repeats */
    struct vmi_error failure; /* after a failure: how mpirun ended, and its first message */
};

/* From now on SIGINT, SIGTERM and SIGHUP end the trial under way, and not this process. */
void vmi_trial_catch_signals(void);
/* The signal that came, or 0. */
int vmi_trial_interruption(void);

/* command is mpirun and its arguments. The program's output is dropped. */
bool vmi_trial_run(char *const *command, const struct vmi_sweep *sweep, size_t setting,
                   struct vmi_trial *trial);

#endif
