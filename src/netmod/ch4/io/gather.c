/* The file is cut into stripes, which are dealt to the gatherers in turn. A round has one stripe
 * for each. A rank that has data in a round sends every gatherer a request, perhaps an empty one,
 * which also says where its data goes on. So the gatherers know whom to expect, the ranks never
 * meet, and rounds that nobody has data in cost nothing. A rank waits only for earlier rounds than
 * its own, or for the replies to its own. */
#include "netmod/ch4/io/gather.h"

#include "netmod/ch4/io/stripe.h"
#include "util/log.h"
#include "util/memory.h"

/* Writing starts soon and never pauses. Reading pauses for a round trip after each round. */
#define WRITTEN_STRIPE (4 * VMI_MIB)
#define READ_ROUND (32 * VMI_MIB)
/* How far a rank runs ahead of the gatherers. */
#define MOST_BYTES_POSTED (8 * VMI_MIB)
enum { MOST_POSTED = 4 * VMI_FILE_MOST_GATHERERS };

enum { REQUEST_TAG, REPLY_TAG };
#define NEVER UINT64_MAX

struct exchange {
    const struct vmi_file_team *team;
    enum vmi_file_operation operation;
    struct vmi_file_access *access;
    struct vmi_file_reply result;
    bool fell_short;
    struct vmi_file_stripe stripe;
    uint64_t *next_offsets; /* of each rank, as a gatherer knows them */

    /* Our requests, and for a read the replies. */
    struct vmi_writer messages[MOST_POSTED];
    MPI_Request handles[MOST_POSTED];
    bool is_reply[MOST_POSTED];
    int posted;
    size_t bytes_posted;
};

static uint64_t next_offset(const struct vmi_file_access *access)
{
    return access->left > 0 ? access->file.at : NEVER;
}

static uint64_t round_of(const struct exchange *exchange, uint64_t offset)
{
    uint64_t round_size = exchange->stripe.size * (uint64_t) exchange->team->gatherer_count;
    return offset == NEVER ? NEVER : offset / round_size;
}

static void post(struct exchange *exchange, struct vmi_writer message, int gatherer, bool is_reply)
{
    int index = exchange->posted++;
    MPI_Comm comm = exchange->team->comm;
    MPI_Request *handle = &exchange->handles[index];
    exchange->messages[index] = message;
    exchange->is_reply[index] = is_reply;
    exchange->bytes_posted += message.size;
    if (is_reply)
        PMPI_Irecv(message.bytes, (int) message.size, MPI_BYTE, gatherer, REPLY_TAG, comm, handle);
    else
        PMPI_Isend(message.bytes, (int) message.size, MPI_BYTE, gatherer, REQUEST_TAG, comm,
                   handle);
}

static void take_reply(struct exchange *exchange, struct vmi_writer buffer,
                       const MPI_Status *status)
{
    int size = 0;
    PMPI_Get_count(status, MPI_BYTE, &size);
    const struct vmi_file_reply reply = vmi_file_reply_read(buffer.bytes, (size_t) size);
    vmi_file_access_unpack(exchange->access, buffer.bytes, reply.value);
    exchange->result = (struct vmi_file_reply){reply.error, exchange->result.value + reply.value};
    exchange->fell_short = (size_t) size < buffer.size;
}

static void complete_posted(struct exchange *exchange)
{
    for (int index = 0; index < exchange->posted; index++) {
        MPI_Status status;
        PMPI_Wait(&exchange->handles[index], &status);
        if (exchange->is_reply[index] && !exchange->fell_short)
            take_reply(exchange, exchange->messages[index], &status);
        vmi_writer_free(&exchange->messages[index]);
    }
    exchange->posted = 0;
    exchange->bytes_posted = 0;
}

