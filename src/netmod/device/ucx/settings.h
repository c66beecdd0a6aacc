/* What UCX is told of the specfile and the tunables. A transport's settings have names in
 * ucp_config_modify that change between versions, so they stand in the environment while it
 * starts. */
#ifndef VMI_NETMOD_DEVICE_UCX_SETTINGS_H
#define VMI_NETMOD_DEVICE_UCX_SETTINGS_H

#include "netmod/device/module.h"

/* A message over sockets costs a system call, which is worth copying this much together. */
enum { VMI_UCX_BATCH_LIMIT = 4 * VMI_MODULE_BODY_LIMIT + 256 };

/* The caller restores the variables, unless this fails. */
vmi_status vmi_ucx_settings_apply(const struct vmi_device_setup *setup, struct vmi_error *error);

#endif
