/* Numbers of processors, as users write them: "0-3,8". */
#ifndef VMI_LAUNCH_NUMBER_LIST_H
#define VMI_LAUNCH_NUMBER_LIST_H

#include <hwloc.h>
#include <stdbool.h>

/* False if the text is anything else. hwloc's own reader takes "010" for 8, and "3-" for all from 3
 * up. */
bool vmi_number_list_parse(const char *text, hwloc_bitmap_t numbers);

#endif
