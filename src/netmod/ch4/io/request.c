#include "netmod/ch4/io/request.h"

#include "util/memory.h"

#include <errno.h>

/* Enough for all but a long list of pieces. */
enum { USUAL_OVERHEAD = 256 };

struct vmi_writer vmi_file_message_create(size_t data_size)
{
    size_t capacity = data_size + USUAL_OVERHEAD;
    return (struct vmi_writer){vmi_allocate(capacity), data_size, capacity};
}

void vmi_file_request_write(const struct vmi_file_request *request, struct vmi_writer *message)
{
    size_t data_size = message->size;
    vmi_write_u8(message, (uint8_t) request->operation);
    vmi_write_u8(message, (uint8_t) request->lock);
    vmi_write_u8(message, request->sieves);
    vmi_write_u64(message, request->key);
    vmi_write_u64(message, request->range.offset);
    vmi_write_u64(message, request->range.size);
    vmi_pieces_write(&request->pieces, message);
    vmi_write_u32(message, (uint32_t) data_size);
}

bool vmi_file_request_read(const uint8_t *message, size_t size, size_t most_data,
                           struct vmi_file_request *request)
{
    *request = (struct vmi_file_request){0};
    if (size < sizeof(uint32_t))
        return false;
    size -= sizeof(uint32_t);
    struct vmi_reader reader = vmi_reader_of(message + size, sizeof(uint32_t));
    size_t data_size = vmi_read_u32(&reader);
    if (data_size > size)
        return false;
    reader = vmi_reader_of(message + data_size, size - data_size);
    request->operation = vmi_read_u8(&reader);
    request->lock = vmi_read_u8(&reader);
    request->sieves = vmi_read_u8(&reader);
    request->key = vmi_read_u64(&reader);
    request->range.offset = vmi_read_u64(&reader);
    request->range.size = vmi_read_u64(&reader);
    request->pieces = vmi_pieces_read(&reader, most_data);
    return !reader.failed && request->operation < VMI_FILE_OPERATIONS &&
           request->lock < VMI_FILE_LOCKS &&
           data_size == (request->operation == VMI_FILE_WRITE ? request->pieces.size : 0);
}

void vmi_file_reply_write(struct vmi_file_reply reply, struct vmi_writer *message)
{
    vmi_write_u32(message, (uint32_t) reply.error);
    vmi_write_u64(message, reply.value);
}

struct vmi_file_reply vmi_file_reply_read(const uint8_t *message, size_t size)
{
    if (size < VMI_FILE_REPLY_OVERHEAD)
        return (struct vmi_file_reply){.error = EPROTO};
    struct vmi_reader reader =
        vmi_reader_of(message + size - VMI_FILE_REPLY_OVERHEAD, VMI_FILE_REPLY_OVERHEAD);
    struct vmi_file_reply reply = {.error = (int) vmi_read_u32(&reader)};
    reply.value = vmi_read_u64(&reader);
    return reply;
}
