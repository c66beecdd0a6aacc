/* The first words of MPI_Comm_connect and MPI_Comm_accept. To MPICH a caller sends and then
 * receives, and a port's owner receives and then sends. Beneath that go four messages, so that an
 * accept passes over a caller that has given up:
 *
 *   caller                                    owner
 *   KNOCK, tagged with the port          ->   a number for the call
 *                                        <-   INVITATION, once it accepts on that port
 *   ENTRY, with MPICH's words or empty   ->   empty: the caller's time ran out
 *                                        <-   WELCOME, with MPICH's words
 */
#include "netmod/ch4/dynamic/guests.h"

#include "netmod/ch4/p2p/out_of_band.h"

#include "util/clock.h"

#include <unistd.h>

/* The call of which this thread has made MPICH's first half. */
static _Thread_local struct {
    enum { IN_NO_CALL, CALLING, ACCEPTING } role;
    int number;
    struct vmi_peer *other;
} call;

/* For MPICH, which writes the two into the port's name, and frees the contact. */
int vmi_ch4_port_open(int *port, char **contact, int *size);
void vmi_ch4_port_close(int port);

int vmi_ch4_port_open(int *port, char **contact, int *size)
{
    struct vmi_writer written = {0};
    struct vmi_error error;
    uint32_t number = 0;
    if (vmi_links_open_port(vmi_ch4.links, &number, &written, &error) != VMI_OK)
        return vmi_ch4_error(MPI_ERR_OTHER, error.text);
    *port = (int) number;
    *contact = (char *) written.bytes;
    *size = (int) written.size;
    return MPI_SUCCESS;
}

void vmi_ch4_port_close(int port)
{
    vmi_links_close_port(vmi_ch4.links, (uint32_t) port);
}

static uint64_t deadline_after(int seconds)
{
    return seconds > 0 ? vmi_clock_now() + (uint64_t) seconds * VMI_SECOND : VMI_NEVER;
}

/* For a message that the other process sends without delay. */
static bool receive_soon(enum vmi_oob_kind kind, int tag, struct vmi_oob *message)
{
    uint64_t deadline = vmi_clock_now() + vmi_ch4.config.link_timeout * VMI_SECOND;
    return vmi_ch4_oob_receive(call.other, kind, tag, deadline, message) == VMI_OK;
}

static int end_call(const char *why)
{
    vmi_ch4_guests_let_go();
    return vmi_ch4_error(MPI_ERR_PORT, why);
}

/* An owner that computes may admit no link for as long. */
static vmi_status knock(int port, uint64_t deadline)
{
    struct vmi_oob invitation;
    vmi_status status;
    do {
        vmi_ch4_oob_send(call.other, VMI_OOB_KNOCK, port, &call.number, sizeof call.number);
        status =
            vmi_ch4_oob_receive(call.other, VMI_OOB_INVITATION, call.number, deadline, &invitation);
    } while (status == VMI_FAILED && call.other->holds == 1 && vmi_clock_now() < deadline &&
             vmi_peer_retry(call.other));
    return status;
}

int MPIDI_VMI_dynamic_send(uint64_t remote_gpid, int tag, const void *buf, int size, int timeout)
{
    call.other = vmi_ch4_peer_of_id(remote_gpid);
    vmi_ch4_guests_mark_root(call.other);
    if (call.role == ACCEPTING) {
        call.role = IN_NO_CALL;
        vmi_ch4_oob_send(call.other, VMI_OOB_WELCOME, call.number, buf, (size_t) size);
        return MPI_SUCCESS;
    }
    uint32_t drawn = 0;
    if (getentropy(&drawn, sizeof drawn) != 0)
        return end_call("the system gives no random numbers");
    call.number = (int) (drawn & VMI_CH4_TAG_MASK);
    vmi_status status = knock(tag, deadline_after(timeout));
    vmi_ch4_oob_send(call.other, VMI_OOB_ENTRY, call.number, buf,
                     status == VMI_OK ? (size_t) size : 0);
    if (status == VMI_OK) {
        call.role = CALLING;
        return MPI_SUCCESS;
    }
    if (call.other->holds == 1)
        vmi_peer_give_up(vmi_ch4.engine, call.other,
                         &(struct vmi_error){"it did not answer at its port"});
    return end_call(status == VMI_TIMEOUT ? "nobody accepted on that port in time"
                                          : "the owner of that port is gone");
}

static bool admit_caller(int port, struct vmi_oob *entry)
{
    if (!receive_soon(VMI_OOB_KNOCK, port, entry) || entry->size != sizeof call.number)
        return false;
    memcpy(&call.number, entry->bytes, sizeof call.number);
    vmi_ch4_oob_send(call.other, VMI_OOB_INVITATION, call.number, NULL, 0);
    return receive_soon(VMI_OOB_ENTRY, call.number, entry) && entry->size > 0 &&
           call.other->state == VMI_PEER_ALIVE;
}

static int await_caller(int port, uint64_t deadline, struct vmi_oob *entry)
{
    if (!vmi_links_has_port(vmi_ch4.links, (uint32_t) port))
        return vmi_ch4_error(MPI_ERR_PORT, "this process has no such open port");
    /* What a caller sent is dropped when it goes, unless it is held by then. */
    while ((call.other = vmi_ch4_oob_probe(VMI_OOB_KNOCK, port, deadline))) {
        vmi_ch4_guests_meet(call.other);
        if (admit_caller(port, entry)) {
            call.role = ACCEPTING;
            return MPI_SUCCESS;
        }
        vmi_ch4_guests_let_go();
    }
    return end_call("nobody connected to that port in time");
}

int MPIDI_VMI_dynamic_recv(int tag, void *buf, int size, int timeout)
{
    struct vmi_oob message = {0};
    int error = MPI_SUCCESS;
    if (call.role == CALLING) {
        call.role = IN_NO_CALL;
        if (!receive_soon(VMI_OOB_WELCOME, call.number, &message))
            error = end_call("the owner of that port stopped answering");
    } else {
        error = await_caller(tag, deadline_after(timeout), &message);
    }
    if (error == MPI_SUCCESS)
        memcpy(buf, message.bytes, VMI_MIN(message.size, (size_t) size));
    return error;
}
