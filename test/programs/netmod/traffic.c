/* usage: traffic SEED ROUNDS [LARGEST]
 * Seeded traffic between all ranks, with every kind of send, every size class, and scattered
 * buffers on either side. Each message's order, size and content are checked, and so are the bytes
 * that it must not touch. */
#include "check.h"

#include <stdbool.h>

enum { PER_PEER = 12, BLOCK = 12, STRIDE = 20 };

struct message {
    uint64_t name;
    size_t size;
    int tag, manner;
    bool scattered;
    uint8_t *buffer;
};

static size_t largest = 1 << 20;
static MPI_Datatype gapped; /* an int and a double, so that frames end inside elements */

static MPI_Datatype make_gapped(void)
{
    MPI_Datatype packed, resized;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4},
                           (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &packed);
    MPI_Type_create_resized(packed, 0, STRIDE, &resized);
    MPI_Type_free(&packed);
    MPI_Type_commit(&resized);
    return resized;
}

static size_t place(const struct message *message, size_t offset)
{
    return message->scattered ? offset / BLOCK * STRIDE + offset % BLOCK : offset;
}

/* Both ends work out the same message. */
static struct message plan(uint64_t seed, int from, int to, int index, bool sending)
{
    uint64_t name =
        ((seed * 1009 + (uint64_t) from) * 1009 + (uint64_t) to) * 1009 + (uint64_t) index;
    uint64_t state = name;
    next_random(&state);
    size_t limit = (size_t) 1 << next_random(&state) % 23;
    size_t size = next_random(&state) % (limit < largest ? limit : largest);
    uint64_t layouts = next_random(&state) % 8;
    bool send_scattered = layouts == 0 || layouts == 1,
         receive_scattered = layouts == 1 || layouts == 2;
    struct message message = {.name = name,
                              .size = layouts <= 2 ? size / BLOCK * BLOCK : size,
                              .tag = (int) (next_random(&state) % 3),
                              .manner = (int) (next_random(&state) % 4),
                              .scattered = sending ? send_scattered : receive_scattered};
    message.buffer = zeroed(place(&message, message.size) + STRIDE);
    return message;
}

static void start(struct message *message, int peer, bool sending, MPI_Request *request)
{
    int count = (int) (message->scattered ? message->size / BLOCK : message->size);
    MPI_Datatype type = message->scattered ? gapped : MPI_BYTE;
    if (!sending) {
        MPI_Irecv(message->buffer, count + 1, type, peer,
                  message->manner % 2 ? MPI_ANY_TAG : message->tag, MPI_COMM_WORLD, request);
        return;
    }
    for (size_t offset = 0; offset < message->size; offset++)
        message->buffer[place(message, offset)] = pattern_byte(message->name, offset);
    (message->manner == 0 ? MPI_Issend : MPI_Isend)(message->buffer, count, type, peer,
                                                    message->tag, MPI_COMM_WORLD, request);
}

static void verify(struct message *message, const MPI_Status *status)
{
    int size;
    MPI_Get_count(status, MPI_BYTE, &size);
    CHECK((size_t) size == message->size && status->MPI_TAG == message->tag);
    for (size_t offset = 0; offset < message->size; offset++) {
        CHECK(message->buffer[place(message, offset)] == pattern_byte(message->name, offset));
        message->buffer[place(message, offset)] = 0;
    }
    for (size_t offset = 0; offset < place(message, message->size) + STRIDE; offset++)
        CHECK(message->buffer[offset] == 0);
}

static void run_round(uint64_t seed)
{
    int rank = world_rank(), count = world_size() * PER_PEER;
    struct message *messages = zeroed(2 * (size_t) count * sizeof *messages);
    MPI_Request *requests = zeroed(2 * (size_t) count * sizeof *requests);
    MPI_Status *statuses = zeroed(2 * (size_t) count * sizeof *statuses);
    /* Receives first, or sends first with a poll between, so that messages arrive unexpected. */
    bool sends_first = (seed + (uint64_t) rank) % 2;
    for (int pass = 0; pass < 2; pass++) {
        bool sending = sends_first == (pass == 0);
        for (int at = 0, found; at < count; at++) {
            int peer = at % world_size(), slot = sending ? count + at : at;
            messages[slot] = plan(seed, sending ? rank : peer, sending ? peer : rank,
                                  at / world_size(), sending);
            start(&messages[slot], peer, sending, &requests[slot]);
            if (seed % 3 == 0)
                MPI_Iprobe(MPI_ANY_SOURCE, 99, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        }
    }
    MPI_Waitall(2 * count, requests, statuses);
    for (int slot = 0; slot < 2 * count; slot++) {
        if (slot < count)
            verify(&messages[slot], &statuses[slot]);
        free(messages[slot].buffer);
    }
    free(messages);
    free(requests);
    free(statuses);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc >= 3);
    if (argc > 3)
        largest = (size_t) number(argv[3]);
    gapped = make_gapped();
    for (long round = 0; round < number(argv[2]); round++)
        run_round((uint64_t) (number(argv[1]) * 100000 + round));
    MPI_Type_free(&gapped);
    return finish();
}
