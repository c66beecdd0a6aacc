#include "abi/arrays.h"

struct degrees {
    int in, out;
};

int vmi_abi_count_peers(vmi_abi_handle comm)
{
    MPI_Comm native = vmi_abi_comm_in(comm);
    int is_inter, size = 0;
    if (native == MPI_COMM_NULL || MPI_Comm_test_inter(native, &is_inter) != MPI_SUCCESS)
        return 0;
    if (is_inter)
        MPI_Comm_remote_size(native, &size);
    else
        MPI_Comm_size(native, &size);
    return size;
}

int vmi_abi_count_sent_blocks(const void *send_buffer, vmi_abi_handle comm)
{
    return (uintptr_t) send_buffer == VMI_ABI_MPI_IN_PLACE ? 0 : vmi_abi_count_peers(comm);
}

static struct degrees find_degrees(MPI_Comm comm)
{
    struct degrees degrees = {0};
    int topology, dimensions, rank, is_weighted;
    if (comm == MPI_COMM_NULL || MPI_Topo_test(comm, &topology) != MPI_SUCCESS)
        return degrees;
    if (topology == MPI_CART) {
        MPI_Cartdim_get(comm, &dimensions);
        degrees.in = degrees.out = 2 * dimensions;
    } else if (topology == MPI_GRAPH) {
        MPI_Comm_rank(comm, &rank);
        MPI_Graph_neighbors_count(comm, rank, &degrees.in);
        degrees.out = degrees.in;
    } else if (topology == MPI_DIST_GRAPH) {
        MPI_Dist_graph_neighbors_count(comm, &degrees.in, &degrees.out, &is_weighted);
    }
    return degrees;
}

int vmi_abi_count_sources(vmi_abi_handle comm)
{
    return find_degrees(vmi_abi_comm_in(comm)).in;
}

int vmi_abi_count_destinations(vmi_abi_handle comm)
{
    return find_degrees(vmi_abi_comm_in(comm)).out;
}

bool vmi_abi_is_root(int root, vmi_abi_handle comm)
{
    MPI_Comm native = vmi_abi_comm_in(comm);
    int rank;
    return native != MPI_COMM_NULL && MPI_Comm_rank(native, &rank) == MPI_SUCCESS && rank == root;
}
