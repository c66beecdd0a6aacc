#include "util/wire.h"

#include "util/base.h"
#include "util/memory.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

void vmi_writer_free(struct vmi_writer *writer)
{
    free(writer->bytes);
    *writer = (struct vmi_writer){0};
}

void vmi_write_raw(struct vmi_writer *writer, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    if (size > writer->capacity - writer->size) {
        writer->capacity = VMI_MAX(writer->size + size, 2 * writer->capacity + 64);
        writer->bytes = vmi_reallocate(writer->bytes, writer->capacity, 1);
    }
    memcpy(writer->bytes + writer->size, bytes, size);
    writer->size += size;
}

static void write_number(struct vmi_writer *writer, uint64_t value, size_t size)
{
    uint64_t little = htole64(value);
    vmi_write_raw(writer, &little, size);
}

void vmi_write_u8(struct vmi_writer *writer, uint8_t value)
{
    write_number(writer, value, sizeof value);
}

void vmi_write_u16(struct vmi_writer *writer, uint16_t value)
{
    write_number(writer, value, sizeof value);
}

void vmi_write_u32(struct vmi_writer *writer, uint32_t value)
{
    write_number(writer, value, sizeof value);
}

void vmi_write_u64(struct vmi_writer *writer, uint64_t value)
{
    write_number(writer, value, sizeof value);
}

void vmi_write_blob(struct vmi_writer *writer, const void *bytes, size_t size)
{
    vmi_write_u32(writer, (uint32_t) size);
    vmi_write_raw(writer, bytes, size);
}

void vmi_write_text(struct vmi_writer *writer, const char *text)
{
    vmi_write_blob(writer, text, strlen(text) + 1);
}

static const uint8_t *take(struct vmi_reader *reader, size_t size)
{
    if (reader->failed || size > reader->size) {
        reader->failed = true;
        return NULL;
    }
    const uint8_t *taken = reader->bytes;
    if (size)
        reader->bytes += size;
    reader->size -= size;
    return taken;
}

void vmi_read_raw(struct vmi_reader *reader, void *bytes, size_t size)
{
    const uint8_t *taken = take(reader, size);
    if (taken)
        memcpy(bytes, taken, size);
    else if (size)
        memset(bytes, 0, size);
}

static uint64_t read_number(struct vmi_reader *reader, size_t size)
{
    uint64_t little = 0;
    vmi_read_raw(reader, &little, size);
    return le64toh(little);
}

uint8_t vmi_read_u8(struct vmi_reader *reader)
{
    return (uint8_t) read_number(reader, sizeof(uint8_t));
}

uint16_t vmi_read_u16(struct vmi_reader *reader)
{
    return (uint16_t) read_number(reader, sizeof(uint16_t));
}

uint32_t vmi_read_u32(struct vmi_reader *reader)
{
    return (uint32_t) read_number(reader, sizeof(uint32_t));
}

uint64_t vmi_read_u64(struct vmi_reader *reader)
{
    return read_number(reader, sizeof(uint64_t));
}

uint32_t vmi_read_count(struct vmi_reader *reader, size_t item_size)
{
    uint32_t count = vmi_read_u32(reader);
    if (count <= reader->size / item_size)
        return count;
    reader->failed = true;
    return 0;
}

struct vmi_reader vmi_read_blob(struct vmi_reader *reader)
{
    size_t size = vmi_read_u32(reader);
    const uint8_t *taken = take(reader, size);
    return taken ? vmi_reader_of(taken, size) : (struct vmi_reader){(const uint8_t *) "", 0, true};
}

const char *vmi_read_text(struct vmi_reader *reader)
{
    struct vmi_reader text = vmi_read_blob(reader);
    if (text.size > 0 && memchr(text.bytes, '\0', text.size) == text.bytes + text.size - 1)
        return (const char *) text.bytes;
    reader->failed = true;
    return "";
}
