/* Prints a tunable and a counter, read through MPI_T, after rank 0 has sent three large messages.
 */
#include "check.h"

enum { LARGE = 100000 };

static void read_setting(const char *name, void *value)
{
    int index, count;
    MPI_T_cvar_handle handle;
    CHECK(MPI_T_cvar_get_index(name, &index) == MPI_SUCCESS);
    CHECK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) == MPI_SUCCESS);
    CHECK(MPI_T_cvar_read(handle, value) == MPI_SUCCESS);
    MPI_T_cvar_handle_free(&handle);
}

int main(int argc, char **argv)
{
    static char buffer[LARGE];
    int provided, index, count;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_Init(&argc, &argv);
    int rank = world_rank();
    unsigned long long chunk[3], bytes;
    char specfile[256];
    read_setting("VMI_RDMACHUNK", chunk);
    read_setting("VMI_SPECFILE", specfile);

    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    MPI_T_pvar_session_create(&session);
    CHECK(MPI_T_pvar_get_index("vmi_rendezvous_bytes", MPI_T_PVAR_CLASS_COUNTER, &index) ==
          MPI_SUCCESS);
    CHECK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count) == MPI_SUCCESS);
    for (int message = 0; message < 3; message++)
        if (rank == 0)
            MPI_Send(buffer, LARGE, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(buffer, LARGE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
    CHECK(MPI_T_pvar_read(session, handle, &bytes) == MPI_SUCCESS);
    printf("rank %d: specfile %s, rdmachunk %llu, rendezvous bytes %llu\n", rank, specfile,
           chunk[0], bytes);
    MPI_T_pvar_session_free(&session);
    return MPI_T_finalize();
}
