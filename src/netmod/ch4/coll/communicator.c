#include "netmod/ch4/coll/communicator.h"

#include "coll/plan/layout_cache.h"
#include "netmod/ch4/coll/hooks.h"
#include "netmod/ch4/coll/operation.h"
#include "netmod/ch4/coll/shm_coll.h"
#include "netmod/ch4/dynamic/guests.h"
#include "netmod/ch4/p2p/routes.h"
#include "util/log.h"
#include "util/memory.h"

enum choice { CHOICE_AUTO, CHOICE_FLAT, CHOICE_UNKNOWN };

static enum choice job_choice;

/* Subjobs may have been started with different flags, so rank 0's holds for all. */
static bool job_is_flat(void)
{
    if (job_choice == CHOICE_UNKNOWN) {
        job_choice = vmi_ch4_traits_of(0).has_flat_collectives ? CHOICE_FLAT : CHOICE_AUTO;
        if ((job_choice == CHOICE_FLAT) != vmi_ch4.config.flat_collectives)
            vmi_log(VMI_LOG_WARNING, "using -coll %s, as rank 0 does",
                    job_choice == CHOICE_FLAT ? "flat" : "auto");
    }
    return job_choice == CHOICE_FLAT;
}

/* NULL if the communicator holds a process of another job. */
static const struct vmi_layout *find_layout(MPIR_Comm *comm)
{
    const struct vmi_roster *roster = &vmi_ch4.job->roster;
    uint32_t size = (uint32_t) comm->local_size;
    struct vmi_place *places = vmi_allocate(size * sizeof *places);
    for (int rank = 0; rank < comm->local_size; rank++) {
        int job = 0, job_rank = 0;
        MPIDIU_comm_rank_to_pid(comm, rank, &job_rank, &job);
        if (job != 0) {
            free(places);
            return NULL;
        }
        places[rank] = (struct vmi_place){vmi_roster_site(roster, (uint32_t) job_rank),
                                          roster->host_of_rank[job_rank]};
    }
    const struct vmi_layout *layout = vmi_layout_share(places, size);
    free(places);
    return layout;
}

struct vmi_ch4_collectives *vmi_ch4_collectives_create(MPIR_Comm *comm)
{
    struct vmi_ch4_collectives *collectives = vmi_allocate_zeroed(1, sizeof *collectives);
    if (comm->comm_kind == MPIR_COMM_KIND__INTRACOMM && !vmi_ch4_has_guests(comm) && !job_is_flat())
        collectives->layout = find_layout(comm);
    if (collectives->layout && collectives->layout->host_count == 1 && comm->local_size > 1)
        collectives->use_before_area = VMI_CH4_USE_BEFORE_AREA;
    comm->dev.ch4.netmod.vmi.collectives = collectives;
    return collectives;
}

int MPIDI_VMI_mpi_comm_commit_pre_hook(MPIR_Comm *comm)
{
    vmi_ch4_routes_forget();
    comm->dev.ch4.netmod.vmi.collectives = NULL;
    return MPI_SUCCESS;
}

int MPIDI_VMI_mpi_comm_free_hook(MPIR_Comm *comm)
{
    vmi_ch4_guests_on_comm_free(comm);
    const struct vmi_match unwanted = {vmi_ch4_bits(comm->recvcontext_id, 0), VMI_LOW_BITS,
                                       VMI_ANY_PEER, 0};
    vmi_engine_drop(vmi_ch4.engine, &unwanted);
    vmi_ch4_routes_forget();
    struct vmi_ch4_collectives *collectives = comm->dev.ch4.netmod.vmi.collectives;
    if (!collectives)
        return MPI_SUCCESS;
    if (collectives->area)
        vmi_ch4_shm_coll_close(collectives->area);
    if (collectives->layout)
        vmi_layout_release(collectives->layout);
    free(collectives);
    comm->dev.ch4.netmod.vmi.collectives = NULL;
    return MPI_SUCCESS;
}

void vmi_ch4_collectives_start(void)
{
    job_choice = CHOICE_UNKNOWN;
    vmi_ch4_operations_start();
    vmi_ch4_shm_coll_start();
}

void vmi_ch4_collectives_stop(void)
{
    vmi_ch4_operations_stop();
}
