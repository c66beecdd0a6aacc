/* Counts beyond an int, in a buffered send, an exchange and one-sided calls. 2 ranks. */
#include "requests/cases.h"

#include <limits.h>

enum { STEP = 1 << 24 };
static const MPI_Count large = (MPI_Count) INT_MAX + 10;

/* Few pages are touched, so an unwritten buffer costs no memory. */
static char *marked(void)
{
    char *bytes = zeroed((size_t) large);
    for (MPI_Count at = large - 1; at >= 0; at -= STEP)
        bytes[at] = (char) (1 + at / STEP % 100);
    return bytes;
}

static void check_marks(char *bytes, int times)
{
    for (MPI_Count at = large - 1; at >= 0; at -= STEP)
        CHECK(bytes[at] == (char) (times * (1 + at / STEP % 100)));
    free(bytes);
}

static void buffered_send(void)
{
    char *bytes = is_upper() ? zeroed((size_t) large) : marked();
    MPI_Count count = large;
    if (is_upper()) {
        MPI_Request request;
        MPI_Status status;
        MPI_Isendrecv_c(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, bytes, large, MPI_BYTE, partner(), 0,
                        MPI_COMM_WORLD, &request);
        MPI_Wait(&request, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &count);
    } else {
        void *buffer;
        MPI_Count size;
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        MPI_Bsend_c(bytes, large, MPI_BYTE, partner(), 0, MPI_COMM_WORLD);
        MPI_Buffer_detach_c(&buffer, &size);
    }
    CHECK(count == large);
    check_marks(bytes, 1);
}

static void put_and_accumulate(void)
{
    char *bytes = is_upper() ? zeroed((size_t) large) : marked();
    MPI_Win win;
    MPI_Win_create(bytes, is_upper() ? large : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    if (!is_upper())
        MPI_Put_c(bytes, large, MPI_BYTE, partner(), 0, large, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    if (!is_upper())
        MPI_Accumulate_c(bytes, large, MPI_UINT8_T, partner(), 0, large, MPI_UINT8_T, MPI_SUM, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    check_marks(bytes, 1 + is_upper());
}

int main(int argc, char **argv)
{
    const struct test_case cases[] = {CASE(buffered_send), CASE(put_and_accumulate)};
    return run_cases(argc, argv, cases, LENGTH(cases));
}
