/* A device that needs a library of its own is a module, so that jobs which do not use it neither
 * load that library nor need it installed. */
#ifndef VMI_NETMOD_DEVICE_MODULE_H
#define VMI_NETMOD_DEVICE_MODULE_H

#include "netmod/device/device.h"
#include "util/log.h"
#include "vmi_build.h"

/* Room for the default eagerlen, and for what the layers above put beside it. */
enum { VMI_MODULE_BODY_LIMIT = 16 * 1024 + 64 };

vmi_device_opener vmi_verbs_open, vmi_ucx_open, vmi_ofi_open;

/* libfabric's providers for the adapters that no other device drives well, the best first. */
#define VMI_OFI_FABRICS "cxi,efa,opx,psm2"

/* What a device found is the same for all ranks of a host, so at -v only the first tells it. */
static inline enum vmi_log_level vmi_module_news_level(const struct vmi_roster *roster)
{
    return vmi_roster_is_first_in(roster, VMI_LINK_HOST) ? VMI_LOG_STARTUP : VMI_LOG_DEBUG;
}

/* What the file exports, as vmi_module. */
struct vmi_module {
    char version[32]; /* the package's; nothing else is read unless it matches */
    /* A module has its own copy of util/log.h, which these two set up. */
    void (*log_start)(const char *name, int verbosity);
    void (*log_on_fatal)(void (*handler)(const char *message));
    vmi_device_opener *open;
};

#define VMI_MODULE(opener)                                                                         \
    __attribute__((visibility("default"))) const struct vmi_module vmi_module = {                  \
        PACKAGE_VERSION, vmi_log_start, vmi_log_on_fatal, opener}

#endif
