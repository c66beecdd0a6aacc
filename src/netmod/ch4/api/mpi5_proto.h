/* The functions of MPI 5.0 and MPICH 5 that MPICH 4.2.1 lacks. The installed mpi.h includes this.
 */
#ifndef VMI_MPI5_PROTO_H
#define VMI_MPI5_PROTO_H

#define VMI_MPI_FUNCTION(result, name, parameters)                                                 \
    result name parameters __attribute__((visibility("default")));                                 \
    result P##name parameters __attribute__((visibility("default")));

/* The version is -1.-1: this library has MPICH's ABI, and not the standard one. */
VMI_MPI_FUNCTION(int, MPI_Abi_get_version, (int *abi_major, int *abi_minor))
VMI_MPI_FUNCTION(int, MPI_Abi_get_info, (MPI_Info * info))
VMI_MPI_FUNCTION(int, MPI_Abi_get_fortran_info, (MPI_Info * info))
VMI_MPI_FUNCTION(int, MPI_Abi_get_fortran_booleans,
                 (int logical_size, void *logical_true, void *logical_false, int *is_set))
/* These two raise MPI_ERR_ABI, since the library was built with its Fortran compiler's values. */
VMI_MPI_FUNCTION(int, MPI_Abi_set_fortran_info, (MPI_Info info))
VMI_MPI_FUNCTION(int, MPI_Abi_set_fortran_booleans,
                 (int logical_size, void *logical_true, void *logical_false))

VMI_MPI_FUNCTION(int, MPI_Comm_toint, (MPI_Comm comm))
VMI_MPI_FUNCTION(MPI_Comm, MPI_Comm_fromint, (int comm))
VMI_MPI_FUNCTION(int, MPI_Errhandler_toint, (MPI_Errhandler errhandler))
VMI_MPI_FUNCTION(MPI_Errhandler, MPI_Errhandler_fromint, (int errhandler))
VMI_MPI_FUNCTION(int, MPI_File_toint, (MPI_File file))
VMI_MPI_FUNCTION(MPI_File, MPI_File_fromint, (int file))
VMI_MPI_FUNCTION(int, MPI_Group_toint, (MPI_Group group))
VMI_MPI_FUNCTION(MPI_Group, MPI_Group_fromint, (int group))
VMI_MPI_FUNCTION(int, MPI_Info_toint, (MPI_Info info))
VMI_MPI_FUNCTION(MPI_Info, MPI_Info_fromint, (int info))
VMI_MPI_FUNCTION(int, MPI_Message_toint, (MPI_Message message))
VMI_MPI_FUNCTION(MPI_Message, MPI_Message_fromint, (int message))
VMI_MPI_FUNCTION(int, MPI_Op_toint, (MPI_Op op))
VMI_MPI_FUNCTION(MPI_Op, MPI_Op_fromint, (int op))
VMI_MPI_FUNCTION(int, MPI_Request_toint, (MPI_Request request))
VMI_MPI_FUNCTION(MPI_Request, MPI_Request_fromint, (int request))
VMI_MPI_FUNCTION(int, MPI_Session_toint, (MPI_Session session))
VMI_MPI_FUNCTION(MPI_Session, MPI_Session_fromint, (int session))
VMI_MPI_FUNCTION(int, MPI_Type_toint, (MPI_Datatype datatype))
VMI_MPI_FUNCTION(MPI_Datatype, MPI_Type_fromint, (int datatype))
VMI_MPI_FUNCTION(int, MPI_Win_toint, (MPI_Win win))
VMI_MPI_FUNCTION(MPI_Win, MPI_Win_fromint, (int win))

/* Makes no progress, and leaves the request as it is. */
VMI_MPI_FUNCTION(int, MPIX_Request_is_complete, (MPI_Request request))

#undef VMI_MPI_FUNCTION

#endif
