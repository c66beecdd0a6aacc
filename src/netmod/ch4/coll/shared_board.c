#include "netmod/ch4/coll/shared_board.h"

#include "netmod/ch4/host_memory.h"
#include "util/log.h"
#include "util/memory.h"

/* A call counts as one use, and as one more for each so many bytes. */
enum { BYTES_PER_USE = 16384 };
/* Bounds a process's mappings and memory. Further communicators use messages. */
enum { BOARD_LIMIT = 32 };
/* A rank that never has to wait must still serve the ranks outside its communicator. */
enum { CALLS_BETWEEN_POLLS = 64 };
/* Asking costs both ranks a cache miss, and a wait makes more steps than this before it sleeps. */
enum { STEPS_BEFORE_ASKING = 24 };

struct shared_board {
    struct vmi_board board;
    struct vmi_shared_memory memory;
    struct vmi_list waiting;
    MPIR_Comm *comm;
    uint64_t call_count;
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
        if (vmi_board_has_news(&VMI_CONTAINER_OF(node, struct shared_board, waiting)->board)) {
            vmi_list_remove(node);
            count++;
        }
    return count;
}

static void wait_for_news(struct vmi_board *board)
{
    struct vmi_list *node = &shared(board)->waiting;
    vmi_list_append(&waiting_boards, node);
    MPIDI_VMI_wait_t wait = {{0}};
    for (uint64_t step = 0; !vmi_board_has_news(board); step++) {
        if (step == STEPS_BEFORE_ASKING)
            vmi_board_ask_to_be_woken(board);
        vmi_ch4_wait_step(&wait);
    }
    vmi_list_remove(node);
}

static void wake(struct vmi_board *board, uint32_t rank)
{
    vmi_peer_nudge(vmi_ch4_peer(shared(board)->comm, (int) rank));
}

static const struct vmi_board_ops ops = {wait_for_news, wake};

VMI_NOINLINE static int report_misfit(struct vmi_board *board)
{
    char text[128];
    snprintf(text, sizeof text,
             "another rank passed %llu bytes, which this rank's arguments do not call for",
             (unsigned long long) board->misfit);
    board->misfit = 0;
    return vmi_ch4_error(MPI_ERR_OTHER, text);
}

int vmi_ch4_board_end_call(struct vmi_board *board)
{
    if (++shared(board)->call_count % CALLS_BETWEEN_POLLS == 0)
        MPID_Progress_test(NULL);
    return VMI_UNLIKELY(board->misfit) ? report_misfit(board) : MPI_SUCCESS;
}

static bool may_have_board(void)
{
    const struct vmi_link_config *host = &vmi_ch4.config.links[VMI_LINK_HOST];
    return board_count <= BOARD_LIMIT && host->devices[0].kind == VMI_DEVICE_SHM;
}

static struct vmi_board *open_board(MPIR_Comm *comm)
{
    struct shared_board *made = vmi_allocate_zeroed(1, sizeof *made);
    board_count++;
    made->comm = comm;
    struct vmi_error error;
    bool all_have_it =
        vmi_ch4_host_memory_open(comm, vmi_board_memory_size((uint32_t) comm->local_size),
                                 may_have_board(), NULL, &made->memory, &error);
    if (error.text[0])
        vmi_log(VMI_LOG_WARNING, "collectives will use messages: %s", error.text);
    vmi_engine_counters(vmi_ch4.engine)->collective_calls -= 2; /* that took two of our own */
    if (!all_have_it) {
        vmi_ch4_board_close(&made->board);
        return NULL;
    }
    vmi_board_init(&made->board, &ops, made->memory.base, (uint32_t) comm->rank,
                   (uint32_t) comm->local_size);
    return &made->board;
}

void vmi_ch4_board_note_use(MPIR_Comm *comm, const struct vmi_coll_call *call)
{
    struct vmi_ch4_collectives *collectives = vmi_ch4_collectives_of(comm);
    bool scatters = call->collective == VMI_SCATTER;
    uint64_t size = scatters ? call->input.size : VMI_MAX(call->size, call->output.size);
    collectives->use_before_board -=
        VMI_MIN(1 + size / BYTES_PER_USE, collectives->use_before_board);
    if (collectives->use_before_board == 0)
        collectives->board = open_board(comm);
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
