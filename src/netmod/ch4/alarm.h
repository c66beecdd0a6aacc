/* A rank of this job that is out of reach ends the job, even while this one computes. */
#ifndef VMI_NETMOD_CH4_ALARM_H
#define VMI_NETMOD_CH4_ALARM_H

#include "netmod/ch4/glue.h"

vmi_link_alarm vmi_ch4_alarm;
/* This rank has come to the job's last barrier, past which the others leave. */
void vmi_ch4_alarm_expect_end(void);
/* After the links have gone. */
void vmi_ch4_alarm_stop(void);

#endif
