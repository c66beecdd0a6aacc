/* Sets of ranks, written as "0-3,7", and texts that many ranks have in common. */
#ifndef VMI_LAUNCH_RANK_SETS_H
#define VMI_LAUNCH_RANK_SETS_H

#include "util/status.h"

#include <stdbool.h>
#include <stdint.h>

/* members has a flag for each of size ranks. Release the text with free. */
char *vmi_rank_set_text(const bool *members, uint32_t size);
/* Also takes "all". */
vmi_status vmi_rank_set_parse(const char *text, uint32_t size, bool *members,
                              struct vmi_error *error);

/* Gives each different text once, with the set of its ranks in brackets before each line. Lines
 * with which all texts begin come first, and those with which all end come last. Ranks whose text
 * is NULL are left out. */
char *vmi_rank_texts_merge(char *const *texts, uint32_t size);

#endif
