/* Which of libfabric's providers and domains a rank uses, and what we know of each provider. */
#ifndef VMI_NETMOD_DEVICE_OFI_PROVIDER_H
#define VMI_NETMOD_DEVICE_OFI_PROVIDER_H

#include "netmod/device/module.h"

#include <rdma/fabric.h>

/* What lies under a provider, which decides how bytes are best moved. */
enum vmi_ofi_medium {
    VMI_OFI_FABRIC, /* and any provider that we do not know */
    VMI_OFI_SOCKETS,
    VMI_OFI_MEMORY,
};

struct vmi_ofi_provider {
    struct fi_info *info;
    struct fid_fabric *fabric;
    enum vmi_ofi_medium medium;
    int mr_mode; /* the info's, in the bits that are in use today */
};

/* For setup->device->rails[rail], if there is one. */
vmi_status vmi_ofi_provider_open(const struct vmi_device_setup *setup, unsigned rail,
                                 struct vmi_ofi_provider *provider, struct vmi_error *error);
/* Also for one that is all zeros. */
void vmi_ofi_provider_close(struct vmi_ofi_provider *provider);

#endif
