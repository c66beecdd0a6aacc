/* Agreeing on a new communicator's context id in one crossing, with what else its constructor
 * needs. */
#include "netmod/ch4/coll/communicator.h"
#include "netmod/ch4/coll/describe.h"

#include "coll/plan/tree.h"

/* MPICH retries these reductions inside a schedule, or under the caller's tag, where a plan's
 * executor cannot run. So they are written as its schedules, along the plans' trees. */
struct masks {
    uint32_t *own;
    int words;
    MPIR_Comm *comm;
    const struct vmi_layout *layout;
    const int *comm_ranks; /* of the layout's ranks; NULL if they are the same */
    MPIR_Sched_t schedule;
    int error;
};

static void note(struct masks *masks, int error)
{
    masks->error = masks->error ? masks->error : error;
}

static int rank_at(const struct masks *masks, uint32_t position)
{
    uint32_t rank = masks->layout->rank_at[position];
    return masks->comm_ranks ? masks->comm_ranks[rank] : (int) rank;
}

static void send_to(struct masks *masks, const uint32_t *positions, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        note(masks, MPIR_Sched_send(masks->own, masks->words, MPI_UINT32_T,
                                    rank_at(masks, positions[i]), masks->comm, masks->schedule));
}

/* Also waits for the sends before it. */
static void combine_from(struct masks *masks, const uint32_t *positions, uint32_t count)
{
    if (count == 0)
        return;
    size_t words = (size_t) masks->words;
    uint32_t *parts =
        MPIR_Sched_alloc_state(masks->schedule, (MPI_Aint) (count * words * sizeof *parts));
    if (!parts) {
        note(masks, vmi_ch4_error(MPI_ERR_NO_MEM, "no memory for a new communicator"));
        return;
    }
    for (uint32_t i = 0; i < count; i++)
        note(masks, MPIR_Sched_recv(parts + i * words, masks->words, MPI_UINT32_T,
                                    rank_at(masks, positions[i]), masks->comm, masks->schedule));
    note(masks, MPIR_Sched_barrier(masks->schedule));
    for (uint32_t i = 0; i < count; i++)
        note(masks, MPIR_Sched_reduce(parts + i * words, masks->own, masks->words, MPI_UINT32_T,
                                      MPI_BAND, masks->schedule));
    note(masks, MPIR_Sched_barrier(masks->schedule));
}

