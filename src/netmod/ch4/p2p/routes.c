#include "netmod/ch4/p2p/routes.h"

#include "netmod/ch4/architectures.h"
#include "netmod/ch4/ungranted.h"

struct vmi_ch4_route vmi_ch4_routes[2][VMI_CH4_ROUTES];
static bool remembers_any;

/* NULL unless the handle is that of a live communicator. */
static MPIR_Comm *find_communicator(MPI_Comm handle)
{
    if (HANDLE_GET_MPI_KIND(handle) != MPIR_COMM ||
        (HANDLE_IS_BUILTIN(handle) && handle != MPI_COMM_WORLD))
        return NULL;
    MPIR_Comm *comm;
    MPIR_Comm_get_ptr(handle, comm);
    return comm && MPIR_Object_get_ref(comm) > 0 ? comm : NULL;
}

void vmi_ch4_route_learn(enum vmi_ch4_direction direction, MPI_Comm handle, int rank)
{
    if (!vmi_ch4_is_single_threaded() || vmi_ch4_has_unlike_peers ||
        vmi_ch4_has_ungranted_locks() || vmi_ch4_route_find(direction, handle, rank))
        return;
    MPIR_Comm *comm = find_communicator(handle);
    bool is_any = direction == VMI_CH4_IN && rank == MPI_ANY_SOURCE;
    if (!comm || (!is_any && (rank < 0 || rank >= comm->remote_size)))
        return;
    const struct vmi_match match = vmi_ch4_match(comm, comm->recvcontext_id, rank, 0);
    struct vmi_ch4_route route = {
        vmi_ch4_route_key(handle, rank), comm, NULL, match.bits, match.source, match.data};
    struct vmi_peer *peer = is_any ? NULL : vmi_ch4_peer(comm, rank);
    if (vmi_ch4.has_lost_guests && (is_any || peer->is_guest))
        return;
    if (direction == VMI_CH4_OUT) {
        route.bits = vmi_ch4_bits(comm->context_id, 0);
        route.rank = (uint32_t) comm->rank;
    }
    if (direction == VMI_CH4_OUT || (peer && peer->distance == VMI_LINK_HOST && !peer->is_guest))
        route.vc = vmi_engine_vc(vmi_ch4.engine, peer);
    *vmi_ch4_route_place(direction, handle, rank) = route;
    remembers_any = true;
}

void vmi_ch4_routes_forget(void)
{
    if (remembers_any)
        memset(vmi_ch4_routes, 0, sizeof vmi_ch4_routes);
    remembers_any = false;
}
