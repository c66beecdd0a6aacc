#include "netmod/ch4/coll/shared_board.h"

#include "util/log.h"
#include "util/memory.h"
#include "util/shared_memory.h"

/* Wake-ups spread along a tree of this width, so a rank needs links to few others. */
enum { WAKE_CHILDREN = 4 };
/* Bounds a process's mappings and memory. Further communicators use messages. */
enum { BOARD_LIMIT = 32 };
/* A rank that never has to wait must still serve the ranks outside its communicator. */
enum { PHASES_BETWEEN_POLLS = 64 };

struct shared_board {
    struct vmi_board board;
    struct vmi_shared_memory memory;
    struct vmi_list waiting;
    uint32_t neighbour_count;
    struct vmi_peer *neighbours[WAKE_CHILDREN + 1];
};

static unsigned board_count;
static struct vmi_list waiting_boards = {&waiting_boards, &waiting_boards};
static struct vmi_progress_hook watcher;

static struct shared_board *shared(struct vmi_board *board)
{
    return VMI_CONTAINER_OF(board, struct shared_board, board);
}

static unsigned watch_boards(struct vmi_progress_hook *hook VMI_UNUSED)
{
    unsigned count = 0;
    vmi_list_for_each (node, &waiting_boards)
        if (vmi_board_is_full(&VMI_CONTAINER_OF(node, struct shared_board, waiting)->board)) {
            vmi_list_remove(node);
            count++;
        }
    return count;
}

static void wait_until_full(struct vmi_board *board)
{
    struct vmi_list *node = &shared(board)->waiting;
    vmi_list_append(&waiting_boards, node);
    for (MPIDI_VMI_wait_t wait = {{0}}; !vmi_list_is_empty(node) && !vmi_board_is_full(board);)
        vmi_ch4_wait_step(&wait);
    vmi_list_remove(node);
}

static void wake_neighbours(struct vmi_board *board)
{
    for (uint32_t i = 0; i < shared(board)->neighbour_count; i++)
        vmi_peer_nudge(shared(board)->neighbours[i]);
    if (board->phase % PHASES_BETWEEN_POLLS == 0)
        MPID_Progress_test(NULL);
}

static const struct vmi_board_ops ops = {wait_until_full, wake_neighbours};

static void find_neighbours(struct shared_board *made, MPIR_Comm *comm)
{
    if (comm->rank > 0)
        made->neighbours[made->neighbour_count++] =
            vmi_ch4_peer(comm, (comm->rank - 1) / WAKE_CHILDREN);
    int first = comm->rank * WAKE_CHILDREN + 1;
    for (int child = first; child < VMI_MIN(first + WAKE_CHILDREN, comm->local_size); child++)
        made->neighbours[made->neighbour_count++] = vmi_ch4_peer(comm, child);
}

static bool may_have_board(void)
{
    const struct vmi_link_config *host = &vmi_ch4.config.links[VMI_LINK_HOST];
    return board_count <= BOARD_LIMIT && host->devices[0].kind == VMI_DEVICE_SHM;
}

/* Rank 0 makes the memory, and the others attach. A name with no process says that it could not. */
static void map_memory(MPIR_Comm *comm, struct vmi_shared_memory *memory)
{
    struct vmi_shared_name name = {0};
    struct vmi_error error = {""};
    MPIR_Errflag_t failure = MPIR_ERR_NONE;
    if (comm->rank == 0 && may_have_board())
        vmi_shared_memory_create(vmi_board_memory_size((uint32_t) comm->local_size), memory, &name,
                                 &error);
    MPIR_Bcast(&name, sizeof name, MPI_BYTE, 0, comm, &failure);
    if (comm->rank != 0 && name.process != 0 && may_have_board())
        vmi_shared_memory_attach(&name, memory, &error);
    if (error.text[0])
        vmi_log(VMI_LOG_WARNING, "collectives will use messages: %s", error.text);
}

struct vmi_board *vmi_ch4_board_open(MPIR_Comm *comm)
{
    struct shared_board *made = vmi_allocate_zeroed(1, sizeof *made);
    board_count++;
    find_neighbours(made, comm);
    map_memory(comm, &made->memory);
    int all_have_it = made->memory.base != NULL;
    MPIR_Errflag_t failure = MPIR_ERR_NONE;
    MPIR_Allreduce(MPI_IN_PLACE, &all_have_it, 1, MPI_INT, MPI_MIN, comm, &failure);
    vmi_engine_counters(vmi_ch4.engine)->collective_calls -= 2; /* those two were our own */
    if (!all_have_it) {
        vmi_ch4_board_close(&made->board);
        return NULL;
    }
    vmi_shared_memory_unname(&made->memory);
    vmi_board_init(&made->board, &ops, made->memory.base, (uint32_t) comm->rank,
                   (uint32_t) comm->local_size);
    return &made->board;
}

void vmi_ch4_board_close(struct vmi_board *board)
{
    if (shared(board)->memory.base)
        vmi_shared_memory_close(&shared(board)->memory);
    vmi_board_free(board);
    free(shared(board));
    board_count--;
}

void vmi_ch4_boards_start(void)
{
    watcher.run = watch_boards;
    vmi_progress_add_hook(vmi_ch4.engine, &watcher);
}
