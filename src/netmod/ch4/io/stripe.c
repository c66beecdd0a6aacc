#include "netmod/ch4/io/stripe.h"

#include "netmod/ch4/io/disk.h"
#include "util/memory.h"

void vmi_file_stripe_init(struct vmi_file_stripe *stripe, ADIO_File romio,
                          enum vmi_file_operation operation, size_t size)
{
    *stripe = (struct vmi_file_stripe){.romio = romio, .size = size, .start = size};
    stripe->pipeline = (struct vmi_file_pipeline){
        .server = vmi_file_of(romio)->server, .pattern = vmi_file_request_for(romio, operation)};
}

static void await_replies(struct vmi_file_stripe *stripe, struct vmi_file_access *sink, size_t most)
{
    vmi_ch4_lock();
    vmi_file_pipeline_wait(&stripe->pipeline, sink, most);
    vmi_ch4_unlock();
}

int vmi_file_stripe_finish(struct vmi_file_stripe *stripe)
{
    await_replies(stripe, NULL, 0);
    free(stripe->bytes);
    free(stripe->is_wanted);
    return stripe->pipeline.total.error;
}

void vmi_file_stripe_want(struct vmi_file_stripe *stripe, const struct vmi_pieces *pieces,
                          const uint8_t *data)
{
    if (pieces->size == 0)
        return;
    if (!stripe->bytes) {
        stripe->bytes = vmi_allocate(stripe->size);
        stripe->is_wanted = vmi_allocate_zeroed(stripe->size, 1);
    }
    const struct vmi_piece span = vmi_pieces_span(pieces);
    size_t start = span.offset % stripe->size;
    stripe->origin = span.offset - start;
    stripe->start = VMI_MIN(stripe->start, start);
    stripe->end = VMI_MAX(stripe->end, start + span.size);
    struct vmi_piece_walk walk = {.pieces = pieces};
    size_t done = 0;
    for (struct vmi_piece piece; vmi_pieces_next(&walk, &piece); done += piece.size) {
        memset(stripe->is_wanted + (piece.offset - stripe->origin), true, piece.size);
        if (data)
            memcpy(stripe->bytes + (piece.offset - stripe->origin), data + done, piece.size);
    }
}

static void want_nothing(struct vmi_file_stripe *stripe)
{
    if (stripe->start < stripe->end)
        memset(stripe->is_wanted + stripe->start, false, stripe->end - stripe->start);
    stripe->start = stripe->size;
    stripe->end = 0;
}

/* The first byte of [start, end) that is wanted, or that is not; else end. */
static size_t find(const struct vmi_file_stripe *stripe, bool is_wanted, size_t start, size_t end)
{
    const uint8_t *found = memchr(stripe->is_wanted + start, is_wanted ? 1 : 0, end - start);
    return found ? (size_t) (found - stripe->is_wanted) : end;
}

/* The wanted piece at *place, of up to most bytes. Moves *place to the next wanted byte. */
static struct vmi_piece take_piece(const struct vmi_file_stripe *stripe, size_t *place, size_t most)
{
    size_t start = *place;
    size_t end = find(stripe, false, start, VMI_MIN(start + most, stripe->end));
    *place = find(stripe, true, end, stripe->end);
    return (struct vmi_piece){stripe->origin + start, end - start};
}

/* As many as one request holds. */
static struct vmi_pieces take_pieces(const struct vmi_file_stripe *stripe, size_t *place)
{
    struct vmi_pieces pieces = {0};
    for (size_t room; *place < stripe->end && (room = vmi_file_request_room(&pieces)) > 0;)
        vmi_pieces_add(&pieces, take_piece(stripe, place, room));
    return pieces;
}

/* Their data, as far as it lies before the end. */
static struct vmi_writer pack(const struct vmi_file_stripe *stripe, const struct vmi_pieces *pieces,
                              size_t end)
{
    struct vmi_writer message = vmi_file_message_create(pieces->size);
    struct vmi_piece_walk walk = {.pieces = pieces};
    message.size = 0;
    for (struct vmi_piece piece;
         vmi_pieces_next(&walk, &piece) && piece.offset - stripe->origin < end;) {
        size_t place = piece.offset - stripe->origin;
        size_t size = VMI_MIN(piece.size, end - place);
        memcpy(message.bytes + message.size, stripe->bytes + place, size);
        message.size += size;
    }
    return message;
}

