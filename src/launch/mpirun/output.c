/* mpirun's standard output and error. A thread writes each, so that a slow reader never holds up
 * the loop; the descriptors are shared with other programs, and so must stay blocking. */
#include "launch/mpirun/launcher.h"

#include "launch/status_lines.h"
#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

struct sink {
    int descriptor;
    bool is_file, has_thread, failure_seen, has_lost_reader;
    struct vmi_lines lines;
    struct vmi_line_source own;
    struct vmi_writer fresh; /* emitted, and not yet given to the thread */
    struct vmi_status_lines status;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t filled;
    struct vmi_writer queued;
    size_t unwritten;
    int failure; /* errno; output is dropped after one */
};

static struct sink sinks[VMI_STREAMS];
/* Both streams share a sink where they lead to the same place, or long lines would mix there. */
static struct sink *sink_of[VMI_STREAMS];
static struct sink *own_sink_of[VMI_STREAMS]; /* for our text, which is never merged */
static int doorbell;
static bool tick_is_due, debts_are_due;

int write_all(int descriptor, const uint8_t *bytes, size_t size)
{
    while (size > 0) {
        ssize_t written = write(descriptor, bytes, size);
        if (written < 0 && errno == EAGAIN)
            poll(&(struct pollfd){descriptor, POLLOUT, 0}, 1, -1);
        else if (written < 0 && errno != EINTR)
            return errno;
        bytes += VMI_MAX(written, 0);
        size -= (size_t) VMI_MAX(written, 0);
    }
    return 0;
}

static void *write_for_ever(void *context)
{
    struct sink *sink = context;
    int failure = 0;
    pthread_mutex_lock(&sink->lock);
    for (;;) {
        while (sink->queued.size == 0)
            pthread_cond_wait(&sink->filled, &sink->lock);
        struct vmi_writer taken = sink->queued;
        sink->queued = (struct vmi_writer){0};
        pthread_mutex_unlock(&sink->lock);
        if (!failure)
            failure = write_all(sink->descriptor, taken.bytes, taken.size);
        free(taken.bytes);
        pthread_mutex_lock(&sink->lock);
        sink->unwritten -= taken.size;
        sink->failure = failure;
        eventfd_write(doorbell, 1);
    }
    return NULL;
}

static void emit(void *context, const void *bytes, size_t size)
{
    struct sink *sink = context;
    vmi_status_lines_pass(&sink->status, bytes, size, &sink->fresh);
}

static void hand_to_thread(struct sink *sink)
{
    if (sink->fresh.size == 0)
        return;
    pthread_t thread;
    int failure = sink->has_thread ? 0 : pthread_create(&thread, NULL, write_for_ever, sink);
    if (failure)
        vmi_fatal("cannot start a thread: %s", strerror(failure));
    sink->has_thread = true;
    pthread_mutex_lock(&sink->lock);
    vmi_write_raw(&sink->queued, sink->fresh.bytes, sink->fresh.size);
    sink->unwritten += sink->fresh.size;
    pthread_cond_signal(&sink->filled);
    pthread_mutex_unlock(&sink->lock);
    sink->fresh.size = 0;
}

static size_t unwritten(void)
{
    size_t size = 0;
    for (struct sink *sink = sinks; sink < sinks + VMI_STREAMS; sink++) {
        pthread_mutex_lock(&sink->lock);
        size += sink->unwritten;
        pthread_mutex_unlock(&sink->lock);
    }
    return size;
}

static void on_tick(void);

static void push(struct sink *sink)
{
    vmi_status_lines_draw(&sink->status, &sink->fresh);
    hand_to_thread(sink);
    if (!tick_is_due && vmi_lines_need_tick(&sink->lines)) {
        tick_is_due = true;
        vmi_after(launcher->base, VMI_LINES_TICK_MILLISECONDS, on_tick);
    }
}

static void on_tick(void)
{
    tick_is_due = false;
    for (struct sink *sink = sinks; sink < sinks + VMI_STREAMS; sink++) {
        /* While we hold the daemons back, it is not a rank's fault that its line stays open. */
        if (!debts_are_due)
            vmi_lines_tick(&sink->lines);
        push(sink);
    }
}

void output_write(enum vmi_stream stream, struct vmi_line_source *source, const void *bytes,
                  size_t size)
{
    struct sink *sink = sink_of[stream];
    vmi_lines_feed(&sink->lines, source, bytes, size);
    push(sink);
}

void output_end(enum vmi_stream stream, struct vmi_line_source *source)
{
    vmi_lines_end(&sink_of[stream]->lines, source);
    push(sink_of[stream]);
}

bool output_is_behind(void)
{
    bool is_behind = unwritten() >= VMI_CONTROL_WINDOW;
    debts_are_due |= is_behind;
    return is_behind;
}

void output_repay(struct daemon *daemon, size_t size)
{
    daemon->output_owed += (uint32_t) size;
    if (daemon->output_owed < VMI_CONTROL_WINDOW / 4 || daemon->state != DAEMON_READY)
        return;
    if (output_is_behind())
        return;
    vmi_control_send(daemon->channel, VMI_CONTROL_OUTPUT_TAKEN, daemon->output_owed, NULL, 0);
    daemon->output_owed = 0;
}

static void check_failure(struct sink *sink)
{
    pthread_mutex_lock(&sink->lock);
    int failure = sink->failure;
    pthread_mutex_unlock(&sink->lock);
    if (!failure || sink->failure_seen)
        return;
    sink->failure_seen = true;
    sink->has_lost_reader = failure == EPIPE;
    /* The ranks then meet a closed pipe, as they would have without us in between. */
    for (uint32_t stream = 0; stream < VMI_STREAMS; stream++)
        if (sink_of[stream] == sink && failure == EPIPE)
            daemons_send(VMI_CONTROL_CLOSE_STREAM, stream);
    if (failure == EPIPE || (failure == EIO && !sink->is_file)) /* a terminal has hung up */
        return;
    say("cannot write the job's output, so some is lost: %s", strerror(failure));
    outcome_set(1, NULL);
}

