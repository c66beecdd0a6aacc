/* Remembers, by a communicator's handle and a rank, that the two are valid and where they lead. It
 * remembers nothing while several threads may call MPI or a lock is awaited, and nothing that may
 * lead to a lost guest. */
#ifndef VMI_NETMOD_CH4_P2P_ROUTES_H
#define VMI_NETMOD_CH4_P2P_ROUTES_H

#include "netmod/ch4/glue.h"

enum vmi_ch4_direction { VMI_CH4_OUT, VMI_CH4_IN };
enum { VMI_CH4_ROUTES = 256 };

struct vmi_ch4_route {
    uint64_t key;
    MPIR_Comm *comm;       /* NULL in an empty place */
    struct vmi_vc *vc;     /* on the way in, only of a rank on this host */
    uint64_t bits;         /* with a tag of 0 */
    uint32_t source, rank; /* the id of the peer that sends, and its rank */
};

extern struct vmi_ch4_route vmi_ch4_routes[2][VMI_CH4_ROUTES] __attribute__((visibility("hidden")));

static inline bool vmi_ch4_is_single_threaded(void)
{
    return vmi_ch4.engine && !MPIR_ThreadInfo.isThreaded;
}

static inline uint64_t vmi_ch4_route_key(MPI_Comm handle, int rank)
{
    return (uint64_t) (uint32_t) handle << 32 | (uint32_t) rank;
}

static inline struct vmi_ch4_route *vmi_ch4_route_place(enum vmi_ch4_direction direction,
                                                        MPI_Comm handle, int rank)
{
    return &vmi_ch4_routes[direction][((unsigned) handle * 9 + (unsigned) rank) % VMI_CH4_ROUTES];
}

/* NULL unless it is remembered. */
static inline const struct vmi_ch4_route *vmi_ch4_route_find(enum vmi_ch4_direction direction,
                                                             MPI_Comm handle, int rank)
{
    const struct vmi_ch4_route *route = vmi_ch4_route_place(direction, handle, rank);
    return route->key == vmi_ch4_route_key(handle, rank) && route->comm ? route : NULL;
}

/* Takes any arguments, and passes over invalid ones. */
void vmi_ch4_route_learn(enum vmi_ch4_direction direction, MPI_Comm handle, int rank);
/* When a communicator is made or ends, or a lock is asked for. */
void vmi_ch4_routes_forget(void);

#endif
