/* Handles as integers. They are the same integers as Fortran's. */
#include "netmod/ch4/api/entry.h"

#define CONVERSIONS(kind, type, handle)                                                            \
    int PMPI_##kind##_toint(type handle)                                                           \
    {                                                                                              \
        return PMPI_##kind##_c2f(handle);                                                          \
    }                                                                                              \
    type PMPI_##kind##_fromint(int(handle))                                                        \
    {                                                                                              \
        return PMPI_##kind##_f2c(handle);                                                          \
    }                                                                                              \
    VMI_CH4_PROFILED(MPI_##kind##_toint);                                                          \
    VMI_CH4_PROFILED(MPI_##kind##_fromint)

CONVERSIONS(Comm, MPI_Comm, comm);
CONVERSIONS(Errhandler, MPI_Errhandler, errhandler);
CONVERSIONS(File, MPI_File, file);
CONVERSIONS(Group, MPI_Group, group);
CONVERSIONS(Info, MPI_Info, info);
CONVERSIONS(Message, MPI_Message, message);
CONVERSIONS(Op, MPI_Op, op);
CONVERSIONS(Request, MPI_Request, request);
CONVERSIONS(Session, MPI_Session, session);
CONVERSIONS(Type, MPI_Datatype, datatype);
CONVERSIONS(Win, MPI_Win, win);
