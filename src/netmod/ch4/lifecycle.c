/* The netmod's start and end. */
#include "netmod/ch4/rma/active.h"

#include "netmod/ch4/architectures.h"
#include "netmod/ch4/coll/hooks.h"
#include "netmod/ch4/describe.h"
#include "netmod/ch4/dynamic/guests.h"
#include "netmod/ch4/io/background.h"
#include "netmod/ch4/io/names.h"
#include "netmod/ch4/io/server.h"
#include "netmod/ch4/p2p/out_of_band.h"
#include "netmod/ch4/p2p/shortcuts.h"
#include "netmod/ch4/postponed.h"
#include "netmod/ch4/rma/origin.h"
#include "netmod/ch4/rma/tickets.h"
#include "netmod/ch4/tool_variables.h"
#include "util/clock.h"
#include "util/log.h"

#include "netmod/ch4/alarm.h"
#include "netmod/ch4/dynamic/contacts.h"
#include "netmod/process/own_process.h"

#include <float.h>
#include <stdatomic.h>

int MPIDI_VMI_init_local(int *tag_bits)
{
    *tag_bits = VMI_CH4_TAG_BITS;
    vmi_own_process_prepare(&vmi_ch4.config, &vmi_ch4.job->roster);
    for (int rank = 0; rank < MPIR_Process.size; rank++)
        MPIDIU_get_av(0, rank).netmod.vmi.peer = NULL;

    const struct vmi_engine_setup setup = {{&vmi_ch4.config, &vmi_ch4.job->roster,
                                            &vmi_own_process_hooks, vmi_job_fetch_address,
                                            vmi_ch4_alarm, 0},
                                           vmi_ch4_take_active,
                                           vmi_ch4_on_guest_ended,
                                           vmi_ch4.job->has_daemon};
    struct vmi_writer address = {0};
    struct vmi_error error;
    if (vmi_engine_create(&setup, &address, &vmi_ch4.engine, &error) != VMI_OK)
        vmi_fatal("%s", error.text);
    vmi_ch4.links = vmi_engine_links(vmi_ch4.engine);
    vmi_ch4_guests_start();
    vmi_ch4_contacts_start();
    const struct vmi_ch4_traits traits = {LDBL_MANT_DIG, vmi_ch4.config.flat_collectives,
                                          vmi_ch4.config.reorder};
    vmi_write_raw(&address, &traits, sizeof traits);
    vmi_ch4_collectives_start();
    vmi_job_offer_meter(vmi_engine_meter(vmi_ch4.engine));
    if (vmi_job_exchange_addresses(address.bytes, address.size, &error) != VMI_OK)
        vmi_fatal("%s", error.text);
    vmi_ch4_architectures_start();
    vmi_links_start(vmi_ch4.links);
    vmi_writer_free(&address);
    vmi_ch4_tool_variables_register();
    vmi_ch4_describe_start();
    return MPI_SUCCESS;
}

enum fence_state { FENCE_WAITING, FENCE_WAKING, FENCE_OVER };

static void on_fence(void *context)
{
    _Atomic enum fence_state *state = context;
    atomic_store(state, FENCE_WAKING);
    vmi_links_wake(vmi_ch4.links);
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
    struct vmi_oob heard;
    for (int round = 0; UINT32_C(1) << round < roster->size; round++) {
        uint32_t next = (roster->rank + (UINT32_C(1) << round)) % roster->size;
        vmi_ch4_oob_send(vmi_links_peer(vmi_ch4.links, next), VMI_OOB_FINALIZING, round, NULL, 0);
        vmi_ch4_oob_receive(NULL, VMI_OOB_FINALIZING, round, VMI_NEVER, &heard);
    }
}

int MPIDI_VMI_mpi_finalize_hook(void)
{
    vmi_progress(vmi_ch4.engine);
    vmi_file_background_wait(NULL);
    vmi_job_report(vmi_engine_meter(vmi_ch4.engine));
    vmi_ch4_guests_leave();
    if (vmi_ch4.job->fences_expire)
        wait_until_all_finalize();
    vmi_ch4_alarm_expect_end();
    wait_for_all_ranks();
    vmi_file_background_stop();
    vmi_file_server_stop();
    vmi_file_names_stop();
    vmi_ch4_postponed_stop();
    vmi_ch4_shortcuts_stop();
    vmi_ch4_origin_stop();
    vmi_ch4_tickets_stop();
    vmi_ch4_describe_stop();
    vmi_ch4_tool_variables_freeze();
    vmi_engine_destroy(vmi_ch4.engine);
    vmi_ch4_alarm_stop();
    vmi_own_process_restore();
    vmi_ch4_guests_stop();
    vmi_ch4_collectives_stop();
    vmi_ch4.engine = NULL;
    return MPI_SUCCESS;
}