static void send_requests(struct exchange *exchange, uint64_t round)
{
    struct vmi_file_access *access = exchange->access;
    int count = exchange->team->gatherer_count;
    if (exchange->posted + 2 * count > MOST_POSTED || exchange->bytes_posted > MOST_BYTES_POSTED)
        complete_posted(exchange);
    struct vmi_pieces pieces[VMI_FILE_MOST_GATHERERS] = {{0}};
    uint64_t end = round * (uint64_t) count * exchange->stripe.size;
    for (int turn = 0; turn < count; turn++)
        for (end += exchange->stripe.size; next_offset(access) < end;)
            vmi_pieces_add(&pieces[turn], vmi_file_access_take(access, end - access->file.at));

    bool writes = exchange->operation == VMI_FILE_WRITE;
    for (int turn = 0; turn < count; turn++) {
        size_t size = pieces[turn].size;
        int gatherer = exchange->team->gatherers[turn];
        if (!writes && size > 0)
            post(exchange, vmi_file_message_create(size + VMI_FILE_REPLY_OVERHEAD), gatherer, true);
        struct vmi_writer message = vmi_file_access_pack(access, writes ? size : 0);
        const struct vmi_file_request request = {
            exchange->operation, .range.offset = next_offset(access), .pieces = pieces[turn]};
        vmi_file_request_write(&request, &message);
        vmi_pieces_free(&pieces[turn]);
        post(exchange, message, gatherer, false);
    }
}

static struct vmi_pieces receive_request(struct exchange *exchange, int rank)
{
    MPI_Message handle = MPI_MESSAGE_NULL;
    MPI_Status status;
    int size = 0;
    PMPI_Mprobe(rank, REQUEST_TAG, exchange->team->comm, &handle, &status);
    PMPI_Get_count(&status, MPI_BYTE, &size);
    uint8_t *message = vmi_allocate((size_t) size);
    PMPI_Mrecv(message, size, MPI_BYTE, &handle, MPI_STATUS_IGNORE);
    struct vmi_file_request request;
    if (!vmi_file_request_read(message, (size_t) size, exchange->stripe.size, &request) ||
        request.operation != exchange->operation)
        vmi_fatal("the ranks make different collective calls on %s",
                  exchange->stripe.romio->filename);
    exchange->next_offsets[rank] = request.range.offset;
    vmi_file_stripe_want(&exchange->stripe, &request.pieces,
                         exchange->operation == VMI_FILE_WRITE ? message : NULL);
    free(message);
    return request.pieces;
}

static void serve_round(struct exchange *exchange, uint64_t round)
{
    int size = exchange->team->size;
    bool writes = exchange->operation == VMI_FILE_WRITE;
    struct vmi_pieces *wanted = vmi_allocate_zeroed((size_t) size, sizeof *wanted);
    for (int rank = 0; rank < size; rank++)
        if (round_of(exchange, exchange->next_offsets[rank]) == round)
            wanted[rank] = receive_request(exchange, rank);
    (writes ? vmi_file_stripe_write : vmi_file_stripe_read)(&exchange->stripe);
    for (int rank = 0; rank < size; rank++) {
        if (!writes && wanted[rank].size > 0) {
            struct vmi_writer reply = vmi_file_stripe_reply(&exchange->stripe, &wanted[rank]);
            PMPI_Send(reply.bytes, (int) reply.size, MPI_BYTE, rank, REPLY_TAG,
                      exchange->team->comm);
            vmi_writer_free(&reply);
        }
        vmi_pieces_free(&wanted[rank]);
    }
    free(wanted);
}

static uint64_t next_round(const struct exchange *exchange)
{
    uint64_t offset = next_offset(exchange->access);
    for (int rank = 0; exchange->team->is_gatherer && rank < exchange->team->size; rank++)
        offset = VMI_MIN(offset, exchange->next_offsets[rank]);
    return round_of(exchange, offset);
}

struct vmi_file_reply vmi_file_gather(ADIO_File romio, enum vmi_file_operation operation,
                                      struct vmi_file_access *access, uint64_t *starts)
{
    bool writes = operation == VMI_FILE_WRITE;
    struct exchange exchange = {vmi_file_of(romio)->team, operation, access,
                                .result.value = writes ? access->left : 0};
    exchange.next_offsets = starts;
    size_t read_stripe = READ_ROUND / (size_t) exchange.team->gatherer_count / VMI_MIB * VMI_MIB;
    vmi_file_stripe_init(&exchange.stripe, romio, operation, writes ? WRITTEN_STRIPE : read_stripe);
    for (uint64_t round; (round = next_round(&exchange)) != NEVER;) {
        if (round_of(&exchange, next_offset(access)) == round)
            send_requests(&exchange, round);
        if (exchange.team->is_gatherer)
            serve_round(&exchange, round);
        if (!writes)
            complete_posted(&exchange);
    }
    complete_posted(&exchange);
    int error = vmi_file_stripe_finish(&exchange.stripe);
    if (writes)
        exchange.result.error = error;
    return exchange.result;
}
