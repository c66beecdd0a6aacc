/* What MPICH asks of its process manager. */
#include "netmod/ch4/glue.h"

#include "util/log.h"
#include "util/memory.h"

static void abort_job(const char *message)
{
    vmi_job_abort(1, message);
}

/* MPICH wants its nodes numbered in the order of their first ranks. */
static void describe_nodes(const struct vmi_roster *roster)
{
    int *node_of_host = vmi_allocate_zeroed(roster->host_count, sizeof(int)); /* plus one */
    MPIR_Process.node_map = vmi_allocate_zeroed(roster->size, sizeof(int));
    MPIR_Process.node_root_map = vmi_allocate_zeroed(roster->host_count, sizeof(int));
    MPIR_Process.node_local_map = vmi_allocate_zeroed(roster->size, sizeof(int));
    MPIR_Process.num_nodes = MPIR_Process.local_size = 0;
    for (uint32_t rank = 0; rank < roster->size; rank++) {
        int *node = &node_of_host[roster->host_of_rank[rank]];
        if (*node == 0) {
            MPIR_Process.node_root_map[MPIR_Process.num_nodes] = (int) rank;
            *node = ++MPIR_Process.num_nodes;
        }
        MPIR_Process.node_map[rank] = *node - 1;
        if (rank == roster->rank)
            MPIR_Process.local_rank = MPIR_Process.local_size;
        if (vmi_roster_link_class(roster, rank) == VMI_LINK_HOST)
            MPIR_Process.node_local_map[MPIR_Process.local_size++] = (int) rank;
    }
    free(node_of_host);
}

int MPIR_pmi_init(void)
{
    struct vmi_error error;
    vmi_log_start("MPI_Init", 0);
    if (vmi_job_join(&vmi_ch4.job, &error) != VMI_OK)
        vmi_fatal("%s", error.text);
    vmi_log_on_fatal(abort_job);
    if (vmi_config_load(&vmi_ch4.config, &error) != VMI_OK)
        vmi_job_abort(2, error.text);

    const struct vmi_roster *roster = &vmi_ch4.job->roster;
    char name[32];
    snprintf(name, sizeof name, "rank %u", roster->rank);
    vmi_log_start(name, vmi_ch4.config.verbosity);
    MPIR_Process.rank = (int) roster->rank;
    MPIR_Process.size = (int) roster->size;
    MPIR_Process.appnum = (int) vmi_ch4.job->application;
    MPIR_Process.has_parent = vmi_job_parent_port() != NULL;
    describe_nodes(roster);
    return MPI_SUCCESS;
}

void MPIR_pmi_finalize(void)
{
    vmi_log_on_fatal(NULL);
    vmi_job_leave();
    vmi_ch4.job = NULL;
    free(MPIR_Process.node_map);
    free(MPIR_Process.node_root_map);
    free(MPIR_Process.node_local_map);
}

void MPIR_pmi_abort(int exit_code, const char *error_msg)
{
    if (vmi_ch4.job)
        vmi_job_abort(exit_code, error_msg);
    exit(exit_code);
}

/* MPICH asks for this once, to hold ranks for a debugger; the exchange of addresses has done
 * that. */
int MPIR_pmi_barrier(void)
{
    return MPI_SUCCESS;
}

int MPIR_pmi_get_universe_size(int *universe_size)
{
    *universe_size = (int) vmi_ch4.job->universe_size;
    return MPI_SUCCESS;
}

/* MPICH asks for a file of hwloc's, kinds of memory other than the host's, and failed ranks. There
 * are none: a failed rank ends the job. */
char *MPIR_pmi_get_jobattr(const char *key VMI_UNUSED)
{
    return NULL;
}

int MPIR_pmi_has_local_cliques(void)
{
    return false;
}
