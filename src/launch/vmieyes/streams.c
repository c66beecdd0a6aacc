/* The pipes that are the ranks' standard input, output and error. */
#include "launch/vmieyes/daemon.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* How long a rank's own children, such as a tee, get to pass on its last output. */
enum { STRAY_MILLISECONDS = 1000 };

static struct vmi_list open_pipes = {&open_pipes, &open_pipes};
static int64_t window = VMI_CONTROL_WINDOW;
static bool unread[VMI_STREAMS];
static bool has_held_back; /* some output, since the strays' time began */
static void (*when_finished)(void);

static void report_finished(void)
{
    void (*done)(void) = when_finished;
    when_finished = NULL;
    if (done)
        done();
}

static void send_output(const struct output_pipe *output, const void *bytes, size_t size)
{
    struct vmi_writer message = rank_message(output->rank);
    vmi_write_u32(&message, output->stream);
    vmi_write_raw(&message, bytes, size);
    vmi_channel_send_writer(host->channel, VMI_CONTROL_OUTPUT, &message);
}

static void close_pipe(struct output_pipe *output)
{
    int descriptor = event_get_fd(output->event);
    event_free(output->event);
    close(descriptor);
    output->event = NULL;
    vmi_list_remove(&output->node);
    send_output(output, NULL, 0);
    if (vmi_list_is_empty(&open_pipes))
        report_finished();
}

/* Returns the number of bytes forwarded. */
static ssize_t forward(struct output_pipe *output)
{
    char bytes[VMI_CONTROL_CHUNK];
    ssize_t size = read(event_get_fd(output->event), bytes, sizeof bytes);
    if (size > 0) {
        window -= size;
        if (output->stream == VMI_STDERR)
            missing_symbol_watch(output->rank, bytes, (size_t) size);
        send_output(output, bytes, (size_t) size);
    } else if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
        close_pipe(output);
    }
    return size;
}

static void on_output(VMI_UNUSED int descriptor, VMI_UNUSED short events, void *context)
{
    struct output_pipe *output = context;
    if (window > 0)
        forward(output);
    else
        event_del(output->event);
}

void streams_grant(uint32_t bytes)
{
    bool was_shut = window <= 0;
    window += bytes;
    has_held_back |= was_shut;
    if (!was_shut || window <= 0)
        return;
    vmi_list_for_each (node, &open_pipes)
        event_add(VMI_CONTAINER_OF(node, struct output_pipe, node)->event, NULL);
    /* Take turns at being first, or one busy rank would use up every grant. */
    struct vmi_list *first = open_pipes.next;
    if (first != &open_pipes) {
        vmi_list_remove(first);
        vmi_list_append(&open_pipes, first);
    }
}

static void drain(struct output_pipe *output)
{
    /* No more than is there now, since a child of the rank may go on writing. */
    int left = 0;
    if (!output->event || ioctl(event_get_fd(output->event), FIONREAD, &left) != 0)
        return;
    for (ssize_t size = 1; left >= 0 && size > 0; left -= (int) size)
        size = forward(output);
}

void streams_drain(struct rank *rank)
{
    for (int stream = 0; stream < VMI_STREAMS; stream++)
        drain(&rank->outputs[stream]);
}

void streams_close(enum vmi_stream stream)
{
    if (stream >= VMI_STREAMS)
        return;
    unread[stream] = true;
    vmi_list_for_each (node, &open_pipes) {
        struct output_pipe *output = VMI_CONTAINER_OF(node, struct output_pipe, node);
        if (output->stream == stream)
            close_pipe(output);
    }
}

static void give_up_on_strays(void)
{
    /* A slow reader of mpirun's output must not cost them their time. */
    bool was_held_back = has_held_back || window <= 0;
    has_held_back = false;
    if (was_held_back && when_finished) {
        vmi_after(host->base, STRAY_MILLISECONDS, give_up_on_strays);
        return;
    }
    vmi_list_for_each (node, &open_pipes) {
        struct output_pipe *output = VMI_CONTAINER_OF(node, struct output_pipe, node);
        drain(output);
        if (output->event)
            close_pipe(output);
    }
}

void streams_finish(void (*done)(void))
{
    when_finished = done;
    has_held_back = false;
    if (vmi_list_is_empty(&open_pipes))
        report_finished();
    else
        vmi_after(host->base, STRAY_MILLISECONDS, give_up_on_strays);
}

static void close_input(struct rank *rank)
{
    bufferevent_free(rank->input);
    rank->input = NULL;
}

static void on_input_written(VMI_UNUSED struct bufferevent *input, void *context)
{
    struct rank *rank = context;
    if (rank->input_ended)
        close_input(rank);
    else
        vmi_control_send(host->channel, VMI_CONTROL_INPUT_TAKEN, rank->input_owed, NULL, 0);
    rank->input_owed = 0;
}

/* The rank has closed its input. With no more grants, mpirun stops reading its own. */
static void on_input_broken(VMI_UNUSED struct bufferevent *input, VMI_UNUSED short events,
                            void *context)
{
    close_input(context);
}

void streams_give_input(struct vmi_reader *message)
{
    struct rank *rank = job_rank(job_numbered(0), vmi_read_u32(message));
    if (!rank || !rank->input)
        return;
    rank->input_ended = message->size == 0;
    rank->input_owed += (uint32_t) message->size;
    if (!rank->input_ended)
        bufferevent_write(rank->input, message->bytes, message->size);
    else if (evbuffer_get_length(bufferevent_get_output(rank->input)) == 0)
        close_input(rank);
}

/* Each of these two returns the child's end, or -1. */
static int open_input(struct rank *rank)
{
    bool wanted = rank->job->number == 0 && (rank->number == 0 || rank->job->launch.debugger.count);
    if (!wanted)
        return open("/dev/null", O_RDONLY | O_CLOEXEC);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    evutil_make_socket_nonblocking(ends[1]);
    rank->input = bufferevent_socket_new(host->base, ends[1], BEV_OPT_CLOSE_ON_FREE);
    bufferevent_set_max_single_write(rank->input, VMI_CONTROL_CHUNK);
    bufferevent_setcb(rank->input, NULL, on_input_written, on_input_broken, rank);
    return ends[0];
}

static int open_output(struct rank *rank, enum vmi_stream stream)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    evutil_make_socket_nonblocking(ends[0]);
    struct output_pipe *output = &rank->outputs[stream];
    *output = (struct output_pipe){.rank = rank, .stream = stream};
    output->event = vmi_on_readable(host->base, ends[0], on_output, output);
    vmi_list_append(&open_pipes, &output->node);
    if (unread[stream])
        close_pipe(output);
    return ends[1];
}

bool streams_open(struct rank *rank, int child_ends[3])
{
    child_ends[0] = open_input(rank);
    child_ends[1] = open_output(rank, VMI_STDOUT);
    /* A debugger's errors must keep their place among its answers. */
    child_ends[2] = rank->job->launch.debugger.count && child_ends[1] >= 0
                        ? fcntl(child_ends[1], F_DUPFD_CLOEXEC, 0)
                        : open_output(rank, VMI_STDERR);
    if (child_ends[0] >= 0 && child_ends[1] >= 0 && child_ends[2] >= 0)
        return true;
    int failure = errno;
    for (int i = 0; i < 3; i++)
        if (child_ends[i] >= 0)
            close(child_ends[i]);
    errno = failure;
    return false;
}
