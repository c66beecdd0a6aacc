/* For a job whose first and last ranks are on unlike processors. What they have in common arrives
 * unchanged, and long double is refused wherever it could pass between them. */
#include "netmod/check.h"

#include <complex.h>
#include <float.h>
#include <stddef.h>

struct record {
    char letter;
    long double value;
};

static void expect_refusal(int code, const char *name)
{
    char text[MPI_MAX_ERROR_STRING];
    int class = 0;
    MPI_Error_class(code, &class);
    MPI_Error_string(code, text, &(int){0});
    if (class != MPI_ERR_TYPE || !strstr(text, name))
        check_failed(__FILE__, __LINE__, text);
}

static MPI_Datatype vector_of_records(void)
{
    MPI_Datatype record, vector;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, offsetof(struct record, value)},
                           (MPI_Datatype[]){MPI_CHAR, MPI_LONG_DOUBLE}, &record);
    MPI_Type_vector(1, 1, 1, record, &vector);
    MPI_Type_free(&record);
    MPI_Type_commit(&vector);
    return vector;
}

static void refuse_on(MPI_Comm comm, int partner)
{
    long double values[4] = {0};
    MPI_Datatype records = vector_of_records();
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    /* The second call of a kind would take the short path. */
    for (int round = 0; round < 2; round++)
        expect_refusal(MPI_Send(values, 1, MPI_LONG_DOUBLE, partner, 0, comm), "MPI_LONG_DOUBLE");
    expect_refusal(MPI_Recv(values, 1, records, partner, 0, comm, MPI_STATUS_IGNORE),
                   "MPI_LONG_DOUBLE");
    expect_refusal(MPI_Allreduce(values, values + 2, 1, MPI_LONG_DOUBLE_INT, MPI_MAXLOC, comm),
                   "MPI_LONG_DOUBLE_INT");
    expect_refusal(MPI_Pack(values, 1, MPI_C_LONG_DOUBLE_COMPLEX, values + 2, 32, &(int){0}, comm),
                   "MPI_C_LONG_DOUBLE_COMPLEX");
    MPI_Type_free(&records);
}

static void refuse_in_a_window(int partner)
{
    long double value = 0;
    void *base;
    MPI_Win window;
    MPI_Win_allocate(sizeof value, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, window);
    expect_refusal(MPI_Put(&value, 1, MPI_LONG_DOUBLE, partner, 0, 1, MPI_LONG_DOUBLE, window),
                   "MPI_LONG_DOUBLE");
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void pass_in_external32(int partner)
{
    uint8_t out[16], in[16];
    long double value = world_rank() + 0x1p-60L;
    MPI_Pack_external("external32", &value, 1, MPI_LONG_DOUBLE, out, sizeof out, &(MPI_Aint){0});
    MPI_Sendrecv(out, sizeof out, MPI_BYTE, partner, 0, in, sizeof in, MPI_BYTE, partner, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Unpack_external("external32", in, sizeof in, &(MPI_Aint){0}, &value, 1, MPI_LONG_DOUBLE);
    CHECK(value == partner + 0x1p-60L);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int size = world_size(), partner = size - 1 - world_rank(), alike_count = 0;
    double complex sum = 1 + 2 * I;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_C_DOUBLE_COMPLEX, MPI_SUM, MPI_COMM_WORLD);
    CHECK(sum == size + 2 * size * I);
    refuse_on(MPI_COMM_WORLD, partner);
    refuse_in_a_window(partner);
    pass_in_external32(partner);

    MPI_Comm alike, between;
    long double total = 1;
    MPI_Comm_split(MPI_COMM_WORLD, LDBL_MANT_DIG, 0, &alike);
    MPI_Comm_size(alike, &alike_count);
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_LONG_DOUBLE, MPI_SUM, alike);
    CHECK(alike_count == size / 2 && total == alike_count);
    MPI_Intercomm_create(alike, 0, MPI_COMM_WORLD, world_rank() < size / 2 ? size / 2 : 0, 0,
                         &between);
    refuse_on(between, 0);
    MPI_Comm_free(&between);
    MPI_Comm_free(&alike);
    return finish();
}
