/* MPI_Comm_split_type, for a communicator of each site or host. */
#include "netmod/ch4/glue.h"

static int (*mpich_split_type)(MPIR_Comm *, int, int, MPIR_Info *, MPIR_Comm **);

static bool asks_for_sites(int split_type, MPIR_Info *info)
{
    char value[MPI_MAX_INFO_VAL + 1] = "";
    int found = 0;
    if (split_type == MPI_COMM_TYPE_HW_GUIDED && info)
        MPIR_Info_get_impl(info, "mpi_hw_resource_type", MPI_MAX_INFO_VAL, value, &found);
    return found && strcmp(value, "site") == 0;
}

/* Ranks that pass MPI_UNDEFINED go to MPICH, where they take part in one split, as here. */
static int split_by_type(MPIR_Comm *comm, int split_type, int key, MPIR_Info *info,
                         MPIR_Comm **result)
{
    if (split_type == MPI_COMM_TYPE_SHARED)
        return MPIR_Comm_split_type_node_topo(comm, key, info, result);
    if (!asks_for_sites(split_type, info))
        return mpich_split_type(comm, split_type, key, info, result);
    const struct vmi_roster *roster = &vmi_ch4.job->roster;
    uint32_t site = vmi_roster_site(roster, roster->rank);
    int error = MPIR_Comm_split_impl(comm, (int) site, key, result);
    if (error == MPI_SUCCESS && *result)
        MPL_strncpy((*result)->name, roster->site_names[site], MPI_MAX_OBJECT_NAME);
    return error;
}

int MPIDI_VMI_post_init(void)
{
    mpich_split_type = MPIR_Comm_fns->split_type;
    MPIR_Comm_fns->split_type = split_by_type;
    return MPI_SUCCESS;
}
