/* Failures that only our library is known to report in this way. Ends by taking too many callbacks.
 */
#include "compatibility/expect.h"

static int find_extent(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    (void) state;
    return MPI_Type_get_extent(type, &(MPI_Aint){0}, extent);
}

static int register_datarep(void)
{
    return MPI_Register_datarep("own", MPI_CONVERSION_FN_NULL, MPI_CONVERSION_FN_NULL, find_extent,
                                NULL);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    return_errors();
    MPI_Comm children;
    int errors[2];
    int error = MPI_Comm_spawn("./absent", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_SELF,
                               &children, errors);
    CHECK(error != MPI_SUCCESS && errors[0] == MPI_ERR_SPAWN && errors[1] == MPI_ERR_SPAWN);

    CHECK(register_datarep() == MPI_SUCCESS);
    CHECK(is_error(register_datarep(), MPI_ERR_DUP_DATAREP, ""));

    /* Each is the native ABI's wildcard, and means nothing in the standard one. */
    CHECK(is_error(MPI_Recv(NULL, 0, MPI_INT, -2, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE),
                   MPI_ERR_RANK, ""));
    CHECK(is_error(MPI_Recv(NULL, 0, MPI_INT, 0, -1, MPI_COMM_SELF, MPI_STATUS_IGNORE), MPI_ERR_TAG,
                   ""));

    /* These are never called, so any address will do. */
    for (uintptr_t count = 1; count < 1000; count++) {
        MPI_Op op;
        MPI_Op_create((MPI_User_function *) (count << 12), 1, &op);
        printf("operation %d\n", (int) count);
        fflush(stdout);
    }
    return finish();
}
