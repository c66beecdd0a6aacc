/* use_file write|read|per-site PATH: each rank writes its number at its place in the file, or
 * checks it. per-site writes one file for each site. Each prints how it reaches the file. Exits
 * with 3 if the file cannot be opened. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static MPI_Comm own_site(void)
{
    MPI_Info info = MPI_INFO_NULL;
    MPI_Comm site = MPI_COMM_NULL;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_hw_resource_type", "site");
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &site);
    MPI_Info_free(&info);
    return site;
}

static void print_way(MPI_File file)
{
    MPI_Info info = MPI_INFO_NULL;
    char type[MPI_MAX_INFO_VAL] = "";
    int found = 0;
    MPI_File_get_info(file, &info);
    MPI_Info_get_string(info, "romio_filesystem_type", &(int){sizeof type}, type, &found);
    MPI_Info_free(&info);
    puts(strstr(type, "FORWARDED") ? "forwarded" : "direct");
}

static int use(MPI_File file, int rank, int reads)
{
    char expected = (char) ('0' + rank);
    char found = expected;
    if (reads)
        MPI_File_read_at_all(file, rank, &found, 1, MPI_CHAR, MPI_STATUS_IGNORE);
    else
        MPI_File_write_at_all(file, rank, &found, 1, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    return found != expected;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (argc != 3)
        return MPI_Abort(MPI_COMM_WORLD, 2);
    MPI_Comm comm = strcmp(argv[1], "per-site") == 0 ? own_site() : MPI_COMM_WORLD;
    int reads = strcmp(argv[1], "read") == 0;
    int rank = 0;
    int result = 3;
    MPI_File file = MPI_FILE_NULL;
    MPI_Comm_rank(comm, &rank);
    int error =
        MPI_File_open(comm, argv[2], reads ? MPI_MODE_RDONLY : MPI_MODE_WRONLY | MPI_MODE_CREATE,
                      MPI_INFO_NULL, &file);
    if (error == MPI_SUCCESS) {
        print_way(file);
        result = use(file, rank, reads);
    } else {
        char text[MPI_MAX_ERROR_STRING];
        int length = 0;
        MPI_Error_string(error, text, &length);
        printf("%s\n", text);
        fflush(stdout);
    }
    MPI_Finalize();
    return result;
}
