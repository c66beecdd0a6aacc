/* Whether two ports of this host are on one fabric. Their addresses do not tell: separate
 * InfiniBand fabrics often share the default prefix, and one RoCE fabric may have many subnets. */
#ifndef VMI_NETMOD_DEVICE_VERBS_FABRIC_H
#define VMI_NETMOD_DEVICE_VERBS_FABRIC_H

#include "netmod/device/verbs/path.h"

/* Writes no bytes from one to the other. A refusal may take a second. */
vmi_status vmi_verbs_check_one_fabric(const struct vmi_verbs_port *one,
                                      const struct vmi_verbs_port *other, struct vmi_error *error);

#endif
