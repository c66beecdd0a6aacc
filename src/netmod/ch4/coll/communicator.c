#include "netmod/ch4/coll/communicator.h"

#include "coll/plan/layout_cache.h"
#include "netmod/ch4/coll/hooks.h"
#include "netmod/ch4/coll/operation.h"
#include "netmod/ch4/coll/shm_coll.h"
#include "netmod/ch4/dynamic/guests.h"
#include "netmod/ch4/p2p/routes.h"
#include "util/log.h"
#include "util/memory.h"

static struct {
    bool is_known;
    struct vmi_ch4_traits traits;
} first_rank;

/* Subjobs may have been started with different flags, so rank 0's hold for all. */
static const struct vmi_ch4_traits *choices_of_job(void)
{
    const struct vmi_ch4_traits *traits = &first_rank.traits;
    if (first_rank.is_known)
        return traits;
    first_rank.traits = vmi_ch4_traits_of(0);
    first_rank.is_known = true;
    if (traits->has_flat_collectives != vmi_ch4.config.flat_collectives)
        vmi_log(VMI_LOG_WARNING, "using -coll %s, as rank 0 does",
                traits->has_flat_collectives ? "flat" : "auto");
    if (traits->reorders != vmi_ch4.config.reorder)
        vmi_log(VMI_LOG_WARNING, "running %s -reorder, as rank 0 does",
                traits->reorders ? "with" : "without");
    return traits;
}

struct vmi_place *vmi_ch4_places_of(MPIR_Comm *comm)
{
    if (vmi_ch4_has_guests(comm))
        return NULL;
    const struct vmi_roster *roster = &vmi_ch4.job->roster;
    struct vmi_place *places = vmi_allocate((size_t) comm->remote_size * sizeof *places);
    for (int rank = 0; rank < comm->remote_size; rank++) {
        int job = 0, job_rank = 0;
        MPIDIU_comm_rank_to_pid(comm, rank, &job_rank, &job);
        if (job != 0) {
            free(places);
            return NULL;
        }
        places[rank] = (struct vmi_place){vmi_roster_site(roster, (uint32_t) job_rank),
                                          roster->host_of_rank[job_rank]};
    }
    return places;
}

/* Takes over the places. */
static const struct vmi_layout *layout_of(struct vmi_place *places, int size)
{
    const struct vmi_layout *layout = places ? vmi_layout_share(places, (uint32_t) size) : NULL;
    free(places);
    return layout;
}

static bool are_all_here(const struct vmi_place *places, int size)
{
    const struct vmi_roster *roster = &vmi_ch4.job->roster;
    uint32_t here = vmi_roster_site(roster, roster->rank);
    for (int rank = 0; rank < size; rank++)
        if (places[rank].site != here)
            return false;
    return true;
}

static void find_both_groups(MPIR_Comm *comm, struct vmi_ch4_collectives *collectives)
{
    struct vmi_place *other = vmi_ch4_places_of(comm), *own = NULL;
    if (other && (comm->local_comm || MPII_Setup_intercomm_localcomm(comm) == MPI_SUCCESS))
        own = vmi_ch4_places_of(comm->local_comm);
    if (!own || (are_all_here(own, comm->local_size) && are_all_here(other, comm->remote_size))) {
        free(own);
        free(other);
        return;
    }
    collectives->own_group = layout_of(own, comm->local_size);
    collectives->other_group = layout_of(other, comm->remote_size);
}

struct vmi_ch4_collectives *vmi_ch4_collectives_create(MPIR_Comm *comm)
{
    struct vmi_ch4_collectives *collectives = vmi_allocate_zeroed(1, sizeof *collectives);
    if (!vmi_ch4_has_guests(comm) && !choices_of_job()->has_flat_collectives) {
        if (comm->comm_kind == MPIR_COMM_KIND__INTRACOMM)
            collectives->layout = layout_of(vmi_ch4_places_of(comm), comm->local_size);
        else
            find_both_groups(comm, collectives);
    }
    const struct vmi_layout *layout = collectives->layout;
    if (layout)
        collectives->ranks_here = vmi_span_size(
            vmi_layout_host(layout, layout->host_at[layout->position_of[comm->rank]]));
    if (collectives->ranks_here > 1)
        collectives->use_before_area = VMI_CH4_USE_BEFORE_AREA;
    comm->dev.ch4.netmod.vmi.collectives = collectives;
    return collectives;
}

bool vmi_ch4_spans_sites(MPIR_Comm *comm)
{
    const struct vmi_ch4_collectives *collectives = vmi_ch4_collectives_of(comm);
    return collectives->layout ? collectives->layout->site_count > 1
                               : collectives->other_group != NULL;
}

bool vmi_ch4_reorders(MPIR_Comm *comm)
{
    return comm->comm_kind == MPIR_COMM_KIND__INTRACOMM && !vmi_ch4_has_guests(comm) &&
           choices_of_job()->reorders;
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
    if (collectives->other_group) {
        vmi_layout_release(collectives->own_group);
        vmi_layout_release(collectives->other_group);
    }
    free(collectives);
    comm->dev.ch4.netmod.vmi.collectives = NULL;
    return MPI_SUCCESS;
}

void vmi_ch4_collectives_start(void)
{
    first_rank.is_known = false;
    vmi_ch4_operations_start();
    vmi_ch4_shm_coll_start();
}

void vmi_ch4_collectives_stop(void)
{
    vmi_ch4_operations_stop();
}