static void on_written(VMI_UNUSED int descriptor, VMI_UNUSED short events, VMI_UNUSED void *context)
{
    eventfd_read(doorbell, &(eventfd_t){0});
    for (struct sink *sink = sinks; sink < sinks + VMI_STREAMS; sink++)
        check_failure(sink);
    struct daemon *daemon = debts_are_due ? first_daemon() : NULL;
    for (debts_are_due = false; daemon; daemon = daemon->next)
        output_repay(daemon, 0);
    outcome_changed();
}

bool output_is_broken(void)
{
    return sinks[VMI_STDOUT].failure_seen || sinks[VMI_STDERR].failure_seen;
}

bool output_has_lost_reader(enum vmi_stream stream)
{
    return sink_of[stream]->has_lost_reader;
}

bool output_is_file(enum vmi_stream stream)
{
    return sink_of[stream]->is_file;
}

void output_text(enum vmi_stream stream, const char *text)
{
    struct sink *sink = own_sink_of[stream];
    vmi_lines_feed(&sink->lines, &sink->own, text, strlen(text));
    vmi_lines_interrupt(&sink->lines);
    push(sink);
}

/* What is piped away may come back to the same terminal, where we cannot see it. */
static bool stdout_may_reach_stderr(void)
{
    struct stat file;
    return own_sink_of[VMI_STDOUT] != own_sink_of[VMI_STDERR] && isatty(STDERR_FILENO) &&
           fstat(STDOUT_FILENO, &file) == 0 &&
           (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode) || isatty(STDOUT_FILENO));
}

bool output_status_is_in_place(void)
{
    return vmi_status_lines_room(STDERR_FILENO) > 0 && !stdout_may_reach_stderr();
}

bool output_is_in_mid_line(void)
{
    return own_sink_of[VMI_STDERR]->status.is_in_mid_line ||
           (own_sink_of[VMI_STDOUT]->status.is_in_mid_line && stdout_may_reach_stderr());
}

void output_status(const char *text, bool in_place)
{
    struct sink *sink = own_sink_of[VMI_STDERR];
    vmi_status_lines_set(&sink->status, in_place ? text : "", vmi_status_lines_room(STDERR_FILENO),
                         &sink->fresh);
    if (!in_place)
        emit(sink, text, strlen(text));
    push(sink);
}

void output_prompt(const char *text)
{
    emit(sink_of[VMI_STDOUT], text, strlen(text));
    push(sink_of[VMI_STDOUT]);
}

void say(const char *format, ...)
{
    char *message = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&message, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    char *line = vmi_text_format("%s: %s\n", launcher->speaker, message);
    output_text(VMI_STDERR, line);
    free(line);
    free(message);
}

bool output_flush(void)
{
    /* The streams of a host that was lost never came to their end. */
    for (struct job *job = first_job(); job; job = job->next)
        for (uint32_t i = 0; i < job->rank_count; i++)
            for (uint32_t stream = 0; stream < VMI_STREAMS; stream++)
                if (!job->ranks[i].outputs[stream].ended)
                    output_end(stream, &job->ranks[i].outputs[stream]);
    if (unwritten() > 0)
        return false;
    for (struct sink *sink = sinks; sink < sinks + VMI_STREAMS; sink++)
        check_failure(sink);
    return unwritten() == 0;
}

bool output_is_done_with(const struct job *job)
{
    for (uint32_t i = 0; i < job->rank_count; i++)
        for (uint32_t stream = 0; stream < VMI_STREAMS; stream++)
            if (!vmi_lines_are_done_with(&sink_of[stream]->lines, &job->ranks[i].outputs[stream]))
                return false;
    return true;
}

void output_add_rank(struct rank *rank)
{
    const struct job *job = rank->job;
    for (uint32_t stream = 0; stream < VMI_STREAMS; stream++) {
        struct vmi_line_source *source = &rank->outputs[stream];
        source->prompts =
            rank->number == 0 && job->number == 0 && (job->size == 1 || !sink_of[stream]->is_file);
        label_lines(rank, stream, source);
    }
}

void output_start(void)
{
    struct stat files[VMI_STREAMS] = {0};
    for (int stream = 0; stream < VMI_STREAMS; stream++) {
        struct sink *sink = sink_of[stream] = &sinks[stream];
        sink->descriptor = STDOUT_FILENO + stream;
        sink->is_file =
            fstat(sink->descriptor, &files[stream]) == 0 && S_ISREG(files[stream].st_mode);
        sink->is_file |= console_job() && console_job()->writes_to_file[stream];
        vmi_lines_init(&sink->lines, emit, sink);
        pthread_mutex_init(&sink->lock, NULL);
        pthread_cond_init(&sink->filled, NULL);
    }
    if (files[0].st_dev == files[1].st_dev && files[0].st_ino == files[1].st_ino)
        sink_of[VMI_STDERR] = sink_of[VMI_STDOUT];
    memcpy(own_sink_of, sink_of, sizeof sink_of);
    if (launcher->arguments.output.merges)
        sink_of[VMI_STDERR] = sink_of[VMI_STDOUT];
    doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (doorbell < 0)
        vmi_fatal("cannot make an event descriptor: %s", vmi_cause_of(errno).text);
    vmi_on_readable(launcher->base, doorbell, on_written, NULL);
}
