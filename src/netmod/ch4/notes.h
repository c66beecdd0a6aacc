/* Small messages between processes that share no communicator yet. */
#ifndef VMI_NETMOD_CH4_NOTES_H
#define VMI_NETMOD_CH4_NOTES_H

#include "netmod/ch4/glue.h"

/* Above MPICH's contexts; those of our collectives have the top bit set. */
enum { VMI_NOTES_CONTEXT = 1 << VMI_CH4_CONTEXT_BITS, VMI_NOTE_LIMIT = 1024 };

enum vmi_note_kind {
    VMI_NOTE_CONTACT,
    VMI_NOTE_KNOCK,
    VMI_NOTE_INVITATION,
    VMI_NOTE_ENTRY,
    VMI_NOTE_WELCOME,
    VMI_NOTE_FINALIZING,
};

struct vmi_note {
    size_t size;
    uint8_t bytes[VMI_NOTE_LIMIT];
};

/* Copies the bytes, and never waits. */
void vmi_ch4_note_send(struct vmi_peer *peer, enum vmi_note_kind kind, int tag, const void *bytes,
                       size_t size);
/* From any process. False if none has come by the deadline, which may be VMI_NEVER. */
bool vmi_ch4_note_receive(enum vmi_note_kind kind, int tag, uint64_t deadline,
                          struct vmi_note *note);

#endif
