/* The file is cut into stripes, which are dealt to the gatherers in turn. A round covers one stripe
 * of each, from the lowest byte that is left. A gatherer that forwards does not wait for a stripe
 * to be written before it gathers the next. */
#include "netmod/ch4/io/gather.h"

#include "netmod/ch4/io/disk.h"
#include "netmod/ch4/io/pipeline.h"
#include "util/log.h"
#include "util/memory.h"

#define STRIPE (4 * VMI_MIB)
/* A file system takes blocks of this size well enough from each rank. */
#define LARGE_BLOCK (64 * VMI_KIB)
enum { MOST_GATHERERS = 16 };

struct vmi_file_team {
    MPI_Comm comm;
    int size, gatherer_count;
    int gatherers[MOST_GATHERERS];
};

struct gatherer {
    ADIO_File romio;
    struct vmi_file_pipeline pipeline; /* with direct access, only its pattern and its error */
    uint8_t *stripe, *is_filled;       /* a byte for each of the stripe's */
    uint64_t origin;                   /* of the stripe, in the file */
    size_t start, end;                 /* of what is filled, in the stripe */
};

struct vmi_file_team *vmi_file_team_create(ADIO_File romio, int number, bool leads_host)
{
    struct vmi_file_team *team = vmi_allocate_zeroed(1, sizeof *team);
    if (PMPI_Comm_split(romio->comm, number, 0, &team->comm) != MPI_SUCCESS)
        vmi_fatal("MPI_File_open: no communicator is left for %s", romio->filename);
    PMPI_Comm_size(team->comm, &team->size);
    bool *leads = vmi_allocate_zeroed((size_t) team->size, sizeof *leads);
    PMPI_Allgather(&leads_host, 1, MPI_C_BOOL, leads, 1, MPI_C_BOOL, team->comm);
    int most = VMI_MIN(romio->hints->cb_nodes, MOST_GATHERERS);
    for (int rank = 0; rank < team->size && team->gatherer_count < most; rank++)
        if (leads[rank])
            team->gatherers[team->gatherer_count++] = rank;
    free(leads);
    return team;
}

void vmi_file_team_free(struct vmi_file_team *team)
{
    PMPI_Comm_free(&team->comm);
    free(team);
}

static bool has_small_blocks(MPI_Datatype tile)
{
    int is_contiguous = 0;
    MPI_Count size = 0;
    ADIOI_Datatype_iscontig(tile, &is_contiguous);
    PMPI_Type_size_x(tile, &size);
    return !is_contiguous && size < ADIOI_Flatten_and_find(tile)->count * (MPI_Count) LARGE_BLOCK;
}

bool vmi_file_team_should_gather(ADIO_File romio)
{
    enum { WORTHWHILE = 1, IMPOSSIBLE = 2 };
    const struct vmi_file *file = vmi_file_of(romio);
    int own = 0;
    int any = 0;
    if (!file->is_direct || romio->hints->cb_write == ADIOI_HINT_ENABLE ||
        has_small_blocks(romio->filetype))
        own |= WORTHWHILE;
    if (romio->atomicity || romio->view_overlaps || romio->hints->cb_write == ADIOI_HINT_DISABLE)
        own |= IMPOSSIBLE;
    PMPI_Allreduce(&own, &any, 1, MPI_INT, MPI_BOR, file->team->comm);
    return any == WORTHWHILE && file->team->size > 1;
}

static void write_directly(struct gatherer *gatherer, struct vmi_pieces pieces,
                           struct vmi_writer data)
{
    ADIO_File romio = gatherer->romio;
    struct vmi_file_request request = gatherer->pipeline.pattern;
    request.pieces = pieces;
    const struct vmi_piece span = vmi_pieces_span(&pieces);
    if (request.lock)
        ADIOI_WRITE_LOCK(romio, (ADIO_Offset) span.offset, SEEK_SET, (ADIO_Offset) span.size);
    gatherer->pipeline.total.error = vmi_disk_access(romio->fd_sys, &request, data.bytes).error;
    if (request.lock)
        ADIOI_UNLOCK(romio, (ADIO_Offset) span.offset, SEEK_SET, (ADIO_Offset) span.size);
    vmi_pieces_free(&pieces);
    vmi_writer_free(&data);
}

