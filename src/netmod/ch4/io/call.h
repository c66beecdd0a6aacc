/* One request to the rank that serves a file, and its reply. */
#ifndef VMI_NETMOD_CH4_IO_CALL_H
#define VMI_NETMOD_CH4_IO_CALL_H

#include "netmod/ch4/glue.h"
#include "netmod/ch4/io/request.h"

struct vmi_file_address {
    struct vmi_peer *peer;
    uint64_t key;
};

struct vmi_file_call {
    struct vmi_file_call *next; /* the caller's */
    size_t size;                /* of the request's pieces */
    /* ---- */
    struct vmi_writer message;
    struct vmi_send send;
    struct vmi_receive receive;
    uint8_t reply[]; /* a read's data comes first */
};

/* Under the global lock. Takes the message, which has the data of a write and is else empty, and
 * the request's pieces. */
struct vmi_file_call *vmi_file_call_start(struct vmi_file_address server,
                                          struct vmi_file_request *request,
                                          struct vmi_writer message);

static inline bool vmi_file_call_is_over(const struct vmi_file_call *call)
{
    return !call->send.done && !call->receive.done;
}

/* Of one that is over, which the caller then frees. */
struct vmi_file_reply vmi_file_call_reply(const struct vmi_file_call *call);

/* All of that, for a request with no data. It takes the global lock itself. */
struct vmi_file_reply vmi_file_ask(struct vmi_file_address server, struct vmi_file_request request);

#endif
