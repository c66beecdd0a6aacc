/* Runs transfers, each on a thread, and tells the user how they go. */
#include "launch/mpirun/launcher.h"

#include "net/control/loop.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/thread.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { QUIET_SECONDS = 2, PROGRESS_SECONDS = 5 };

static const char *verb_of(const struct copy *copy)
{
    return copy->transfer.catalog ? "staging to" : "collecting from";
}

static void show_progress(const struct copy *copy)
{
    double moved = (double) copy->transfer.bytes_moved / VMI_MIB;
    double wanted = (double) copy->transfer.bytes_wanted / VMI_MIB;
    double seconds = (double) (vmi_clock_now() - copy->started) / VMI_SECOND;
    if (wanted > 0)
        say("%s %s: %.1f of %.1f MiB (%.0f%%) after %.0f s", verb_of(copy), copy->where, moved,
            wanted, 100 * moved / wanted, seconds);
    else
        say("%s %s: comparing the files", verb_of(copy), copy->where);
}

static void on_event(int doorbell, short events, void *context)
{
    struct copy *copy = context;
    const struct vmi_transfer *transfer = &copy->transfer;
    if (!(events & EV_READ)) {
        show_progress(copy);
        copy->has_shown_progress = true;
        vmi_event_after(copy->event, PROGRESS_SECONDS * VMI_SECOND);
        return;
    }
    pthread_join(copy->thread, NULL);
    vmi_event_free(&copy->event);
    close(doorbell);
    close(copy->socket);
    for (size_t i = 0; i < transfer->notes.count; i++)
        say("%s %s: %s", verb_of(copy), copy->where, transfer->notes.items[i]);
    if (transfer->troubles.count == 0 &&
        (copy->has_shown_progress || vmi_log_enabled(VMI_LOG_STARTUP)))
        say("%s %s: done; copied %" PRIu64 " files, %" PRIu64 " bytes%s", verb_of(copy),
            copy->where, transfer->files_moved, (uint64_t) transfer->bytes_moved,
            transfer->is_shared ? "; it shares the directory" : "");
    copy->done(copy);
    outcome_changed();
}

static void *run(void *context)
{
    struct copy *copy = context;
    vmi_transfer_run(&copy->transfer, copy->socket);
    eventfd_write(copy->doorbell, 1);
    return NULL;
}

int copy_start(struct copy *copy)
{
    int ends[2] = {-1, -1};
    copy->doorbell = eventfd(0, EFD_CLOEXEC);
    if (copy->doorbell < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        vmi_fatal("cannot start to copy files: %s", vmi_cause_of(errno).text);
    copy->socket = ends[0];
    copy->started = vmi_clock_now();
    copy->event = vmi_event_new(launcher->base, copy->doorbell, EV_READ, on_event, copy);
    vmi_event_after(copy->event, QUIET_SECONDS * VMI_SECOND);
    int failure = vmi_thread_start(&copy->thread, run, copy);
    if (failure)
        vmi_fatal("cannot start a thread: %s", strerror(failure));
    return ends[1];
}

void copy_cancel(struct copy *copy)
{
    copy->transfer.is_cancelled = true;
    if (copy->event)
        shutdown(copy->socket, SHUT_RDWR);
}

char *copy_explain_failure(const struct copy *copy)
{
    const struct vmi_words *troubles = &copy->transfer.troubles;
    char *text = vmi_text_format("%s %s failed:", verb_of(copy), copy->where);
    for (size_t i = 0; i < troubles->count; i++) {
        char *longer =
            vmi_text_format("%s%s%s", text, i > 0 ? "\n        " : " ", troubles->items[i]);
        free(text);
        text = longer;
    }
    return text;
}
