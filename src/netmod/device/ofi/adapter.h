/* Which of one provider's adapters or interfaces a rank takes, where the specfile names none. */
#ifndef VMI_NETMOD_DEVICE_OFI_ADAPTER_H
#define VMI_NETMOD_DEVICE_OFI_ADAPTER_H

#include "netmod/base/context.h"

#include <rdma/fabric.h>

enum { VMI_OFI_CHOICE_LIMIT = 256 };

/* At least one, in libfabric's order. */
struct vmi_ofi_choices {
    const struct fi_info *items[VMI_OFI_CHOICE_LIMIT];
    unsigned count;
};

/* As our own TCP does: loopback for a job on one host, and otherwise by -iface. */
vmi_status vmi_ofi_choose_interface(const struct vmi_ofi_choices *choices,
                                    const struct vmi_context *context,
                                    const struct fi_info **chosen, struct vmi_error *error);
/* The ranks of a host, and their rails, take turns at the adapters of their NUMA node. */
const struct fi_info *vmi_ofi_choose_adapter(const struct vmi_ofi_choices *choices,
                                             const struct vmi_roster *roster, unsigned rail);

#endif
