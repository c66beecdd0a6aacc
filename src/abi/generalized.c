/* Generalized requests and their callbacks. */
#include "abi/entry.h"
#include "abi/handles.h"
#include "abi/status.h"
#include "util/memory.h"

#include <stdlib.h>

typedef int query_function(void *state, struct vmi_abi_status *status);

struct callbacks {
    query_function *query;
    MPI_Grequest_free_function *release;
    MPI_Grequest_cancel_function *cancel;
    void *state;
};

static int on_query(void *state, MPI_Status *native)
{
    const struct callbacks *callbacks = state;
    struct vmi_abi_status status = {
        .source = VMI_ABI_UNSET, .tag = VMI_ABI_UNSET, .error = VMI_ABI_UNSET};
    vmi_abi_status_store(native, &status);
    int error = callbacks->query(callbacks->state, &status);
    *native =
        (MPI_Status){status.count_lo, status.count_hi_and_cancelled, vmi_abi_rank_in(status.source),
                     vmi_abi_tag_in(status.tag), vmi_abi_error_in(status.error)};
    return vmi_abi_error_in(error);
}

static int on_free(void *state)
{
    struct callbacks *callbacks = state;
    int error = callbacks->release ? callbacks->release(callbacks->state) : MPI_SUCCESS;
    free(callbacks);
    return vmi_abi_error_in(error);
}

static int on_cancel(void *state, int is_complete)
{
    const struct callbacks *callbacks = state;
    return vmi_abi_error_in(callbacks->cancel(callbacks->state, is_complete));
}

VMI_ABI_FUNCTION(int, Grequest_start,
                 (query_function * query, MPI_Grequest_free_function *release,
                  MPI_Grequest_cancel_function *cancel, void *state, vmi_abi_handle *request))
{
    struct callbacks wanted = {query, release, cancel, state};
    struct callbacks *callbacks = vmi_duplicate(&wanted, sizeof wanted);
    MPI_Request native;
    int error = MPI_Grequest_start(query ? on_query : NULL, on_free, cancel ? on_cancel : NULL,
                                   callbacks, request ? &native : NULL);
    if (error || !request)
        free(callbacks);
    else
        *request = vmi_abi_request_out(native);
    return vmi_abi_error_out(error);
}
