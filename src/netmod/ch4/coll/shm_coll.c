#include "netmod/ch4/coll/shm_coll.h"

#include "netmod/ch4/host_memory.h"
#include "util/log.h"
#include "util/memory.h"

/* A call counts as one use, and as one more for each so many bytes. */
enum { BYTES_PER_USE = 16384 };
/* Bounds a process's mappings and memory. Further communicators use messages. */
enum { AREA_LIMIT = 32 };
/* A rank that never has to wait must still serve the ranks outside its communicator. */
enum { CALLS_BETWEEN_POLLS = 64 };
/* Asking costs both ranks a cache miss, and a wait makes more steps than this before it sleeps. */
enum { STEPS_BEFORE_ASKING = 24 };

struct mapped_area {
    struct vmi_shm_coll area;
    struct vmi_shared_memory memory;
    struct vmi_list waiting;
    MPIR_Comm *comm;
    uint64_t call_count;
};

static unsigned area_count;
static struct vmi_list waiting_areas = {&waiting_areas, &waiting_areas};
static struct vmi_progress_hook watcher;

static struct mapped_area *shared(struct vmi_shm_coll *area)
{
    return VMI_CONTAINER_OF(area, struct mapped_area, area);
}

static unsigned watch_areas(struct vmi_progress_hook *hook VMI_UNUSED)
{
    unsigned count = 0;
    vmi_list_for_each (node, &waiting_areas)
        if (vmi_shm_coll_has_news(&VMI_CONTAINER_OF(node, struct mapped_area, waiting)->area)) {
            vmi_list_remove(node);
            count++;
        }
    return count;
}

static void wait_for_news(struct vmi_shm_coll *area)
{
    struct vmi_list *node = &shared(area)->waiting;
    vmi_list_append(&waiting_areas, node);
    MPIDI_VMI_wait_t wait = {{0}};
    for (uint64_t step = 0; !vmi_shm_coll_has_news(area); step++) {
        if (step == STEPS_BEFORE_ASKING)
            vmi_shm_coll_ask_to_be_woken(area);
        vmi_ch4_wait_step(&wait);
    }
    vmi_list_remove(node);
}

static void wake(struct vmi_shm_coll *area, uint32_t rank)
{
    vmi_vc_nudge(vmi_ch4_vc(shared(area)->comm, (int) rank));
}

static const struct vmi_shm_coll_ops ops = {wait_for_news, wake};

VMI_NOINLINE int vmi_ch4_shm_coll_error(const struct vmi_shm_coll *area)
{
    if (!area->has_failed)
        return MPI_SUCCESS;
    if (!area->misfit)
        return vmi_ch4_error(
            MPI_ERR_OTHER, "this collective failed at a rank that passed its data on to this one");
    char text[128];
    snprintf(text, sizeof text,
             "another rank passed %llu bytes, which this rank's arguments do not call for",
             (unsigned long long) area->misfit);
    return vmi_ch4_error(MPI_ERR_OTHER, text);
}

int vmi_ch4_shm_coll_end_call(struct vmi_shm_coll *area)
{
    if (++shared(area)->call_count % CALLS_BETWEEN_POLLS == 0)
        MPID_Progress_test(NULL);
    if (VMI_LIKELY(!area->has_failed))
        return MPI_SUCCESS;
    int error = vmi_ch4_shm_coll_error(area);
    area->has_failed = false;
    area->misfit = 0;
    return error;
}

static bool may_have_area(void)
{
    const struct vmi_link_config *host = &vmi_ch4.config.links[VMI_LINK_HOST];
    return area_count <= AREA_LIMIT && host->devices[0].kind == VMI_DEVICE_SHM;
}

/* The library's own calls are not the application's. */
static void uncount_calls(const MPIR_Comm *comm, unsigned calls)
{
    if (comm->hierarchy_kind <= MPIR_COMM_HIERARCHY_KIND__PARENT)
        vmi_engine_counters(vmi_ch4.engine)->collective_calls -= calls;
}

/* Collective. For free, and NULL where seats make no difference. */
static struct vmi_seat *gather_seats(MPIR_Comm *comm)
{
    if (comm->local_size <= VMI_GROUP_BRANCHES)
        return NULL;
    struct vmi_seat *seats = vmi_allocate_zeroed((size_t) comm->local_size, sizeof *seats);
    seats[comm->rank] = vmi_seat_here();
    MPIR_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, seats, sizeof *seats, MPI_BYTE, comm, MPIR_ERR_NONE);
    uncount_calls(comm, 1);
    return seats;
}

/* All of this communicator is on one host. */
static struct vmi_shm_coll *open_area(MPIR_Comm *comm)
{
    struct mapped_area *made = vmi_allocate_zeroed(1, sizeof *made);
    area_count++;
    made->comm = comm;
    struct vmi_error error;
    bool all_have_it =
        vmi_ch4_host_memory_open(comm, vmi_shm_coll_memory_size((uint32_t) comm->local_size),
                                 may_have_area(), NULL, &made->memory, &error);
    if (error.text[0])
        vmi_log(VMI_LOG_WARNING, "collectives will use messages: %s", error.text);
    uncount_calls(comm, 2);
    if (!all_have_it) {
        vmi_ch4_shm_coll_close(&made->area);
        return NULL;
    }
    struct vmi_seat *seats = gather_seats(comm);
    vmi_shm_coll_init(&made->area, &ops, made->memory.base, seats, (uint32_t) comm->rank,
                      (uint32_t) comm->local_size);
    free(seats);
    return &made->area;
}

void vmi_ch4_shm_coll_count_use(MPIR_Comm *comm, const struct vmi_coll_call *call)
{
    struct vmi_ch4_collectives *collectives = vmi_ch4_collectives_of(comm);
    bool scatters = call->collective == VMI_SCATTER;
    /* All ranks must count alike, even if one gives a block that does not fit. */
    uint64_t block = scatters ? call->input.size : call->output.size;
    uint64_t size = block > 0 ? block : call->size;
    collectives->use_before_area -= VMI_MIN(1 + size / BYTES_PER_USE, collectives->use_before_area);
    if (collectives->use_before_area > 0)
        return;
    MPIR_Comm *here = collectives->layout->host_count == 1 ? comm : comm->node_comm;
    if (here && (uint32_t) here->local_size == collectives->ranks_here)
        collectives->area = open_area(here);
}

void vmi_ch4_shm_coll_close(struct vmi_shm_coll *area)
{
    if (shared(area)->memory.base)
        vmi_shared_memory_close(&shared(area)->memory);
    vmi_shm_coll_free(area);
    free(shared(area));
    area_count--;
}

void vmi_ch4_shm_coll_start(void)
{
    watcher.run = watch_areas;
    vmi_progress_add_hook(vmi_ch4.engine, &watcher);
}
