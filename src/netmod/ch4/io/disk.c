#include "netmod/ch4/io/disk.h"

#include "util/base.h"
#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Data sieving moves small pieces that lie close together in one call, with what is between them.
 */
#define SIEVE_SIZE VMI_MIB
#define SMALL (16 * VMI_KIB)

struct access {
    int descriptor, error;
    bool writes;
    uint8_t *sieve;
};

/* Moves fewer bytes only at the end of the file, or on an error. */
static size_t move(struct access *access, bool writes, uint8_t *bytes, struct vmi_piece piece)
{
    size_t done = 0;
    while (done < piece.size && !access->error) {
        off_t offset = (off_t) (piece.offset + done);
        ssize_t moved = writes ? pwrite(access->descriptor, bytes + done, piece.size - done, offset)
                               : pread(access->descriptor, bytes + done, piece.size - done, offset);
        if (moved > 0)
            done += (size_t) moved;
        else if (moved == 0 && !writes)
            break;
        else if (moved == 0 || errno != EINTR)
            access->error = moved == 0 ? EIO : errno;
    }
    return done;
}

/* Grows the span over the next pieces that are worth sieving, and returns their bytes. */
static size_t take_neighbours(struct vmi_piece_walk *walk, struct vmi_piece *span)
{
    size_t size = 0;
    struct vmi_piece next;
    for (struct vmi_piece_walk ahead = *walk; vmi_pieces_next(&ahead, &next); *walk = ahead) {
        uint64_t end = span->offset + span->size;
        if (next.offset < end || next.offset - end > SMALL || next.size > SMALL ||
            next.offset + next.size - span->offset > SIEVE_SIZE)
            break;
        span->size = next.offset + next.size - span->offset;
        size += next.size;
    }
    return size;
}

/* Moves the walk's next size bytes, which lie in the span. */
static size_t sieve(struct access *access, struct vmi_piece_walk walk, struct vmi_piece span,
                    uint8_t *data, size_t size)
{
    if (!access->sieve)
        access->sieve = vmi_allocate(SIEVE_SIZE);
    size_t present = move(access, false, access->sieve, span);
    if (access->writes) {
        memset(access->sieve + present, 0, span.size - present);
        present = span.size;
    }
    size_t done = 0;
    for (struct vmi_piece piece;
         done < size && vmi_pieces_next(&walk, &piece) && piece.offset - span.offset < present;) {
        size_t place = piece.offset - span.offset;
        size_t part = VMI_MIN(piece.size, present - place);
        if (access->writes)
            memcpy(access->sieve + place, data + done, part);
        else
            memcpy(data + done, access->sieve + place, part);
        done += part;
    }
    return !access->writes || move(access, true, access->sieve, span) == span.size ? done : 0;
}

struct vmi_file_reply vmi_disk_access(int descriptor, const struct vmi_file_request *request,
                                      uint8_t *data)
{
    struct access access = {descriptor, .writes = request->operation == VMI_FILE_WRITE};
    bool sieves = request->sieves && (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_WRONLY;
    struct vmi_piece_walk walk = {.pieces = &request->pieces};
    size_t done = 0;
    struct vmi_piece span;
    for (struct vmi_piece_walk first = walk; vmi_pieces_next(&walk, &span); first = walk) {
        size_t size = span.size;
        if (sieves && size <= SMALL)
            size += take_neighbours(&walk, &span);
        size_t moved = size == span.size ? move(&access, access.writes, data + done, span)
                                         : sieve(&access, first, span, data + done, size);
        done += moved;
        if (moved < size)
            break;
    }
    free(access.sieve);
    return (struct vmi_file_reply){access.error, done};
}
