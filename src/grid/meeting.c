#include "grid/meeting.h"

#include "net/control/loop.h"
#include "net/relay_wire.h"
#include "util/memory.h"

#include <stdlib.h>
#include <unistd.h>

enum { WAITING_LIMIT = 4096 };

struct waiter {
    struct vmi_list node;
    struct vmi_meeting_place *place;
    struct vmi_ticket ticket;
    struct vmi_party party;
    struct event *impatient;
};

void vmi_party_dismiss(struct vmi_party party, const char *reason)
{
    if (party.debt == VMI_OWES_ITSELF || party.debt == VMI_OWES_A_DAEMON)
        vmi_relay_answer(party.end.descriptor, reason);
    if (party.end.descriptor >= 0)
        close(party.end.descriptor);
    free(party.failure);
}

void vmi_parties_join(struct vmi_splices *splices, struct vmi_party first, struct vmi_party second)
{
    struct vmi_party *parties[] = {&first, &second};
    for (unsigned i = 0; i < 2; i++)
        if (parties[i]->debt == VMI_OWES_ITSELF)
            vmi_relay_answer(parties[i]->end.descriptor, NULL);
    for (unsigned i = 0; i < 2; i++) {
        if (parties[i]->debt == VMI_OWES_THE_OTHER)
            vmi_relay_answer(parties[1 - i]->end.descriptor, parties[i]->failure);
        parties[i]->debt = VMI_OWES_NOTHING;
    }
    if (first.failure || second.failure) {
        vmi_party_dismiss(first, NULL);
        vmi_party_dismiss(second, NULL);
    } else {
        vmi_splice(splices, first.end, second.end);
    }
}

static struct vmi_party stop_waiting(struct waiter *waiter)
{
    struct vmi_party party = waiter->party;
    vmi_list_remove(&waiter->node);
    waiter->place->count--;
    vmi_event_free(&waiter->impatient);
    free(waiter);
    return party;
}

static void give_up(struct waiter *waiter)
{
    vmi_party_dismiss(stop_waiting(waiter), "the other site's gateway did not come to the meeting");
}
VMI_EVENT_CALLBACK(give_up)

static void start_waiting(struct vmi_meeting_place *place, struct vmi_ticket ticket,
                          struct vmi_party party)
{
    struct waiter *waiter = vmi_allocate(sizeof *waiter);
    *waiter = (struct waiter){.place = place, .ticket = ticket, .party = party};
    /* A caller says nothing before its answer, so if it is readable it has hung up. */
    bool watched = party.debt != VMI_OWES_THE_OTHER;
    waiter->impatient = vmi_event_new(place->splices->base, watched ? party.end.descriptor : -1,
                                      watched ? EV_READ : 0, give_up_event, waiter);
    vmi_event_after(waiter->impatient, VMI_MEETING_SECONDS * VMI_SECOND);
    vmi_list_append(&place->waiting, &waiter->node);
    place->count++;
}

void vmi_meeting_arrive(struct vmi_meeting_place *place, struct vmi_ticket ticket,
                        struct vmi_party party)
{
    vmi_list_for_each (node, &place->waiting) {
        struct waiter *waiter = VMI_CONTAINER_OF(node, struct waiter, node);
        if (waiter->ticket.number != ticket.number)
            continue;
        if (waiter->ticket.side != ticket.side) {
            vmi_parties_join(place->splices, stop_waiting(waiter), party);
            return;
        }
        give_up(waiter);
    }
    if (place->count < WAITING_LIMIT)
        start_waiting(place, ticket, party);
    else
        vmi_party_dismiss(party, "too many of this job's connections are waiting at the relay");
}

void vmi_meeting_place_init(struct vmi_meeting_place *place, struct vmi_splices *splices)
{
    *place = (struct vmi_meeting_place){.splices = splices};
    vmi_list_init(&place->waiting);
}

void vmi_meeting_place_close(struct vmi_meeting_place *place)
{
    vmi_list_for_each (node, &place->waiting)
        give_up(VMI_CONTAINER_OF(node, struct waiter, node));
}

struct vmi_party vmi_party_of_caller(int descriptor)
{
    return (struct vmi_party){.end.descriptor = descriptor, .debt = VMI_OWES_ITSELF};
}

void vmi_meeting_request_write(struct vmi_writer *writer, struct vmi_ticket ticket)
{
    vmi_write_u8(writer, VMI_RELAY_MEET);
    vmi_write_u64(writer, ticket.number);
    vmi_write_u8(writer, ticket.side);
}

void vmi_meeting_serve(struct vmi_meeting_place *place, int descriptor, struct vmi_reader *request)
{
    struct vmi_ticket ticket;
    ticket.number = vmi_read_u64(request);
    ticket.side = vmi_read_u8(request);
    if (request->failed)
        vmi_party_dismiss(vmi_party_of_caller(descriptor), "the request is malformed");
    else
        vmi_meeting_arrive(place, ticket, vmi_party_of_caller(descriptor));
}