static int schedule_masks(struct masks *masks, int rank)
{
    const struct vmi_layout *layout = masks->layout;
    const struct vmi_plan plan = {.layout = layout, .position = layout->position_of[rank]};
    const struct vmi_draft draft = vmi_draft(&plan, NULL, 0);
    uint32_t own_site = layout->site_at[plan.position];
    struct vmi_tree tree;
    vmi_tree_find(&draft, vmi_layout_site(layout, own_site), layout->site_starts[own_site], &tree);
    uint32_t children[VMI_TREE_DEPTH] = {0};
    for (uint32_t i = 0; i < tree.child_count; i++)
        children[i] = tree.children[i].top;

    /* A rank's partners are its parent or, at the top, the tops of the other sites. */
    uint32_t *partners = vmi_allocate_zeroed(layout->site_count, sizeof *partners);
    uint32_t partner_count = 0;
    if (tree.parent != VMI_NOBODY)
        partners[partner_count++] = tree.parent;
    for (uint32_t site = 0; tree.parent == VMI_NOBODY && site < layout->site_count; site++)
        if (site != own_site)
            partners[partner_count++] = layout->site_starts[site];

    combine_from(masks, children, tree.child_count);
    send_to(masks, partners, partner_count);
    combine_from(masks, partners, partner_count);
    send_to(masks, children, tree.child_count);
    free(partners);
    return masks->error;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the schedule writes it */
int vmi_ch4_schedule_masks(uint32_t *mask, int words, MPIR_Comm *comm, MPIR_Sched_t schedule)
{
    struct masks masks = {mask, words,    comm,       vmi_ch4_collectives_of(comm)->layout,
                          NULL, schedule, MPI_SUCCESS};
    return schedule_masks(&masks, comm->rank);
}

/* Frees the request. */
static int await(MPIR_Request *request)
{
    int error = MPIC_Wait(request);
    error = error ? error : request->status.MPI_ERROR;
    MPIR_Request_free(request);
    return error;
}

static int run_masks(struct masks *masks, int rank, int tag)
{
    int error = MPIR_Sched_create(&masks->schedule, MPIR_SCHED_KIND_REGULAR);
    if (error)
        return error;
    MPIR_Sched_set_tag(masks->schedule, tag);
    error = schedule_masks(masks, rank);
    if (error) {
        MPIR_Sched_free(masks->schedule);
        return error;
    }
    MPIR_Request *request;
    error = MPIR_Sched_start(masks->schedule, masks->comm, &request);
    return error ? error : await(request);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the schedule writes it */
int vmi_ch4_combine_masks(uint32_t *mask, int words, MPIR_Comm *comm, MPIR_Group *group, int tag)
{
    if (group->size == 1)
        return MPI_SUCCESS;
    int *members = vmi_allocate_zeroed(2 * (size_t) group->size, sizeof *members);
    int *comm_ranks = members + group->size;
    for (int member = 0; member < group->size; member++)
        members[member] = member;
    int error =
        MPIR_Group_translate_ranks_impl(group, group->size, members, comm->local_group, comm_ranks);
    if (error) {
        free(members);
        return error;
    }
    const struct vmi_layout *whole = vmi_ch4_collectives_of(comm)->layout;
    struct vmi_place *places = vmi_allocate((size_t) group->size * sizeof *places);
    for (int member = 0; member < group->size; member++) {
        uint32_t position = whole->position_of[comm_ranks[member]];
        places[member] = (struct vmi_place){whole->site_at[position], whole->host_at[position]};
    }
    struct vmi_layout *layout = vmi_layout_create(places, (uint32_t) group->size);
    struct masks masks = {mask, words, comm, layout, comm_ranks, NULL, MPI_SUCCESS};
    error = run_masks(&masks, group->rank, tag);
    vmi_layout_destroy(layout);
    free(places);
    free(members);
    return error;
}

int vmi_ch4_gather_with_context_id(void *table, int size, MPIR_Comm *comm, bool ignores_id,
                                   MPIR_Context_id_t *id)
{
    if (!vmi_ch4_spans_sites(comm)) {
        int error =
            MPIR_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, table, size, MPI_BYTE, comm, MPIR_ERR_NONE);
        return error ? error : MPIR_Get_contextid_sparse(comm, id, ignores_id);
    }
    struct vmi_ch4_arguments arguments;
    vmi_ch4_arguments_init(&arguments, VMI_ALLGATHER);
    describe_gather(&arguments, (struct data){MPI_IN_PLACE, 0, MPI_BYTE},
                    &(struct all_blocks){.data = {table, size, MPI_BYTE}}, comm->rank, comm);
    MPIR_Request *request;
    int error = vmi_ch4_start_within_blocking(&arguments, comm, &request);
    if (error)
        return error;
    int id_error = MPIR_Get_contextid_sparse(comm, id, ignores_id);
    error = await(request);
    if (error && !id_error && !ignores_id)
        MPIR_Free_contextid(*id);
    return id_error ? id_error : error;
}

int vmi_ch4_agree_on_merge(MPIR_Comm *comm, MPIR_Comm *both, int high, int *is_second,
                           MPIR_Context_id_t *id)
{
    bool *highs = vmi_allocate_zeroed((size_t) both->local_size, sizeof *highs);
    highs[both->rank] = high != 0;
    int error = vmi_ch4_gather_with_context_id(highs, sizeof *highs, both, false, id);
    bool own = highs[*is_second ? comm->remote_size : 0];
    if (own != highs[*is_second ? 0 : comm->local_size])
        *is_second = own;
    free(highs);
    return error;
}
