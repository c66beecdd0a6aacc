/* The netmod's start and end, and the peers behind MPICH's addresses. */
#include "netmod/ch4/active.h"

#include "netmod/ch4/coll/hooks.h"
#include "netmod/ch4/describe.h"
#include "netmod/ch4/guests.h"
#include "netmod/ch4/notes.h"
#include "netmod/ch4/postponed.h"
#include "netmod/ch4/shortcuts.h"
#include "netmod/ch4/tool_variables.h"
#include "netmod/link/link.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/memory.h"

#include <stdatomic.h>

struct vmi_ch4 vmi_ch4;

int vmi_ch4_error(int error_class, const char *text)
{
    return MPIR_Err_create_code(MPI_SUCCESS, MPIR_ERR_RECOVERABLE, __func__, __LINE__, error_class,
                                "**fail", "**fail %s", text);
}

VMI_NOINLINE int vmi_ch4_out_of_requests(void)
{
    return MPIR_Err_create_code(MPI_SUCCESS, MPIR_ERR_RECOVERABLE, __func__, __LINE__,
                                MPIX_ERR_NOREQ, "**nomemreq", NULL);
}

VMI_NOINLINE struct vmi_peer *vmi_ch4_first_contact(MPIDI_av_entry_t *address)
{
    ptrdiff_t rank = address - MPIDIU_get_av_table(0)->table;
    address->netmod.vmi.peer = vmi_engine_peer(vmi_ch4.engine, (uint32_t) rank);
    return address->netmod.vmi.peer;
}

int MPIDI_VMI_init_local(int *tag_bits)
{
    *tag_bits = VMI_CH4_TAG_BITS;
    vmi_heap_set_mmap_threshold(vmi_ch4.config.mmapthreshold);
    for (int rank = 0; rank < MPIR_Process.size; rank++)
        MPIDIU_get_av(0, rank).netmod.vmi.peer = NULL;

    const struct vmi_engine_setup setup = {.config = &vmi_ch4.config,
                                           .roster = &vmi_ch4.job->roster,
                                           .find_card = vmi_job_card,
                                           .active = vmi_ch4_active_handlers};
    struct vmi_writer card = {0};
    struct vmi_error error;
    if (vmi_engine_create(&setup, &card, &vmi_ch4.engine, &error) != VMI_OK)
        vmi_fatal("%s", error.text);
    vmi_ch4_guests_start();
    vmi_ch4_collectives_start(&card);
    if (vmi_job_exchange_cards(card.bytes, card.size, &error) != VMI_OK ||
        vmi_engine_start(vmi_ch4.engine, &error) != VMI_OK)
        vmi_fatal("%s", error.text);
    vmi_writer_free(&card);
    vmi_ch4_tool_variables_register();
    vmi_ch4_describe_start();
    return MPI_SUCCESS;
}

static void send_report(void)
{
    if (vmi_ch4.config.disable_profiling && !vmi_ch4.config.stats)
        return;
    struct vmi_writer report = {0};
    vmi_engine_report(vmi_ch4.engine, &report);
    vmi_job_report(report.bytes, report.size);
    vmi_writer_free(&report);
}

enum fence_state { FENCE_WAITING, FENCE_WAKING, FENCE_OVER };

static void on_fence(void *context)
{
    _Atomic enum fence_state *state = context;
    atomic_store(state, FENCE_WAKING);
    vmi_links_wake(vmi_engine_links(vmi_ch4.engine));
    atomic_store(state, FENCE_OVER);
}

/* Others may still need this rank, for a rendezvous or a one-sided epoch, so it makes progress. */
static void wait_for_all_ranks(void)
{
    _Atomic enum fence_state state = FENCE_WAITING;
    struct vmi_error error;
    if (vmi_job_fence(on_fence, (void *) &state, &error) != VMI_OK)
        vmi_fatal("%s", error.text);
    for (MPIDI_VMI_wait_t wait = {{0}}; atomic_load(&state) == FENCE_WAITING;)
        vmi_ch4_wait_step(&wait);
    while (atomic_load(&state) != FENCE_OVER)
        sched_yield();
}

/* A dissemination barrier, which may take as long as the slowest rank does. */
static void wait_until_all_finalize(void)
{
    const struct vmi_roster *roster = &vmi_ch4.job->roster;
    struct vmi_note note;
    for (int round = 0; UINT32_C(1) << round < roster->size; round++) {
        uint32_t next = (roster->rank + (UINT32_C(1) << round)) % roster->size;
        vmi_ch4_note_send(vmi_engine_peer(vmi_ch4.engine, next), VMI_NOTE_FINALIZING, round, NULL,
                          0);
        vmi_ch4_note_receive(VMI_NOTE_FINALIZING, round, VMI_NEVER, &note);
    }
}

int MPIDI_VMI_mpi_finalize_hook(void)
{
    vmi_progress(vmi_ch4.engine);
    send_report();
    vmi_ch4_guests_stop();
    if (vmi_ch4.job->fences_expire)
        wait_until_all_finalize();
    vmi_links_expect_end(vmi_engine_links(vmi_ch4.engine));
    wait_for_all_ranks();
    vmi_ch4_postponed_stop();
    vmi_ch4_shortcuts_stop();
    vmi_ch4_describe_stop();
    vmi_ch4_tool_variables_freeze();
    vmi_engine_destroy(vmi_ch4.engine);
    vmi_ch4_collectives_stop();
    vmi_ch4.engine = NULL;
    return MPI_SUCCESS;
}
