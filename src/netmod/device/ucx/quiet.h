/* Keeps off the application's standard output those of UCX's complaints that are no fault. */
#ifndef VMI_NETMOD_DEVICE_UCX_QUIET_H
#define VMI_NETMOD_DEVICE_UCX_QUIET_H

#include <stdbool.h>

void vmi_ucx_quiet_start(void);

/* Around a call whose failure this thread expects and handles. */
void vmi_ucx_expect_failure(bool expected);

#endif
