/* MPIX_Request_is_complete. */
#include "netmod/ch4/api/entry.h"

/* A persistent request stands for an operation only while it is active. */
static bool is_complete(MPIR_Request *request)
{
    return !MPIR_Request_is_active(request) || MPIR_Request_is_complete(request);
}

int PMPIX_Request_is_complete(MPI_Request request)
{
    if (request == MPI_REQUEST_NULL)
        return true;
    MPIR_Request *object;
    MPIR_Request_get_ptr(request, object);
    return !object || is_complete(object);
}
VMI_CH4_PROFILED(MPIX_Request_is_complete);