static void forward(struct gatherer *gatherer, struct vmi_pieces pieces, struct vmi_writer data)
{
    vmi_ch4_lock();
    vmi_file_pipeline_send(&gatherer->pipeline, pieces, data);
    vmi_file_pipeline_wait(&gatherer->pipeline, NULL, VMI_FILE_WINDOW);
    vmi_ch4_unlock();
}

/* The first byte of [start, end) that is filled, or that is not; else end. */
static size_t find(const struct gatherer *gatherer, bool filled, size_t start, size_t end)
{
    const uint8_t *found = memchr(gatherer->is_filled + start, filled, end - start);
    return found ? (size_t) (found - gatherer->is_filled) : end;
}

static void write_stripe(struct gatherer *gatherer)
{
    for (size_t at = gatherer->start; at < gatherer->end && !gatherer->pipeline.total.error;) {
        struct vmi_pieces pieces = {0};
        struct vmi_writer data =
            vmi_file_message_create(VMI_MIN(gatherer->end - at, (size_t) VMI_FILE_MOST_DATA));
        for (size_t room; at < gatherer->end && (room = vmi_file_request_room(&pieces)) > 0;) {
            size_t size = find(gatherer, false, at, VMI_MIN(at + room, gatherer->end)) - at;
            memcpy(data.bytes + pieces.size, gatherer->stripe + at, size);
            vmi_pieces_add(&pieces, (struct vmi_piece){gatherer->origin + at, size});
            at = find(gatherer, true, at + size, gatherer->end);
        }
        data.size = pieces.size;
        (vmi_file_of(gatherer->romio)->is_direct ? write_directly : forward)(gatherer, pieces,
                                                                             data);
    }
    if (gatherer->start < gatherer->end)
        memset(gatherer->is_filled + gatherer->start, false, gatherer->end - gatherer->start);
}

static void fill(struct gatherer *gatherer, const struct vmi_pieces *pieces, const uint8_t *data)
{
    if (!gatherer->stripe) {
        gatherer->stripe = vmi_allocate(STRIPE);
        gatherer->is_filled = vmi_allocate_zeroed(STRIPE, 1);
    }
    const struct vmi_piece span = vmi_pieces_span(pieces);
    size_t start = span.offset % STRIPE;
    gatherer->origin = span.offset - start;
    gatherer->start = VMI_MIN(gatherer->start, start);
    gatherer->end = VMI_MAX(gatherer->end, start + span.size);
    struct vmi_piece_walk walk = {.pieces = pieces};
    for (struct vmi_piece piece; vmi_pieces_next(&walk, &piece); data += piece.size) {
        memcpy(gatherer->stripe + piece.offset % STRIPE, data, piece.size);
        memset(gatherer->is_filled + piece.offset % STRIPE, true, piece.size);
    }
}

static void receive_stripe(struct gatherer *gatherer, int senders)
{
    MPI_Comm comm = vmi_file_of(gatherer->romio)->team->comm;
    gatherer->start = STRIPE;
    gatherer->end = 0;
    for (int sender = 0; sender < senders; sender++) {
        MPI_Message handle = MPI_MESSAGE_NULL;
        MPI_Status status;
        int size = 0;
        PMPI_Mprobe(MPI_ANY_SOURCE, 0, comm, &handle, &status);
        PMPI_Get_count(&status, MPI_BYTE, &size);
        uint8_t *message = vmi_allocate((size_t) size);
        PMPI_Mrecv(message, size, MPI_BYTE, &handle, MPI_STATUS_IGNORE);
        struct vmi_file_request request;
        if (vmi_file_request_read(message, (size_t) size, STRIPE, &request))
            fill(gatherer, &request.pieces, message);
        else
            gatherer->pipeline.total.error = EINVAL;
        vmi_pieces_free(&request.pieces);
        free(message);
    }
}

