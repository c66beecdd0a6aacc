#include "netmod/ch4/io/pieces.h"

#include "util/base.h"
#include "util/memory.h"

#include <stdlib.h>

void vmi_pieces_free(struct vmi_pieces *pieces)
{
    free(pieces->runs);
    *pieces = (struct vmi_pieces){0};
}

static bool extend(struct vmi_piece_run *run, struct vmi_piece piece)
{
    uint64_t distance = piece.offset - run->offset;
    if (run->count == 1 && distance == run->size) {
        run->size += (uint32_t) piece.size;
        return true;
    }
    if (run->count == 1 && distance <= UINT32_MAX)
        run->stride = (uint32_t) distance;
    if (piece.size != run->size || distance != (uint64_t) run->count * run->stride)
        return false;
    run->count++;
    return true;
}

void vmi_pieces_add(struct vmi_pieces *pieces, struct vmi_piece piece)
{
    pieces->size += piece.size;
    if (piece.size == 0 ||
        (pieces->run_count > 0 && extend(&pieces->runs[pieces->run_count - 1], piece)))
        return;
    if (pieces->run_count == pieces->run_capacity) {
        pieces->run_capacity = 2 * pieces->run_capacity + 4;
        pieces->runs = vmi_reallocate(pieces->runs, pieces->run_capacity, sizeof *pieces->runs);
    }
    pieces->runs[pieces->run_count++] =
        (struct vmi_piece_run){piece.offset, (uint32_t) piece.size, 0, 1};
}

struct vmi_piece vmi_pieces_span(const struct vmi_pieces *pieces)
{
    uint64_t start = UINT64_MAX;
    uint64_t end = 0;
    for (uint32_t i = 0; i < pieces->run_count; i++) {
        const struct vmi_piece_run *run = &pieces->runs[i];
        start = VMI_MIN(start, run->offset);
        end = VMI_MAX(end, run->offset + (uint64_t) (run->count - 1) * run->stride + run->size);
    }
    return end > start ? (struct vmi_piece){start, end - start} : (struct vmi_piece){0};
}

void vmi_pieces_write(const struct vmi_pieces *pieces, struct vmi_writer *writer)
{
    vmi_write_u32(writer, pieces->run_count);
    for (uint32_t i = 0; i < pieces->run_count; i++) {
        vmi_write_u64(writer, pieces->runs[i].offset);
        vmi_write_u32(writer, pieces->runs[i].size);
        vmi_write_u32(writer, pieces->runs[i].stride);
        vmi_write_u32(writer, pieces->runs[i].count);
    }
}

struct vmi_pieces vmi_pieces_read(struct vmi_reader *reader, size_t most)
{
    uint32_t count = vmi_read_count(reader, VMI_PIECE_RUN_WIRE_SIZE);
    struct vmi_pieces pieces = {.run_count = count, .run_capacity = count};
    if (count > 0)
        pieces.runs = vmi_allocate_zeroed(count, sizeof *pieces.runs);
    for (uint32_t i = 0; i < count && !reader->failed; i++) {
        struct vmi_piece_run *run = &pieces.runs[i];
        run->offset = vmi_read_u64(reader);
        run->size = vmi_read_u32(reader);
        run->stride = vmi_read_u32(reader);
        run->count = vmi_read_u32(reader);
        uint64_t size = (uint64_t) run->size * run->count;
        reader->failed |= size == 0 || size > most - pieces.size || run->offset > INT64_MAX;
        pieces.size += size;
    }
    return pieces;
}
