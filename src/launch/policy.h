/* What -map-by, -bind-to and -rank-by ask for. mpirun applies the part that chooses hosts, and each
 * daemon the part that chooses processors. All zeros is the default. */
#ifndef VMI_LAUNCH_POLICY_H
#define VMI_LAUNCH_POLICY_H

#include "util/status.h"
#include "util/words.h"

/* Kinds of objects in a host, from the largest down. */
enum vmi_level {
    VMI_LEVEL_HOST,
    VMI_LEVEL_PACKAGE,
    VMI_LEVEL_NUMA,
    VMI_LEVEL_L3,
    VMI_LEVEL_L2,
    VMI_LEVEL_L1,
    VMI_LEVEL_CORE,
    VMI_LEVEL_THREAD,
    VMI_LEVELS,
};

/* The objects of a level, taken `width` at a time. A width of 0 is 1. */
struct vmi_objects {
    enum vmi_level level;
    uint32_t width;
};

enum vmi_spread {
    VMI_SPREAD_FILL,    /* a host's slots, then the next host's */
    VMI_SPREAD_HOSTS,   /* one rank to each host in turn */
    VMI_SPREAD_OBJECTS, /* one to each object of each host in turn */
    VMI_SPREAD_ENTRIES, /* one to each entry of the list of hosts */
};

enum vmi_binding {
    VMI_BIND_AUTO, /* to what the rank is mapped to, or else to a share of the cores */
    VMI_BIND_NONE,
    VMI_BIND_OBJECT,
    VMI_BIND_PROCESSORS, /* lists has the system's numbers, which a host's ranks take in turn */
    VMI_BIND_SLOTS,      /* lists has a rank file's slots, for each rank of one host */
};

enum vmi_order {
    VMI_ORDER_MAPPED,
    VMI_ORDER_SLOT,
    VMI_ORDER_HOST,
    VMI_ORDER_FILL,
    VMI_ORDER_SPAN,
    VMI_ORDER_OBJECT,
};

struct vmi_policy {
    struct vmi_objects map;
    uint32_t ranks_per_object, cpus_per_rank; /* ppr:N and PE=N, or 0 */
    bool threads_are_cpus, oversubscribes;

    enum vmi_binding binding;
    struct vmi_objects bind;
    struct vmi_words lists;
    bool overloads, binding_is_optional, reports;

    enum vmi_order order;
    enum vmi_level order_level;

    /* Daemons are not told these. */
    enum vmi_spread spread;
    bool keeps_to_slots, avoids_own_host;
    char *rank_file;
};

/* "package", "core", ... */
const char *vmi_level_name(enum vmi_level level);

/* Each takes its option's value, in any letter case. The caller adds the option to the error. */
vmi_status vmi_policy_parse_map(struct vmi_policy *policy, const char *text,
                                struct vmi_error *error);
vmi_status vmi_policy_parse_binding(struct vmi_policy *policy, const char *text,
                                    struct vmi_error *error);
vmi_status vmi_policy_parse_order(struct vmi_policy *policy, const char *text,
                                  struct vmi_error *error);

/* What a CPU is, for PE=N and the default number of ranks: a core or a hardware thread. */
enum vmi_level vmi_policy_cpu_level(const struct vmi_policy *policy);
/* Whether hosts can be chosen only once their processors are known. */
bool vmi_policy_needs_survey(const struct vmi_policy *policy);

void vmi_policy_write(struct vmi_writer *writer, const struct vmi_policy *policy);
/* Release its lists. */
struct vmi_policy vmi_policy_read(struct vmi_reader *reader);

#endif
