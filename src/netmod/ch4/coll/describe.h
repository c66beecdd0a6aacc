/* Puts each collective's MPI arguments in the plans' terms. */
#ifndef VMI_NETMOD_CH4_COLL_DESCRIBE_H
#define VMI_NETMOD_CH4_COLL_DESCRIBE_H

#include "netmod/ch4/coll/operation.h"
#include "util/memory.h"

/* One buffer's arguments. */
struct data {
    const void *address;
    MPI_Aint count;
    MPI_Datatype datatype;
};

static inline uint64_t open_data(struct vmi_ch4_buffer *buffer, struct data data)
{
    return vmi_ch4_buffer_open(buffer, data.address, data.count, data.datatype);
}

/* data gives the count of each block. */
static VMI_ALWAYS_INLINE struct vmi_blocks open_even_blocks(struct vmi_ch4_buffer *buffer,
                                                            struct data data, MPIR_Comm *comm)
{
    data.count *= comm->local_size;
    return (struct vmi_blocks){open_data(buffer, data) / (uint64_t) comm->local_size, NULL};
}

static inline struct vmi_blocks open_blocks(struct vmi_ch4_buffer *buffer, const void *address,
                                            const struct vmi_ch4_block_list *list, MPIR_Comm *comm)
{
    return vmi_ch4_buffer_open_blocks(buffer, address, (uint32_t) comm->local_size, list);
}

static inline void set_operation(struct vmi_ch4_arguments *arguments, MPI_Op op,
                                 MPI_Datatype datatype)
{
    MPI_Aint element;
    MPIR_Datatype_get_size_macro(datatype, element);
    arguments->call.element = (uint64_t) element;
    arguments->call.commutative = HANDLE_IS_BUILTIN(op) || MPIR_Op_is_commutative(op);
    arguments->kernel = vmi_ch4_kernel(op, datatype);
    if (!arguments->kernel)
        vmi_ch4_reducer_open(&arguments->reducer, op, datatype);
}

/* A rank's own block is copied, not sent, so no receive would notice that it does not fit. */
static inline void check_own_block(struct vmi_ch4_arguments *arguments, uint64_t sent,
                                   uint64_t received)
{
    if (VMI_UNLIKELY(sent > received))
        arguments->error = vmi_ch4_error(
            MPI_ERR_TRUNCATE, "this rank's own block is larger than the room that it gives it");
}

static VMI_ALWAYS_INLINE void describe_bcast(struct vmi_ch4_arguments *arguments, struct data data,
                                             int root)
{
    arguments->call.root = (uint32_t) root;
    arguments->call.size = open_data(&arguments->output, data);
}

static VMI_ALWAYS_INLINE void describe_reduction(struct vmi_ch4_arguments *arguments,
                                                 struct data send, void *result, MPI_Op op,
                                                 bool has_result)
{
    arguments->input_is_output = arguments->call.in_place = send.address == MPI_IN_PLACE;
    if (!arguments->call.in_place)
        arguments->call.size = open_data(&arguments->input, send);
    send.address = result;
    if (has_result)
        arguments->call.size = open_data(&arguments->output, send);
    if (arguments->call.size == 0)
        return;
    set_operation(arguments, op, send.datatype);
    /* MPI would let us cut the vector, but MPICH never does, and some operations count on that. */
    if (!HANDLE_IS_BUILTIN(op))
        arguments->call.element = arguments->call.size;
}

static VMI_ALWAYS_INLINE void describe_reduce(struct vmi_ch4_arguments *arguments, struct data send,
                                              void *result, MPI_Op op, int root, MPIR_Comm *comm)
{
    arguments->call.root = (uint32_t) root;
    describe_reduction(arguments, send, result, op, comm->rank == root);
}

/* The greatest size that divides every block. */
static inline uint64_t common_unit(const struct vmi_blocks *blocks, uint32_t count)
{
    uint64_t unit = blocks->size;
    for (uint32_t block = 0; blocks->starts && block < count; block++)
        for (uint64_t other = vmi_blocks_size(blocks, block); other > 0;) {
            uint64_t rest = unit % other;
            unit = other;
            other = rest;
        }
    return unit;
}

/* Even blocks have faster methods. */
static inline struct vmi_blocks even_if_equal(struct vmi_blocks blocks, uint32_t count)
{
    if (!blocks.starts)
        return blocks;
    uint64_t size = vmi_blocks_size(&blocks, 0);
    for (uint32_t block = 1; block < count; block++)
        if (vmi_blocks_size(&blocks, block) != size)
            return blocks;
    return (struct vmi_blocks){size, NULL};
}

