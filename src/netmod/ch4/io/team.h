/* The ranks of one site that reach a forwarded file in the same way. In a collective read or write
 * they join their pieces at a gatherer on each of their hosts. */
#ifndef VMI_NETMOD_CH4_IO_TEAM_H
#define VMI_NETMOD_CH4_IO_TEAM_H

#include "netmod/ch4/io/access.h"

enum { VMI_FILE_MOST_GATHERERS = 16 };

struct vmi_file_team {
    MPI_Comm comm;
    int size, gatherer_count;
    int gatherers[VMI_FILE_MOST_GATHERERS];
    bool is_gatherer;
};

/* Collective over comm, which has the team's ranks and which it takes. */
struct vmi_file_team *vmi_file_team_create(ADIO_File romio, MPI_Comm comm, bool leads_host);
void vmi_file_team_free(struct vmi_file_team *team);

/* Collective over the team. NULL if each rank had better make its own access. Else, for the caller
 * to free, the offset at which each rank starts, or UINT64_MAX if it has no data. */
uint64_t *vmi_file_team_plan(ADIO_File romio, enum vmi_file_operation operation,
                             const struct vmi_file_access *access);

#endif
