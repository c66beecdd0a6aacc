#include "abi/results.h"

#include "abi/values.h"

#define REPOINT(attribute, kind)                                                                   \
    repoint(attribute, vmi_abi_native_##kind, vmi_abi_standard_##kind,                             \
            VMI_COUNT_OF(vmi_abi_native_##kind))

/* A predefined attribute is the address of an integer, which has to outlive the call. */
static void repoint(const int **attribute, const int *native, const int *standard, int count)
{
    int index = vmi_abi_find(**attribute, native, count);
    if (index >= 0)
        *attribute = &standard[index];
}

void vmi_abi_convert_attribute(int keyval, void *attribute, bool is_found)
{
    if (!is_found)
        return;
    int native = vmi_abi_keyval_in(keyval);
    if (native == MPI_HOST || native == MPI_IO)
        REPOINT(attribute, rank);
    else if (native == MPI_WIN_CREATE_FLAVOR)
        REPOINT(attribute, flavor);
    else if (native == MPI_WIN_MODEL)
        REPOINT(attribute, model);
}

/* Counts from the end, since a type that was made with large counts has fewer integers in front. */
void vmi_abi_convert_contents(vmi_abi_handle datatype, int *integers)
{
    MPI_Count count, addresses, large_counts, datatypes;
    int combiner;
    MPI_Type_get_envelope_c(vmi_abi_datatype_in(datatype), &count, &addresses, &large_counts,
                            &datatypes, &combiner);
    if (combiner != MPI_COMBINER_SUBARRAY && combiner != MPI_COMBINER_DARRAY)
        return;
    int *order = &integers[count - 1];
    *order = vmi_abi_order_out(*order);
    if (combiner != MPI_COMBINER_DARRAY)
        return;
    int dimensions = integers[2];
    int *block_sizes = order - 2 * dimensions, *distributions = block_sizes - dimensions;
    for (int i = 0; i < dimensions; i++) {
        distributions[i] = vmi_abi_distribution_out(distributions[i]);
        block_sizes[i] = vmi_abi_block_size_out(block_sizes[i]);
    }
}

void vmi_abi_convert_detached(void *buffer_address)
{
    void **buffer = buffer_address;
    if (*buffer == MPI_BUFFER_AUTOMATIC)
        *buffer = (void *) VMI_ABI_MPI_BUFFER_AUTOMATIC;
}

void vmi_abi_convert_spawn_errors(int command_count, const int *process_counts, int *errors)
{
    if (!process_counts || errors == MPI_ERRCODES_IGNORE)
        return;
    for (int command = 0; command < command_count; command++)
        for (int i = 0; i < process_counts[command]; i++, errors++)
            *errors = vmi_abi_error_out(*errors);
}