static void access_directly(struct vmi_file_stripe *stripe, struct vmi_pieces pieces, uint8_t *data)
{
    ADIO_File romio = stripe->romio;
    struct vmi_file_request request = stripe->pipeline.pattern;
    request.pieces = pieces;
    const struct vmi_piece span = vmi_pieces_span(&pieces);
    if (request.lock == VMI_FILE_WRITE_LOCK)
        ADIOI_WRITE_LOCK(romio, (ADIO_Offset) span.offset, SEEK_SET, (ADIO_Offset) span.size);
    else if (request.lock == VMI_FILE_READ_LOCK)
        ADIOI_READ_LOCK(romio, (ADIO_Offset) span.offset, SEEK_SET, (ADIO_Offset) span.size);
    const struct vmi_file_reply reply = vmi_disk_access(romio->fd_sys, &request, data);
    if (request.lock != VMI_FILE_NO_LOCK)
        ADIOI_UNLOCK(romio, (ADIO_Offset) span.offset, SEEK_SET, (ADIO_Offset) span.size);
    vmi_file_pipeline_count(&stripe->pipeline, reply, pieces.size);
    vmi_pieces_free(&pieces);
}

static void forward(struct vmi_file_stripe *stripe, struct vmi_pieces pieces,
                    struct vmi_writer message, struct vmi_file_access *sink)
{
    vmi_ch4_lock();
    vmi_file_pipeline_send(&stripe->pipeline, pieces, message);
    vmi_ch4_unlock();
    await_replies(stripe, sink, VMI_FILE_WINDOW);
}

void vmi_file_stripe_write(struct vmi_file_stripe *stripe)
{
    for (size_t place = stripe->start; place < stripe->end && !stripe->pipeline.fell_short;) {
        const struct vmi_pieces pieces = take_pieces(stripe, &place);
        struct vmi_writer message = pack(stripe, &pieces, stripe->end);
        if (vmi_file_of(stripe->romio)->is_direct) {
            access_directly(stripe, pieces, message.bytes);
            vmi_writer_free(&message);
        } else {
            forward(stripe, pieces, message, NULL);
        }
    }
    want_nothing(stripe);
}

void vmi_file_stripe_read(struct vmi_file_stripe *stripe)
{
    struct vmi_file_pipeline *pipeline = &stripe->pipeline;
    if (stripe->start >= stripe->end)
        return;
    uint8_t *packed = vmi_allocate(stripe->end - stripe->start);
    struct vmi_file_access sink = {.memory = vmi_block_cursor_endless((uintptr_t) packed)};
    pipeline->total.value = 0;
    for (size_t place = stripe->start; place < stripe->end && !pipeline->fell_short;) {
        const struct vmi_pieces pieces = take_pieces(stripe, &place);
        if (vmi_file_of(stripe->romio)->is_direct)
            access_directly(stripe, pieces, packed + pipeline->total.value);
        else
            forward(stripe, pieces, (struct vmi_writer){0}, &sink);
    }
    await_replies(stripe, &sink, 0);

    stripe->present = stripe->start;
    for (size_t done = 0; done < pipeline->total.value;) {
        const struct vmi_piece piece =
            take_piece(stripe, &stripe->present, pipeline->total.value - done);
        memcpy(stripe->bytes + (piece.offset - stripe->origin), packed + done, piece.size);
        done += piece.size;
    }
    free(packed);
    want_nothing(stripe);
}

struct vmi_writer vmi_file_stripe_reply(const struct vmi_file_stripe *stripe,
                                        const struct vmi_pieces *pieces)
{
    struct vmi_writer message = pack(stripe, pieces, stripe->present);
    vmi_file_reply_write((struct vmi_file_reply){stripe->pipeline.total.error, message.size},
                         &message);
    return message;
}
