/* Collective writes to a forwarded file. The ranks of a site that reach the file in the same way
 * are a team, which joins its pieces at one rank of each of its hosts, and writes them from there.
 */
#ifndef VMI_NETMOD_CH4_IO_GATHER_H
#define VMI_NETMOD_CH4_IO_GATHER_H

#include "netmod/ch4/io/access.h"

/* Both are collective over the file's communicator. Ranks that give the same number are a team. */
struct vmi_file_team *vmi_file_team_create(ADIO_File romio, int number, bool leads_host);
void vmi_file_team_free(struct vmi_file_team *team);

/* Collective over the team: false if each rank had better write its own data. */
bool vmi_file_team_should_gather(ADIO_File romio);
/* Collective over the team. Returns an errno, at the ranks that met it. */
int vmi_file_team_write(ADIO_File romio, struct vmi_file_access *access);

#endif
