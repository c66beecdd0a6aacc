/* The tunables of a rank, from flags, the environment and the specfile, in that order of strength.
 * mpirun turns its flags into the environment, so ranks and mpirun load them the same way. */
#ifndef VMI_UTIL_CONFIG_CONFIG_H
#define VMI_UTIL_CONFIG_CONFIG_H

#include "util/config/devices.h"
#include "util/status.h"
#include "util/words.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How far apart two ranks are. */
enum vmi_link_class { VMI_LINK_HOST, VMI_LINK_SITE, VMI_LINK_WAN, VMI_LINK_CLASSES };

enum vmi_tls_scope { VMI_TLS_WAN, VMI_TLS_ALL, VMI_TLS_OFF };
enum vmi_grid_route { VMI_ROUTE_AUTO, VMI_ROUTE_DIRECT, VMI_ROUTE_GATEWAY };

enum { VMI_LARGEST_EAGERLEN = 64 << 20, VMI_USUAL_EAGERLEN = 16 << 10 };
/* A size that is left to each device. */
#define VMI_AUTO_SIZE UINT64_MAX
enum { VMI_RAIL_LIMIT = 4, VMI_CONFIG_TEXT = 256 };

/* Empty text and -1 mean "find out". */
struct vmi_rail_config {
    char adapter[64];
    int port, gid, mtu;
};

struct vmi_device_config {
    enum vmi_device_kind kind;
    char interface[VMI_CONFIG_TEXT];  /* tcp: name or CIDR; -iface replaces it */
    char transports[VMI_CONFIG_TEXT]; /* ucx: as in UCX_TLS; ofi: its providers */
    struct vmi_rail_config rails[VMI_RAIL_LIMIT];
    unsigned rail_count;
    bool has_traffic_class; /* else the device finds one */
    uint8_t traffic_class, service_level;
};

/* The tunables that may differ between link classes. A flag sets all three classes, except that
 * eagerlen across sites is the larger of -eagerlen and -wan-eagerlen. */
struct vmi_link_config {
    /* In order of preference; a link takes the first that works for both of its ranks. */
    struct vmi_device_config devices[VMI_DEVICE_KINDS];
    unsigned device_count;
    uint64_t eagerlen; /* may be VMI_AUTO_SIZE */
    uint64_t eagerisendcopy;
    bool disable_short_rdma;
    uint64_t short_rdma_credits;
    uint64_t rdmachunk;
    uint64_t rdmapipeline;
};

/* What a setting comes to, at least, on every device. Only eagerlen can be left to them. */
static inline uint64_t vmi_size_at_least(uint64_t setting)
{
    return setting == VMI_AUTO_SIZE ? VMI_USUAL_EAGERLEN : setting;
}

struct vmi_config {
    char specfile[VMI_CONFIG_TEXT]; /* as the user named it */
    struct vmi_link_config links[VMI_LINK_CLASSES];
    char specfile_note[VMI_CONFIG_TEXT]; /* for -v; often empty */
    uint64_t wan_eagerlen; /* as given; links[VMI_LINK_WAN].eagerlen is what applies */
    uint64_t eagerunexcount;
    uint64_t unexpected_limit;
    uint64_t mmapthreshold;
    uint64_t registration_cache;
    bool disable_single_copy;
    char iface[VMI_CONFIG_TEXT];
    uint16_t port_low, port_high; /* 0 and 0: any */
    enum vmi_tls_scope tls;
    enum vmi_grid_route grid_route;
    uint64_t wan_trunks;   /* 0: auto */
    uint64_t wan_streams;  /* 0: auto */
    uint64_t wan_rate;     /* Mbit/s; 0: no cap */
    uint64_t link_timeout; /* seconds */
    bool wan_compress;
    bool progress_thread;
    bool flat_collectives;
    bool reorder;
    bool disable_profiling;
    bool stats;
    int verbosity;
};

/* From the VMI_* environment and the specfile that it names or carries. */
vmi_status vmi_config_load(struct vmi_config *config, struct vmi_error *error);
/* As a process with that environment would. */
vmi_status vmi_config_load_from(const struct vmi_words *environment, struct vmi_config *config,
                                struct vmi_error *error);

/* For mpirun, once its flags are in the environment (see util/config/tunables.h): loads as above,
 * but always from the file, whose bytes it adds to the environment for hosts that lack it. Ranks
 * need every VMI_* variable. */
vmi_status vmi_config_load_and_carry(struct vmi_config *config, struct vmi_error *error);
/* The same, but a specfile that was carried here stands for the file of its name. */
vmi_status vmi_config_load_and_pass_on(struct vmi_config *config, struct vmi_error *error);

/* Every tunable as "name=value", with spaces between. Release with free. */
char *vmi_config_describe(const struct vmi_config *config);
/* Prints the devices, the note and the tunables, at the level of -v. */
void vmi_config_log(const struct vmi_config *config);

static inline const char *vmi_link_class_name(enum vmi_link_class link_class)
{
    static const char *const names[VMI_LINK_CLASSES] = {"host", "site", "wan"};
    return names[link_class];
}

#endif
