/* What a rank asks of the rank that serves a file, and the answer. No request holds a path: it
 * names the file by a random key, which only the ranks that opened it were told. Data comes first
 * in a message, so that it is built in place. */
#ifndef VMI_NETMOD_CH4_IO_REQUEST_H
#define VMI_NETMOD_CH4_IO_REQUEST_H

#include "netmod/ch4/io/pieces.h"

enum vmi_file_operation {
    VMI_FILE_READ,
    VMI_FILE_WRITE,
    VMI_FILE_LOCK, /* keeps its lock until VMI_FILE_UNLOCK names the same range */
    VMI_FILE_UNLOCK,
    VMI_FILE_SYNC,
    VMI_FILE_GET_SIZE,
    VMI_FILE_ADVANCE_POINTER, /* the shared one, by range.size; answers with its old value */
    VMI_FILE_SET_POINTER,     /* to range.offset */
    VMI_FILE_DELETE,          /* with the key of a name */
    VMI_FILE_OPERATIONS
};

enum vmi_file_lock { VMI_FILE_NO_LOCK, VMI_FILE_READ_LOCK, VMI_FILE_WRITE_LOCK, VMI_FILE_LOCKS };

/* A request's tag. The server has room for each apart, so that those that wait for a lock cannot
 * keep out the ones that would release it. */
enum vmi_file_queue { VMI_FILE_NEVER_WAITS, VMI_FILE_MAY_WAIT, VMI_FILE_QUEUES };

enum {
    VMI_FILE_MOST_DATA = 256 << 10,
    VMI_FILE_MOST_RUNS = 2048,
    VMI_FILE_MOST_REQUEST = VMI_FILE_MOST_DATA + VMI_FILE_MOST_RUNS * VMI_PIECE_RUN_WIRE_SIZE + 64,
    VMI_FILE_REPLY_OVERHEAD = 12,
};

struct vmi_file_request {
    enum vmi_file_operation operation;
    enum vmi_file_lock lock; /* on the range, while the request is served */
    bool sieves;             /* the bytes between pieces may be read, and written back */
    uint64_t key;
    struct vmi_piece range;
    struct vmi_pieces pieces;
};

struct vmi_file_reply {
    int error;      /* an errno */
    uint64_t value; /* for a read or a write, the bytes before the first that was not moved */
};

/* How many more bytes one request may take. */
static inline size_t vmi_file_request_room(const struct vmi_pieces *pieces)
{
    return pieces->run_count < VMI_FILE_MOST_RUNS ? VMI_FILE_MOST_DATA - pieces->size : 0;
}

/* A message with so many bytes of data, for the caller to fill in. */
struct vmi_writer vmi_file_message_create(size_t data_size);

/* These two complete a message that has its data. */
void vmi_file_request_write(const struct vmi_file_request *request, struct vmi_writer *message);
void vmi_file_reply_write(struct vmi_file_reply reply, struct vmi_writer *message);

/* Free the request's pieces even if this fails. */
bool vmi_file_request_read(const uint8_t *message, size_t size, size_t most_data,
                           struct vmi_file_request *request);
struct vmi_file_reply vmi_file_reply_read(const uint8_t *message, size_t size);

#endif
