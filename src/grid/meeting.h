/* Where one job's connections meet at a relay. A party waits for the one that brings the other side
 * of its ticket, and then the two are spliced. */
#ifndef VMI_GRID_MEETING_H
#define VMI_GRID_MEETING_H

#include "grid/splice.h"
#include "util/wire.h"

enum { VMI_MEETING_SECONDS = 8 };

struct vmi_ticket {
    uint64_t number;
    bool side;
};

/* Who is owed an ANSWER of net/relay_wire.h when a party has met the other. */
enum vmi_debt {
    VMI_OWES_NOTHING,
    VMI_OWES_ITSELF,
    VMI_OWES_A_DAEMON, /* the answer will come from the far end, unless there is no meeting */
    VMI_OWES_THE_OTHER,
};

struct vmi_party {
    struct vmi_splice_end end;
    enum vmi_debt debt;
    char *failure; /* the party's own; it then has no socket, and came only to tell the other */
};

struct vmi_meeting_place {
    struct vmi_splices *splices;
    struct vmi_list waiting;
    size_t count;
};

void vmi_meeting_place_init(struct vmi_meeting_place *place, struct vmi_splices *splices);
/* Dismisses those that wait. Splices stay. */
void vmi_meeting_place_close(struct vmi_meeting_place *place);

/* These take over the parties. One that waits with the same side of the ticket is stale. */
void vmi_meeting_arrive(struct vmi_meeting_place *place, struct vmi_ticket ticket,
                        struct vmi_party party);
void vmi_parties_join(struct vmi_splices *splices, struct vmi_party first, struct vmi_party second);
void vmi_party_dismiss(struct vmi_party party, const char *reason);

/* A caller from outside, which is owed an answer. */
struct vmi_party vmi_party_of_caller(int descriptor);
/* A whole VMI_RELAY_MEET request, and serving what follows its verb. */
void vmi_meeting_request_write(struct vmi_writer *writer, struct vmi_ticket ticket);
void vmi_meeting_serve(struct vmi_meeting_place *place, int descriptor, struct vmi_reader *request);

#endif