/* counts is NULL where all are own.count. In place, the result would overwrite input that other
 * ranks still need. */
static VMI_ALWAYS_INLINE void describe_reduce_scatter(struct vmi_ch4_arguments *arguments,
                                                      const void *send, struct data own,
                                                      const MPI_Aint *counts, MPI_Op op,
                                                      MPIR_Comm *comm)
{
    struct vmi_coll_call *call = &arguments->call;
    struct data all = {send == MPI_IN_PLACE ? own.address : send, own.count, own.datatype};
    struct vmi_ch4_block_list list = {.counts = counts, .datatype = own.datatype};
    call->input = counts ? open_blocks(&arguments->input, all.address, &list, comm)
                         : open_even_blocks(&arguments->input, all, comm);
    call->input = even_if_equal(call->input, (uint32_t) comm->local_size);
    call->size = vmi_blocks_size(&call->input, (uint32_t) comm->rank);
    arguments->output_is_staged = send == MPI_IN_PLACE;
    if (arguments->output_is_staged)
        arguments->output.stream.base = vmi_allocate(call->size + 1);
    else
        open_data(&arguments->output, own);
    if (vmi_blocks_start(&call->input, (uint32_t) comm->local_size) == 0)
        return;
    set_operation(arguments, op, own.datatype);
    /* MPICH cuts between blocks, so it never cuts a record of which each block has several. */
    if (!HANDLE_IS_BUILTIN(op))
        call->element = common_unit(&call->input, (uint32_t) comm->local_size);
}

/* The buffer with a block for each rank: even blocks, unless the list has counts. */
struct all_blocks {
    struct data data;
    struct vmi_ch4_block_list list;
};

static VMI_ALWAYS_INLINE struct vmi_blocks open_all(struct vmi_ch4_buffer *buffer,
                                                    const struct all_blocks *all, MPIR_Comm *comm)
{
    return all->list.counts ? open_blocks(buffer, all->data.address, &all->list, comm)
                            : open_even_blocks(buffer, all->data, comm);
}

/* Allgather passes its own rank as the root. */
static VMI_ALWAYS_INLINE void describe_gather(struct vmi_ch4_arguments *arguments, struct data own,
                                              const struct all_blocks *all, int root,
                                              MPIR_Comm *comm)
{
    struct vmi_coll_call *call = &arguments->call;
    call->root = (uint32_t) root;
    call->in_place = own.address == MPI_IN_PLACE;
    if (!call->in_place)
        call->output.size = call->size = open_data(&arguments->input, own);
    if (comm->rank != root)
        return;
    call->output = open_all(&arguments->output, all, comm);
    if (call->collective == VMI_ALLGATHER)
        call->output = even_if_equal(call->output, (uint32_t) comm->local_size);
    uint64_t room = vmi_blocks_size(&call->output, call->root);
    check_own_block(arguments, call->size, room);
    call->size = call->in_place ? room : call->size;
}

static VMI_ALWAYS_INLINE void describe_scatter(struct vmi_ch4_arguments *arguments,
                                               const struct all_blocks *all, struct data own,
                                               int root, MPIR_Comm *comm)
{
    struct vmi_coll_call *call = &arguments->call;
    call->root = (uint32_t) root;
    call->in_place = own.address == MPI_IN_PLACE;
    if (!call->in_place)
        call->input.size = call->size = open_data(&arguments->output, own);
    if (comm->rank != root)
        return;
    call->input = open_all(&arguments->input, all, comm);
    if (!call->in_place)
        check_own_block(arguments, vmi_blocks_size(&call->input, call->root), call->size);
}

static VMI_ALWAYS_INLINE void describe_alltoall(struct vmi_ch4_arguments *arguments,
                                                const struct all_blocks *send,
                                                const struct all_blocks *receive, MPIR_Comm *comm)
{
    struct vmi_coll_call *call = &arguments->call;
    arguments->input_is_output = call->in_place = send->data.address == MPI_IN_PLACE;
    call->output = open_all(&arguments->output, receive, comm);
    call->input = call->in_place ? call->output : open_all(&arguments->input, send, comm);
    check_own_block(arguments, vmi_blocks_size(&call->input, (uint32_t) comm->rank),
                    vmi_blocks_size(&call->output, (uint32_t) comm->rank));
}

#endif
