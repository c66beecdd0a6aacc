/* usage: late_receives SEED MESSAGES
 * One message at a time, somewhat above eagerlen, to a receiver that is early for a while and then
 * late. A sender that guesses wrongly has to send its data twice, whatever its datatype. */
#include "check.h"

enum { SHAPES = 3, RUN = 6, BLOCK = 12, STRIDE = 20, FEWEST_BLOCKS = 1400, MORE_BLOCKS = 9000 };
enum { SPAN = (FEWEST_BLOCKS + MORE_BLOCKS) * STRIDE, GO = 1 };

/* Contiguous; a vector, which we pack; and a struct, which MPICH packs. */
static MPI_Datatype make_type(int shape, int blocks)
{
    MPI_Datatype type, element;
    if (shape < 2) {
        MPI_Type_vector(blocks, BLOCK, shape == 0 ? BLOCK : STRIDE, MPI_BYTE, &type);
    } else {
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4},
                               (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &element);
        MPI_Type_create_hvector(blocks, 1, STRIDE, element, &type);
        MPI_Type_free(&element);
    }
    MPI_Type_commit(&type);
    return type;
}

static void send_one(uint8_t *buffer, uint64_t name, int shape, int blocks)
{
    MPI_Datatype type = make_type(shape, blocks);
    size_t stride = shape == 0 ? BLOCK : STRIDE;
    for (size_t at = 0; at < (size_t) blocks * BLOCK; at++)
        buffer[at / BLOCK * stride + at % BLOCK] = pattern_byte(name, at);
    MPI_Recv(NULL, 0, MPI_BYTE, 1, GO, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(buffer, 1, type, 1, 0, MPI_COMM_WORLD);
    MPI_Type_free(&type);
}

static void receive_one(uint8_t *buffer, uint64_t name, int blocks, int is_late)
{
    MPI_Request request;
    if (!is_late)
        MPI_Irecv(buffer, SPAN, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
    MPI_Send(NULL, 0, MPI_BYTE, 0, GO, MPI_COMM_WORLD);
    if (is_late) {
        MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(buffer, SPAN, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
    }
    MPI_Status status;
    int size;
    MPI_Wait(&request, &status);
    MPI_Get_count(&status, MPI_BYTE, &size);
    CHECK(size == blocks * BLOCK);
    for (size_t at = 0; at < (size_t) size; at++)
        CHECK(buffer[at] == pattern_byte(name, at));
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 3 && world_size() == 2);
    uint8_t *buffer = zeroed(SPAN);
    uint64_t state = (uint64_t) number(argv[1]);
    for (long message = 0; message < number(argv[2]); message++) {
        int shape = (int) (next_random(&state) % SHAPES);
        int blocks = FEWEST_BLOCKS + (int) (next_random(&state) % MORE_BLOCKS);
        if (world_rank() == 0)
            send_one(buffer, state, shape, blocks);
        else
            receive_one(buffer, state, blocks, message % RUN == RUN - 1);
    }
    free(buffer);
    return finish();
}
