/* Defines a function of the standard ABI.
 *
 * The C files here see the native mpi.h, and MPI_Send in them is the native function: the build
 * renames it to what libvmi_abi_core exports. Only these symbols have the standard names. */
#ifndef VMI_ABI_ENTRY_H
#define VMI_ABI_ENTRY_H

/* The symbol PMPI_name, and MPI_name, which a profiling library may take over. A body follows. */
#define VMI_ABI_FUNCTION(result, name, parameters)                                                 \
    result vmi_abi_##name parameters __asm__("PMPI_" #name)                                        \
        __attribute__((visibility("default")));                                                    \
    result vmi_abi_profiled_##name parameters __asm__("MPI_" #name)                                \
        __attribute__((visibility("default"), weak, alias("PMPI_" #name)));                        \
    result vmi_abi_##name parameters

#endif
