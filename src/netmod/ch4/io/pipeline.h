/* The requests of one long read or write. Many are under way at once, to fill a long link, and
 * their replies count in order. Call these under the global lock. */
#ifndef VMI_NETMOD_CH4_IO_PIPELINE_H
#define VMI_NETMOD_CH4_IO_PIPELINE_H

#include "netmod/ch4/io/access.h"

/* As much as a trunk has under way. */
#define VMI_FILE_WINDOW (32 * VMI_MIB)

/* Starts as {server, pattern}. */
struct vmi_file_pipeline {
    struct vmi_file_address server;
    struct vmi_file_request pattern; /* of every request, but for its pieces and range */
    struct vmi_file_call *oldest, *newest;
    size_t under_way; /* the memory that they may take */
    /* Of the replies so far, up to the first that fell short. The data of later ones is dropped. */
    struct vmi_file_reply total;
    bool fell_short;
};

/* Takes the pieces, and the message with their data. */
void vmi_file_pipeline_send(struct vmi_file_pipeline *pipeline, struct vmi_pieces pieces,
                            struct vmi_writer message);
/* Adds to the total the reply to a request for so many bytes. */
void vmi_file_pipeline_count(struct vmi_file_pipeline *pipeline, struct vmi_file_reply reply,
                             size_t asked);
/* Takes in replies, and sends more of the access while less than the window is under way. access
 * may be NULL, for writes. Returns how many things happened. */
unsigned vmi_file_pipeline_advance(struct vmi_file_pipeline *pipeline,
                                   struct vmi_file_access *access, size_t window);
/* Advances it until at most so much is under way. */
void vmi_file_pipeline_wait(struct vmi_file_pipeline *pipeline, struct vmi_file_access *access,
                            size_t most);

#endif
