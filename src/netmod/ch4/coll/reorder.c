/* `reorder` in the topology constructors. A topology's vertices keep their numbers and their edges,
 * and the process that gets the new rank v plays vertex v. */
#include "netmod/ch4/coll/communicator.h"

#include "coll/order.h"
#include "util/memory.h"

/* Every rank holds all of a distributed graph for a moment. A larger one keeps its order. */
enum { ARC_LIMIT = 1 << 22 };

/* NULL if the ranks keep their order. MPI_Cart_map and MPI_Graph_map come without the lock. */
static struct vmi_place *places_to_order(MPIR_Comm *comm)
{
    vmi_ch4_lock();
    struct vmi_place *places = vmi_ch4_reorders(comm) ? vmi_ch4_places_of(comm) : NULL;
    vmi_ch4_unlock();
    return places;
}

/* Frees the order. */
static int own_vertex(uint32_t *vertex_of, const MPIR_Comm *comm)
{
    int vertex = (int) vertex_of[comm->rank];
    free(vertex_of);
    return vertex;
}

/* Frees the edges. */
static int rank_among_edges(const MPIR_Comm *comm, const struct vmi_place *places, int size,
                            struct vmi_edge *edges, size_t count)
{
    struct vmi_graph graph;
    vmi_graph_build(&graph, (uint32_t) size, edges, count);
    free(edges);
    int rank = own_vertex(vmi_order_graph(&graph, places), comm);
    vmi_graph_free(&graph);
    return rank;
}

int vmi_ch4_rank_in_grid(MPIR_Comm *comm, int size, int dimensions, const int *sides,
                         const int *periods)
{
    struct vmi_place *places = size > 1 ? places_to_order(comm) : NULL;
    if (!places)
        return comm->rank;
    int rank =
        own_vertex(vmi_order_grid(&(struct vmi_grid){dimensions, sides, periods}, places), comm);
    free(places);
    return rank;
}

/* MPI_Graph_map has checked neither the ends nor the neighbours. */
int vmi_ch4_rank_in_graph(MPIR_Comm *comm, int size, const int *ends, const int *neighbours)
{
    struct vmi_place *places = places_to_order(comm);
    if (!places)
        return comm->rank;
    int last_end = VMI_MAX(ends[size - 1], 0);
    struct vmi_edge *edges = vmi_allocate_zeroed((size_t) last_end, sizeof *edges);
    size_t count = 0;
    for (int vertex = 0, entry = 0; vertex < size; vertex++)
        for (; entry < VMI_MIN(ends[vertex], last_end); entry++)
            if (neighbours[entry] >= 0 && neighbours[entry] < size)
                edges[count++] =
                    (struct vmi_edge){(uint32_t) vertex, (uint32_t) neighbours[entry], 1};
    int rank = rank_among_edges(comm, places, size, edges, count);
    free(places);
    return rank;
}

struct arc {
    int source, destination, weight;
};

/* One rank's arcs: first those that make the graph, then those that it only lists as incoming. */
struct share {
    MPI_Aint outgoing, incoming, is_weighted;
};

struct whole_graph {
    struct share *shares;
    MPI_Aint *offsets; /* of each rank's arcs, in bytes */
    struct arc *arcs;  /* NULL if there are too many */
};

static const struct arc *arcs_of(const struct whole_graph *whole, int rank)
{
    return whole->arcs + (size_t) whole->offsets[rank] / sizeof(struct arc);
}

static int gather_arcs(MPIR_Comm *comm, struct share own, const struct arc *arcs,
                       struct whole_graph *whole)
{
    size_t size = (size_t) comm->local_size;
    *whole = (struct whole_graph){vmi_allocate(size * sizeof own),
                                  vmi_allocate(size * sizeof(MPI_Aint)), NULL};
    int error = MPIR_Allgather(&own, sizeof own, MPI_BYTE, whole->shares, sizeof own, MPI_BYTE,
                               comm, MPIR_ERR_NONE);
    if (error)
        return error;
    MPI_Aint *lengths = vmi_allocate(size * sizeof *lengths), total = 0;
    for (size_t rank = 0; rank < size; rank++) {
        const struct share *share = &whole->shares[rank];
        whole->offsets[rank] = total;
        total += lengths[rank] = (share->outgoing + share->incoming) * (MPI_Aint) sizeof *arcs;
    }
    if ((size_t) total / sizeof *arcs <= ARC_LIMIT) {
        whole->arcs = vmi_allocate_zeroed((size_t) total / sizeof *arcs, sizeof *arcs);
        error = MPIR_Allgatherv(arcs, lengths[comm->rank], MPI_BYTE, whole->arcs, lengths,
                                whole->offsets, MPI_BYTE, comm, MPIR_ERR_NONE);
    }
    free(lengths);
    return error;
}

static void free_whole(struct whole_graph *whole)
{
    free(whole->shares);
    free(whole->offsets);
    free(whole->arcs);
}

