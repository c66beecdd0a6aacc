/* The devices, a row for each. Profiles store a device's place here, so new ones go last.
 *
 * A row has the name in two cases, the form and the traits. A MODULE is loaded from NAME.so, and
 * one that is BUILT_IN defines vmi_NAME_driver. Either has its folder under netmod/device. */
#ifndef VMI_UTIL_CONFIG_DEVICES_H
#define VMI_UTIL_CONFIG_DEVICES_H

#include <stdbool.h>

enum vmi_device_traits {
    /* It reaches only this host, with no connection. Its send and poll need no guard. */
    VMI_DEVICE_IS_LOCAL = 1 << 0,
    /* It sends on the connection manager's own connections, so it alone runs between sites. */
    VMI_DEVICE_USES_SOCKETS = 1 << 1,
    VMI_DEVICE_HAS_RAILS = 1 << 2,
    VMI_DEVICE_IS_BONDED = 1 << 3, /* each rail is a device of its own */
    VMI_DEVICE_HAS_TRANSPORTS = 1 << 4,
    /* Those are its transports, and its rails have an adapter and nothing more. */
    VMI_DEVICE_HAS_PROVIDERS = 1 << 5,
};

#define VMI_DEVICES(X)                                                                             \
    X(SHM, shm, BUILT_IN, VMI_DEVICE_IS_LOCAL)                                                     \
    X(TCP, tcp, BUILT_IN, VMI_DEVICE_USES_SOCKETS)                                                 \
    X(VERBS, verbs, MODULE, VMI_DEVICE_HAS_RAILS | VMI_DEVICE_IS_BONDED)                           \
    X(UCX, ucx, MODULE, VMI_DEVICE_HAS_RAILS | VMI_DEVICE_HAS_TRANSPORTS)                          \
    X(OFI, ofi, MODULE, VMI_DEVICE_HAS_RAILS | VMI_DEVICE_IS_BONDED | VMI_DEVICE_HAS_PROVIDERS)

#define VMI_DEVICE_KIND(NAME, name, form, traits) VMI_DEVICE_##NAME,
enum vmi_device_kind { VMI_DEVICES(VMI_DEVICE_KIND) VMI_DEVICE_KINDS };

static inline const char *vmi_device_kind_name(enum vmi_device_kind kind)
{
#define VMI_DEVICE_NAME(NAME, name, form, traits) #name,
    static const char *const names[] = {VMI_DEVICES(VMI_DEVICE_NAME)};
    return names[kind];
}

static inline bool vmi_device_has(enum vmi_device_kind kind, enum vmi_device_traits trait)
{
#define VMI_DEVICE_TRAITS(NAME, name, form, traits) traits,
    static const unsigned traits_of[] = {VMI_DEVICES(VMI_DEVICE_TRAITS)};
    return kind < VMI_DEVICE_KINDS && traits_of[kind] & trait;
}

/* The first that has it. */
static inline enum vmi_device_kind vmi_device_with(enum vmi_device_traits trait)
{
    enum vmi_device_kind kind = 0;
    while (kind + 1 < VMI_DEVICE_KINDS && !vmi_device_has(kind, trait))
        kind++;
    return kind;
}

#endif
