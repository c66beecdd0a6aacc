/* Which port a rail takes, and which partition a pair of ports uses. Pure decisions. */
#ifndef VMI_NETMOD_DEVICE_VERBS_SELECTION_H
#define VMI_NETMOD_DEVICE_VERBS_SELECTION_H

#include "util/config/config.h"

#include <infiniband/verbs.h>

enum { VMI_VERBS_CANDIDATE_LIMIT = 64 };

/* An active port that the device could use. */
struct vmi_verbs_candidate {
    struct ibv_device *adapter;
    char pci_address[32]; /* empty if it has none */
    uint8_t port;
    unsigned gigabits;
    bool is_infiniband;
    bool is_near; /* to a processor that this rank may run on */
};

struct vmi_verbs_candidates {
    struct vmi_verbs_candidate all[VMI_VERBS_CANDIDATE_LIMIT];
    unsigned count;
};

/* Keeps them best first, in an order that like hosts share. */
void vmi_verbs_candidates_add(struct vmi_verbs_candidates *candidates,
                              struct vmi_verbs_candidate candidate);
bool vmi_verbs_candidate_fits(const struct vmi_verbs_candidate *candidate,
                              const struct vmi_rail_config *wanted);

enum { VMI_VERBS_WHOLE_HOST = -1 };

/* The best port that fits a rail and that no other rail takes, or NULL. Among equals it is the
 * first for VMI_VERBS_WHOLE_HOST. For a rank, by its number on the host, it is a near one. */
const struct vmi_verbs_candidate *vmi_verbs_deal(const struct vmi_verbs_candidates *candidates,
                                                 const struct vmi_rail_config *rails,
                                                 unsigned rail_count, unsigned rail,
                                                 int local_rank);

enum { VMI_VERBS_PARTITION_LIMIT = 32, VMI_VERBS_FULL_MEMBER = 0x8000 };

/* A port's P_Keys, those of full membership first. */
struct vmi_verbs_partitions {
    uint16_t keys[VMI_VERBS_PARTITION_LIMIT];
    uint8_t count;
};

/* The place in ours of a key that reaches theirs, or -1. If one end leads and the other does not,
 * both choose the same partition. */
int vmi_verbs_common_partition(const struct vmi_verbs_partitions *ours,
                               const struct vmi_verbs_partitions *theirs, bool we_lead);

#endif