static int rank_in_whole(MPIR_Comm *comm, const struct whole_graph *whole)
{
    struct vmi_place *places = whole->arcs ? vmi_ch4_places_of(comm) : NULL;
    if (!places)
        return comm->rank;
    size_t count = 0;
    for (int rank = 0; rank < comm->local_size; rank++)
        count += (size_t) whole->shares[rank].outgoing;
    struct vmi_edge *edges = vmi_allocate_zeroed(count, sizeof *edges);
    count = 0;
    for (int rank = 0; rank < comm->local_size; rank++)
        for (MPI_Aint i = 0; i < whole->shares[rank].outgoing; i++) {
            struct arc arc = arcs_of(whole, rank)[i];
            if (arc.destination != MPI_PROC_NULL && arc.weight > 0)
                edges[count++] = (struct vmi_edge){
                    (uint32_t) arc.source, (uint32_t) arc.destination, (uint64_t) arc.weight};
        }
    int rank = rank_among_edges(comm, places, comm->local_size, edges, count);
    free(places);
    return rank;
}

/* Frees the arcs. The caller frees the whole graph, even after an error. */
static int renumber(MPIR_Comm *comm, struct share own, struct arc *arcs, struct whole_graph *whole,
                    MPIR_Comm **renumbered)
{
    int error = gather_arcs(comm, own, arcs, whole);
    free(arcs);
    return error ? error : MPIR_Comm_split_impl(comm, 0, rank_in_whole(comm, whole), renumbered);
}

static int weight_at(const int *weights, MPI_Aint index)
{
    return weights == MPI_UNWEIGHTED ? 1 : weights[index];
}

int vmi_ch4_dist_graph_create(MPIR_Comm *comm, int count, const int *sources, const int *degrees,
                              const int *destinations, const int *weights, MPIR_Info *info,
                              MPIR_Comm **graph)
{
    struct share own = {0};
    for (int i = 0; i < count; i++)
        own.outgoing += VMI_MAX(degrees[i], 0);
    struct arc *arcs = vmi_allocate_zeroed((size_t) own.outgoing, sizeof *arcs);
    MPI_Aint next = 0;
    for (int i = 0; i < count; i++)
        for (int edge = 0; edge < degrees[i]; edge++, next++)
            arcs[next] = (struct arc){sources[i], destinations[next], weight_at(weights, next)};
    struct whole_graph whole;
    MPIR_Comm *renumbered = NULL;
    int error = renumber(comm, own, arcs, &whole, &renumbered);
    free_whole(&whole);
    if (error)
        return error;
    error = MPIR_Dist_graph_create_impl(renumbered, count, sources, degrees, destinations, weights,
                                        info, false, graph);
    MPIR_Comm_release(renumbered);
    return error;
}

/* With the lists of the process that had this rank before. */
static int create_with_inherited_lists(MPIR_Comm *renumbered, const struct whole_graph *whole,
                                       MPIR_Info *info, MPIR_Comm **graph)
{
    struct share share = whole->shares[renumbered->rank];
    const struct arc *arcs = arcs_of(whole, renumbered->rank);
    size_t count = (size_t) (share.outgoing + share.incoming);
    int *ranks = vmi_allocate_zeroed(2 * count, sizeof *ranks), *weights = ranks + count;
    for (MPI_Aint i = 0; i < (MPI_Aint) count; i++) {
        ranks[i] = i < share.outgoing ? arcs[i].destination : arcs[i].source;
        weights[i] = arcs[i].weight;
    }
    int error = MPIR_Dist_graph_create_adjacent_impl(
        renumbered, (int) share.incoming, ranks + share.outgoing,
        share.is_weighted ? weights + share.outgoing : MPI_UNWEIGHTED, (int) share.outgoing, ranks,
        share.is_weighted ? weights : MPI_UNWEIGHTED, info, false, graph);
    free(ranks);
    return error;
}

int vmi_ch4_dist_graph_create_adjacent(MPIR_Comm *comm, int in_degree, const int *sources,
                                       const int *source_weights, int out_degree,
                                       const int *destinations, const int *destination_weights,
                                       MPIR_Info *info, MPIR_Comm **graph)
{
    const struct share own = {out_degree, in_degree, source_weights != MPI_UNWEIGHTED};
    struct arc *arcs = vmi_allocate_zeroed((size_t) (own.outgoing + own.incoming), sizeof *arcs);
    for (int i = 0; i < out_degree; i++)
        arcs[i] = (struct arc){comm->rank, destinations[i], weight_at(destination_weights, i)};
    for (int i = 0; i < in_degree; i++)
        arcs[own.outgoing + i] = (struct arc){sources[i], comm->rank, weight_at(source_weights, i)};
    struct whole_graph whole;
    MPIR_Comm *renumbered = NULL;
    int error = renumber(comm, own, arcs, &whole, &renumbered);
    if (!error) {
        error = whole.arcs
                    ? create_with_inherited_lists(renumbered, &whole, info, graph)
                    : MPIR_Dist_graph_create_adjacent_impl(renumbered, in_degree, sources,
                                                           source_weights, out_degree, destinations,
                                                           destination_weights, info, false, graph);
        MPIR_Comm_release(renumbered);
    }
    free_whole(&whole);
    return error;
}
