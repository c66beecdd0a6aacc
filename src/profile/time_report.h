/* The parts of the HTML report that say where the time went. */
#ifndef VMI_PROFILE_TIME_REPORT_H
#define VMI_PROFILE_TIME_REPORT_H

#include "profile/advice.h"

void vmi_report_print_verdict(FILE *output, const struct vmi_review *review);
/* By rank, by call and by link. */
void vmi_report_print_times(FILE *output, const struct vmi_review *review);

#endif
