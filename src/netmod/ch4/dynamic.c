/* The first words of MPI_Comm_connect and MPI_Comm_accept. To MPICH a caller sends and then
 * receives, and a port's owner receives and then sends. Beneath that go four notes, so that an
 * accept passes over a caller that has given up:
 *
 *   caller                                    owner
 *   KNOCK, tagged with the port          ->   a number for the call, and the caller's contact
 *                                        <-   INVITATION, once it accepts on that port
 *   ENTRY, with MPICH's words or empty   ->   empty: the caller's time ran out
 *                                        <-   WELCOME, with MPICH's words
 */
#include "netmod/ch4/guests.h"

#include "netmod/ch4/notes.h"
#include "netmod/link/link.h"
#include "util/clock.h"

#include <unistd.h>

/* The call of which this thread has made MPICH's first half. */
static _Thread_local struct {
    enum { IN_NO_CALL, CALLING, ACCEPTING } role;
    int number;
} call;

int vmi_ch4_port_open(int *port, char **contact, int *size)
{
    struct vmi_writer written = {0};
    struct vmi_error error;
    uint32_t number = 0;
    if (vmi_links_open_port(vmi_engine_links(vmi_ch4.engine), &number, &written, &error) != VMI_OK)
        return vmi_ch4_error(MPI_ERR_OTHER, error.text);
    *port = (int) number;
    *contact = (char *) written.bytes;
    *size = (int) written.size;
    return MPI_SUCCESS;
}

void vmi_ch4_port_close(int port)
{
    vmi_links_close_port(vmi_engine_links(vmi_ch4.engine), (uint32_t) port);
}

static uint64_t deadline_after(int seconds)
{
    return seconds > 0 ? vmi_clock_now() + (uint64_t) seconds * VMI_SECOND : VMI_NEVER;
}

/* For a note that the other process sends without delay, unless it has died. */
static bool receive_soon(enum vmi_note_kind kind, struct vmi_note *note)
{
    uint64_t deadline = vmi_clock_now() + vmi_ch4.config.link_timeout * VMI_SECOND;
    return vmi_ch4_note_receive(kind, call.number, deadline, note);
}

static int knock(struct vmi_peer *owner, int port)
{
    uint32_t drawn = 0;
    if (getentropy(&drawn, sizeof drawn) != 0)
        return vmi_ch4_error(MPI_ERR_OTHER, "the system gives no random numbers");
    call.number = (int) (drawn & VMI_CH4_TAG_MASK);
    struct vmi_writer note = {0};
    vmi_write_u32(&note, (uint32_t) call.number);
    int error = vmi_ch4_own_contact(&note);
    if (error == MPI_SUCCESS)
        vmi_ch4_note_send(owner, VMI_NOTE_KNOCK, port, note.bytes, note.size);
    vmi_writer_free(&note);
    return error;
}

int MPIDI_VMI_dynamic_send(uint64_t remote_gpid, int tag, const void *buf, int size, int timeout)
{
    struct vmi_peer *peer = vmi_ch4_peer_of_id(remote_gpid);
    if (call.role == ACCEPTING) {
        call.role = IN_NO_CALL;
        vmi_ch4_note_send(peer, VMI_NOTE_WELCOME, call.number, buf, (size_t) size);
        return MPI_SUCCESS;
    }
    int error = knock(peer, tag);
    if (error != MPI_SUCCESS)
        return error;
    struct vmi_note note;
    bool invited =
        vmi_ch4_note_receive(VMI_NOTE_INVITATION, call.number, deadline_after(timeout), &note);
    vmi_ch4_note_send(peer, VMI_NOTE_ENTRY, call.number, buf, invited ? (size_t) size : 0);
    if (!invited) {
        vmi_ch4_guests_expect_absentee();
        return vmi_ch4_error(MPI_ERR_PORT, "nobody accepted on that port in time");
    }
    call.role = CALLING;
    return MPI_SUCCESS;
}

static int await_caller(int port, uint64_t deadline, struct vmi_note *note)
{
    if (!vmi_links_has_port(vmi_engine_links(vmi_ch4.engine), (uint32_t) port))
        return vmi_ch4_error(MPI_ERR_PORT, "this process has no such open port");
    do {
        if (!vmi_ch4_note_receive(VMI_NOTE_KNOCK, port, deadline, note))
            return vmi_ch4_error(MPI_ERR_PORT, "nobody connected to that port in time");
        struct vmi_reader knocked = vmi_reader_of(note->bytes, note->size);
        call.number = (int) vmi_read_u32(&knocked);
        uint64_t caller = 0;
        int error = vmi_ch4_id_of_contact(knocked, &caller);
        if (error != MPI_SUCCESS)
            return error;
        vmi_ch4_note_send(vmi_ch4_peer_of_id(caller), VMI_NOTE_INVITATION, call.number, NULL, 0);
    } while (!receive_soon(VMI_NOTE_ENTRY, note) || note->size == 0);
    call.role = ACCEPTING;
    return MPI_SUCCESS;
}

int MPIDI_VMI_dynamic_recv(int tag, void *buf, int size, int timeout)
{
    struct vmi_note note = {0};
    int error = MPI_SUCCESS;
    if (call.role == CALLING) {
        call.role = IN_NO_CALL;
        if (!receive_soon(VMI_NOTE_WELCOME, &note))
            error = vmi_ch4_error(MPI_ERR_PORT, "the owner of that port stopped answering");
    } else {
        error = await_caller(tag, deadline_after(timeout), &note);
    }
    if (error == MPI_SUCCESS)
        memcpy(buf, note.bytes, VMI_MIN(note.size, (size_t) size));
    return error;
}
