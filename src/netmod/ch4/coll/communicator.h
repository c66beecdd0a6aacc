/* What the collectives keep for a communicator. Nothing is made before its first collective. */
#ifndef VMI_NETMOD_CH4_COLL_COMMUNICATOR_H
#define VMI_NETMOD_CH4_COLL_COMMUNICATOR_H

#include "netmod/ch4/glue.h"

#include "coll/plan/layout.h"

enum vmi_ch4_form { VMI_CH4_BLOCKING, VMI_CH4_NONBLOCKING, VMI_CH4_PERSISTENT, VMI_CH4_FORMS };

struct vmi_ch4_collectives {
    /* NULL where MPICH's own algorithms serve: between two groups or jobs, and with -coll flat. */
    const struct vmi_layout *layout;
    /* Set instead for an intercommunicator that spans sites, whose Allreduce is ours. */
    const struct vmi_layout *own_group, *other_group;
    /* Calls are numbered to keep their messages apart. As in MPICH, ranks need not agree on the
     * order of calls of different forms. Persistent ones are numbered as they are made. */
    uint32_t call_counts[VMI_CH4_FORMS];
    /* Of the ranks on this host. It serves whole calls if that is all of them, else stages. */
    struct vmi_shm_coll *area;
    uint32_t ranks_here;
    /* The use that the communicator must still see to be worth a shared area; 0 if it is not to
     * ask. */
    uint32_t use_before_area;
    /* Of the window that has this communicator for its own, if that spans sites. */
    struct vmi_ch4_far *far;
};

/* Of the ranks that the communicator sends to. NULL if it holds a process of another job; otherwise
 * release with free. */
struct vmi_place *vmi_ch4_places_of(MPIR_Comm *comm);

struct vmi_ch4_collectives *vmi_ch4_collectives_create(MPIR_Comm *comm);

static inline struct vmi_ch4_collectives *vmi_ch4_collectives_of(MPIR_Comm *comm)
{
    struct vmi_ch4_collectives *collectives = comm->dev.ch4.netmod.vmi.collectives;
    return VMI_LIKELY(collectives) ? collectives : vmi_ch4_collectives_create(comm);
}

#endif
