/* A judged sweep, for people and for other programs. */
#ifndef VMI_TUNE_RESULTS_H
#define VMI_TUNE_RESULTS_H

#include "tune/sweep.h"

#include <stdio.h>

void vmi_results_table(FILE *output, const struct vmi_sweep *sweep);
void vmi_results_csv(FILE *output, const struct vmi_sweep *sweep);
void vmi_results_svg(FILE *output, const struct vmi_sweep *sweep);
/* A specfile that gives config's devices and tunables, but for those that only report. */
void vmi_results_specfile(FILE *output, const struct vmi_config *config);

#endif
