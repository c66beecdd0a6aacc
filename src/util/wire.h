/* Little-endian encoding of messages. A reader checks every length: past the end it yields zeros
 * and sets failed, so a parser reads all its fields and tests once. */
#ifndef VMI_UTIL_WIRE_H
#define VMI_UTIL_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts as all zeros, and grows as needed. */
struct vmi_writer {
    uint8_t *bytes;
    size_t size, capacity;
};

void vmi_writer_free(struct vmi_writer *writer);
void vmi_write_raw(struct vmi_writer *writer, const void *bytes, size_t size);
void vmi_write_u8(struct vmi_writer *writer, uint8_t value);
void vmi_write_u16(struct vmi_writer *writer, uint16_t value);
void vmi_write_u32(struct vmi_writer *writer, uint32_t value);
void vmi_write_u64(struct vmi_writer *writer, uint64_t value);
/* These two carry their own length. */
void vmi_write_blob(struct vmi_writer *writer, const void *bytes, size_t size);
void vmi_write_text(struct vmi_writer *writer, const char *text);

struct vmi_reader {
    const uint8_t *bytes;
    size_t size; /* what is left */
    bool failed;
};

static inline struct vmi_reader vmi_reader_of(const void *bytes, size_t size)
{
    return (struct vmi_reader){bytes, size, false};
}

void vmi_read_raw(struct vmi_reader *reader, void *bytes, size_t size);
uint8_t vmi_read_u8(struct vmi_reader *reader);
uint16_t vmi_read_u16(struct vmi_reader *reader);
uint32_t vmi_read_u32(struct vmi_reader *reader);
uint64_t vmi_read_u64(struct vmi_reader *reader);
/* A u32 count of items that take at least item_size bytes each; fails if they cannot all follow. */
uint32_t vmi_read_count(struct vmi_reader *reader, size_t item_size);
/* These two point into the reader's bytes. After a failure they are empty, never NULL. */
struct vmi_reader vmi_read_blob(struct vmi_reader *reader);
const char *vmi_read_text(struct vmi_reader *reader);

#endif
