/* The addresses of a job's ranks, in memory that vmieyes shares with those of its host. PMIx would
 * make a round trip to the daemon for each one that a rank looks up. */
#ifndef VMI_UTIL_JOB_ADDRESS_BOOK_H
#define VMI_UTIL_JOB_ADDRESS_BOOK_H

#include "util/shared/shared_memory.h"
#include "util/wire.h"

/* The entries of several writers may be joined, in any order. */
void vmi_address_book_add(struct vmi_writer *entries, uint32_t rank, const void *address,
                          size_t size);
vmi_status vmi_address_book_create(struct vmi_reader entries, uint32_t rank_count,
                                   struct vmi_shared_memory *book, struct vmi_shared_name *name,
                                   struct vmi_error *error);
/* The reader has failed if there is no such entry. */
struct vmi_reader vmi_address_book_find(const struct vmi_shared_memory *book, uint32_t rank);

#endif
