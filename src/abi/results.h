/* Converts, in place, the results whose meaning depends on another argument. */
#ifndef VMI_ABI_RESULTS_H
#define VMI_ABI_RESULTS_H

#include "abi/handles.h"

#include <stdbool.h>

void vmi_abi_convert_attribute(int keyval, void *attribute, bool is_found);
/* The integers of MPI_Type_get_contents. */
void vmi_abi_convert_contents(vmi_abi_handle datatype, int *integers);
void vmi_abi_convert_detached(void *buffer_address);
/* Only the root knows how many there are; elsewhere command_count is 0. */
void vmi_abi_convert_spawn_errors(int command_count, const int *process_counts, int *errors);

#endif
