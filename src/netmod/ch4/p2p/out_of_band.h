/* Messages outside any communicator: small ones between processes that share none yet, those of
 * forwarded files, and the data of large puts and gets. */
#ifndef VMI_NETMOD_CH4_P2P_OUT_OF_BAND_H
#define VMI_NETMOD_CH4_P2P_OUT_OF_BAND_H

#include "netmod/ch4/glue.h"

/* Each kind has a context, from here on. MPICH's are below, and those of our collectives have the
 * top bit set. */
enum { VMI_OOB_CONTEXT = 1 << VMI_CH4_CONTEXT_BITS, VMI_OOB_LIMIT = 1024 };

enum vmi_oob_kind {
    VMI_OOB_CONTACT,
    VMI_OOB_KNOCK,
    VMI_OOB_INVITATION,
    VMI_OOB_ENTRY,
    VMI_OOB_WELCOME,
    VMI_OOB_FINALIZING,
    VMI_OOB_FILE_REQUEST,
    VMI_OOB_FILE_REPLY,
    VMI_OOB_PUT,
    VMI_OOB_GET,
};

struct vmi_oob {
    size_t size;
    uint8_t bytes[VMI_OOB_LIMIT];
};

static inline uint64_t vmi_ch4_oob_bits(enum vmi_oob_kind kind, int tag)
{
    return vmi_ch4_bits(VMI_OOB_CONTEXT + kind, tag);
}

/* Copies the bytes, and never waits. */
void vmi_ch4_oob_send(struct vmi_peer *peer, enum vmi_oob_kind kind, int tag, const void *bytes,
                      size_t size);
/* from may be NULL, for any process, and the deadline VMI_NEVER. Fails if from does. */
vmi_status vmi_ch4_oob_receive(const struct vmi_peer *from, enum vmi_oob_kind kind, int tag,
                               uint64_t deadline, struct vmi_oob *message);
/* Waits for one, and leaves it to be received. Returns its sender, or NULL at the deadline. */
struct vmi_peer *vmi_ch4_oob_probe(enum vmi_oob_kind kind, int tag, uint64_t deadline);

#endif
