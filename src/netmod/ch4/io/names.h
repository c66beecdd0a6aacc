/* MPI_File_delete has no communicator to say whose file a name means. So both ends remember the
 * names of the files that were last forwarded, also after they are closed. Call these under the
 * global lock. */
#ifndef VMI_NETMOD_CH4_IO_NAMES_H
#define VMI_NETMOD_CH4_IO_NAMES_H

#include "netmod/ch4/io/call.h"

/* One that no other rank can guess. */
uint64_t vmi_file_key_create(void);

/* At the rank that has the file: the key by which others may delete it, and the way back, which is
 * NULL for an unknown key. */
uint64_t vmi_file_names_offer(const char *path);
const char *vmi_file_names_offered(uint64_t key);
/* When the file is deleted, so that the key does not reach a later file of that name. */
void vmi_file_names_withdraw(const char *path);

/* At any rank, as it opens the path. owner is NULL if the file is on its own host. */
void vmi_file_names_set_owner(const char *path, const struct vmi_file_address *owner);
bool vmi_file_names_find_owner(const char *path, struct vmi_file_address *owner);

void vmi_file_names_stop(void);

#endif
