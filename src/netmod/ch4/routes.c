#include "netmod/ch4/routes.h"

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

static bool is_on_this_host(MPIR_Comm *comm, int rank)
{
    int job = 0, job_rank = 0;
    MPIDIU_comm_rank_to_pid(comm, rank, &job_rank, &job);
    return job == 0 &&
           vmi_roster_link_class(&vmi_ch4.job->roster, (uint32_t) job_rank) == VMI_LINK_HOST;
}

void vmi_ch4_route_learn(enum vmi_ch4_direction direction, MPI_Comm handle, int rank)
{
    if (!vmi_ch4_is_single_threaded() || vmi_ch4_route_find(direction, handle, rank))
        return;
    MPIR_Comm *comm = find_communicator(handle);
    bool is_any = direction == VMI_CH4_IN && rank == MPI_ANY_SOURCE;
    if (!comm || (!is_any && (rank < 0 || rank >= comm->remote_size)))
        return;
    struct vmi_ch4_route route = {vmi_ch4_route_key(handle, rank), comm, NULL, comm->recvcontext_id,
                                  is_any ? VMI_ANY : rank};
    if (direction == VMI_CH4_OUT) {
        route.peer = vmi_ch4_peer(comm, rank);
        route.context = comm->context_id;
        route.source = comm->rank;
    } else if (!is_any && is_on_this_host(comm, rank)) {
        route.peer = vmi_ch4_peer(comm, rank);
    }
    *vmi_ch4_route_place(direction, handle, rank) = route;
    remembers_any = true;
}

void vmi_ch4_routes_forget(void)
{
    if (remembers_any)
        memset(vmi_ch4_routes, 0, sizeof vmi_ch4_routes);
    remembers_any = false;
}
