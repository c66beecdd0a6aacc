/* A gatherer's copy of one aligned stripe of the file at a time, of which its team wants some bytes
 * written or read. */
#ifndef VMI_NETMOD_CH4_IO_STRIPE_H
#define VMI_NETMOD_CH4_IO_STRIPE_H

#include "netmod/ch4/io/pipeline.h"

struct vmi_file_stripe {
    ADIO_File romio;
    size_t size;
    struct vmi_file_pipeline pipeline; /* with direct access, only its pattern and its total */
    uint8_t *bytes, *is_wanted;        /* a byte for each of the stripe's */
    uint64_t origin;                   /* in the file */
    size_t start, end;                 /* of what is wanted */
    size_t present; /* after a read, the wanted bytes before this place are valid */
};

void vmi_file_stripe_init(struct vmi_file_stripe *stripe, ADIO_File romio,
                          enum vmi_file_operation operation, size_t size);
/* Waits for what is still under way, and returns the first errno. */
int vmi_file_stripe_finish(struct vmi_file_stripe *stripe);

/* The pieces lie in one stripe, the same until the next write or read. data is NULL for a read. */
void vmi_file_stripe_want(struct vmi_file_stripe *stripe, const struct vmi_pieces *pieces,
                          const uint8_t *data);
/* Does not wait for a server to answer. After an error it writes nothing more. */
void vmi_file_stripe_write(struct vmi_file_stripe *stripe);
void vmi_file_stripe_read(struct vmi_file_stripe *stripe);
/* After a read: a whole reply, with those of the pieces' bytes that the file has. */
struct vmi_writer vmi_file_stripe_reply(const struct vmi_file_stripe *stripe,
                                        const struct vmi_pieces *pieces);

#endif