/* What is left of the access before the end, as a message; empty if there is none. */
static struct vmi_writer cut(struct vmi_file_access *access, uint64_t end)
{
    struct vmi_file_request request = {.operation = VMI_FILE_WRITE};
    while (access->left > 0 && access->file.at < end)
        vmi_pieces_add(&request.pieces, vmi_file_access_take(access, end - access->file.at));
    if (request.pieces.size == 0)
        return (struct vmi_writer){0};
    struct vmi_writer message = vmi_file_access_pack(access, request.pieces.size);
    vmi_file_request_write(&request, &message);
    vmi_pieces_free(&request.pieces);
    return message;
}

static void play_round(struct gatherer *gatherer, struct vmi_file_access *access,
                       uint64_t first_stripe)
{
    const struct vmi_file_team *team = vmi_file_of(gatherer->romio)->team;
    int count = team->gatherer_count;
    struct vmi_writer messages[MOST_GATHERERS] = {{0}};
    MPI_Request requests[MOST_GATHERERS];
    int senders[MOST_GATHERERS] = {0};
    for (uint64_t stripe = first_stripe; stripe < first_stripe + (uint64_t) count; stripe++) {
        int turn = (int) (stripe % (uint64_t) count);
        messages[turn] = cut(access, (stripe + 1) * STRIPE);
        senders[turn] = messages[turn].size > 0;
        PMPI_Isend(messages[turn].bytes, (int) messages[turn].size, MPI_BYTE,
                   senders[turn] ? team->gatherers[turn] : MPI_PROC_NULL, 0, team->comm,
                   &requests[turn]);
    }
    PMPI_Allreduce(MPI_IN_PLACE, senders, count, MPI_INT, MPI_SUM, team->comm);
    int rank = 0;
    int own_senders = 0;
    PMPI_Comm_rank(team->comm, &rank);
    for (int turn = 0; turn < count; turn++)
        own_senders += team->gatherers[turn] == rank ? senders[turn] : 0;
    receive_stripe(gatherer, own_senders);
    for (int turn = 0; turn < count; turn++) {
        PMPI_Wait(&requests[turn], MPI_STATUS_IGNORE);
        vmi_writer_free(&messages[turn]);
    }
    write_stripe(gatherer);
}

int vmi_file_team_write(ADIO_File romio, struct vmi_file_access *access)
{
    const int64_t failed = -1;
    const int64_t finished = INT64_MAX;
    const struct vmi_file *file = vmi_file_of(romio);
    struct gatherer gatherer = {.romio = romio};
    struct vmi_file_pipeline *pipeline = &gatherer.pipeline;
    vmi_file_pipeline_init(pipeline, file->server, vmi_file_request_for(romio, VMI_FILE_WRITE));
    for (;;) {
        int64_t stripe = access->left > 0 ? (int64_t) (access->file.at / STRIPE) : finished;
        if (access->left > 0 && access->file.at > INT64_MAX)
            pipeline->total.error = EINVAL;
        if (pipeline->total.error) {
            pipeline->fell_short = true;
            stripe = failed;
        }
        PMPI_Allreduce(MPI_IN_PLACE, &stripe, 1, MPI_INT64_T, MPI_MIN, file->team->comm);
        if (stripe == failed || stripe == finished)
            break;
        play_round(&gatherer, access, (uint64_t) stripe);
    }
    vmi_ch4_lock();
    vmi_file_pipeline_wait(pipeline, NULL, 0);
    vmi_ch4_unlock();
    free(gatherer.stripe);
    free(gatherer.is_filled);
    return pipeline->total.error;
}
