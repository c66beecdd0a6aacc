/* The records of a transfer: a size, a type and a body. */
#include "launch/transfer/state.h"

#include "util/base.h"
#include "util/clock.h"
#include "util/memory.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char greeting[] = "\x01VMIfiles1";

enum { NOISE_LIMIT = 64 * 1024, REPORT_LIMIT = 20, HEAD_SIZE = sizeof(uint32_t) + 1 };

static void keep_report(struct party *party, enum record type, const char *text)
{
    struct vmi_transfer *transfer = party->transfer;
    struct vmi_words *list = type == RECORD_NOTE ? &transfer->notes : &transfer->troubles;
    if (list->count <= REPORT_LIMIT)
        vmi_words_add(list, list->count < REPORT_LIMIT ? text : "and more of the like");
}

void vmi_party_break(struct party *party, const char *cause)
{
    if (!party->is_broken && party->transfer->troubles.count == 0)
        keep_report(party, RECORD_TROUBLE, cause);
    party->is_broken = true;
}

static bool await(struct party *party, int descriptor, short event)
{
    unsigned seconds = VMI_MIN(party->transfer->patience, (unsigned) INT32_MAX / 1000);
    if (poll(&(struct pollfd){descriptor, event, 0}, 1, seconds ? (int) seconds * 1000 : -1) == 0)
        vmi_party_break(party, "the other end has been silent for longer than -link-timeout");
    return !party->is_broken;
}

static bool read_whole(struct party *party, void *bytes, size_t size)
{
    for (size_t done = 0; done < size && await(party, party->input, POLLIN);) {
        ssize_t got = read(party->input, (uint8_t *) bytes + done, size - done);
        if (got > 0)
            done += (size_t) got;
        else if (got == 0 || (errno != EINTR && errno != EAGAIN))
            vmi_party_break(party, "the connection was lost");
    }
    return !party->is_broken;
}

/* An end that stops reading may have said why, so it is our reading that finds the break. */
void vmi_party_flush(struct party *party)
{
    struct vmi_writer *unsent = &party->unsent;
    for (size_t done = 0;
         done < unsent->size && !party->cannot_send && await(party, party->output, POLLOUT);) {
        ssize_t sent = write(party->output, unsent->bytes + done, unsent->size - done);
        done += (size_t) VMI_MAX(sent, 0);
        party->cannot_send = sent < 0 && errno != EINTR && errno != EAGAIN;
    }
    unsent->size = 0;
    party->last_sent = vmi_clock_now();
}

void vmi_party_send(struct party *party, enum record type, struct vmi_writer *body)
{
    vmi_write_u32(&party->unsent, body ? (uint32_t) body->size : 0);
    vmi_write_u8(&party->unsent, type);
    if (body) {
        vmi_write_raw(&party->unsent, body->bytes, body->size);
        vmi_writer_free(body);
    }
    if (party->unsent.size >= RECORD_LIMIT / 4)
        vmi_party_flush(party);
}

bool vmi_party_greet(struct party *party)
{
    party->record.bytes = vmi_allocate(RECORD_LIMIT);
    if (!party->is_near) {
        vmi_write_raw(&party->unsent, greeting, strlen(greeting));
        return true;
    }
    size_t matched = 0;
    char next = 0;
    for (unsigned seen = 0; greeting[matched] && read_whole(party, &next, 1); seen++) {
        matched = next == greeting[matched] ? matched + 1 : next == greeting[0];
        if (seen == NOISE_LIMIT)
            vmi_party_break(party, "the other end is not this release of MPICH-VMI");
    }
    return !party->is_broken;
}

bool vmi_party_receive(struct party *party, enum record type, struct vmi_reader *body)
{
    vmi_party_flush(party);
    for (uint8_t bytes[HEAD_SIZE]; read_whole(party, bytes, sizeof bytes);) {
        struct vmi_reader head = vmi_reader_of(bytes, sizeof bytes);
        uint32_t size = vmi_read_u32(&head);
        uint8_t found = vmi_read_u8(&head);
        if (size > RECORD_LIMIT || !read_whole(party, party->record.bytes, size))
            break;
        *body = vmi_reader_of(party->record.bytes, size);
        if (found == type || found == RECORD_END)
            return found != RECORD_END;
        if (found == RECORD_NOTE || found == RECORD_TROUBLE)
            keep_report(party, found, vmi_read_text(body));
        else if (found != RECORD_ALIVE)
            break;
    }
    vmi_party_break(party, "the other end sent a malformed message");
    return false;
}

bool vmi_party_stay_alive(void *context)
{
    struct party *party = context;
    if (!party->is_near && vmi_clock_now() - party->last_sent >= VMI_SECOND) {
        vmi_party_send(party, RECORD_ALIVE, NULL);
        vmi_party_flush(party);
    }
    if (party->is_near ? party->transfer->is_cancelled : party->cannot_send)
        vmi_party_break(party, "it was cut short");
    return !party->is_broken;
}

void vmi_party_report(struct party *party, enum record note_or_trouble, const char *format, ...)
{
    struct vmi_error line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    keep_report(party, note_or_trouble, line.text);
}

void vmi_party_free(struct party *party)
{
    vmi_writer_free(&party->record);
    vmi_writer_free(&party->unsent);
}
