/* Joins the sites' output into ours, in whole lines, and gives our input to the site of rank 0. */
#include "launch/mpirun/front/front.h"

#include "net/control/loop.h"
#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <stdlib.h>
#include <unistd.h>

/* Less than this crosses the tunnel in one piece. */
enum { UNCUT_BYTES = 4096 };

static struct site *reader;
static bool input_has_ended, hurries;

static int open_stream(const struct site *site, enum vmi_agent_stream purpose)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0)
        vmi_fatal("cannot make a socket pair: %s", vmi_cause_of(errno).text);
    vmi_tunnel_open(site->tunnel, purpose, ends[1]);
    return ends[0];
}

static void end_output(enum vmi_stream stream, struct site_output *output)
{
    int socket = event_get_fd(output->readable);
    vmi_event_free(&output->readable);
    close(socket);
    output_end(stream, &output->source);
    outcome_changed();
}

/* An unfinished line is a prompt only if the rest of it cannot be on its way. */
static void take_output(struct site *site, enum vmi_stream stream, const char *bytes, size_t size)
{
    struct site_output *output = &site->outputs[stream];
    output->burst += size;
    output->source.prompts =
        site == reader && !output_is_file(stream) && output->burst < UNCUT_BYTES;
    output_write(stream, &output->source, bytes, size);
}

void terminal_on_sign_of_life(struct site *site)
{
    for (int stream = 0; stream < VMI_STREAMS; stream++) {
        struct site_output *output = &site->outputs[stream];
        if (output->readable && output->burst == output->burst_at_tick &&
            event_pending(output->readable, EV_READ, NULL)) {
            output->burst = 0;
            take_output(site, stream, "", 0);
        }
        output->burst_at_tick = output->burst;
    }
}

static void on_output(int socket, VMI_UNUSED short events, void *context)
{
    struct site *site = context;
    const struct event *first = site->outputs[VMI_STDOUT].readable;
    enum vmi_stream stream = first && event_get_fd(first) == socket ? VMI_STDOUT : VMI_STDERR;
    struct site_output *output = &site->outputs[stream];
    char bytes[VMI_CONTROL_CHUNK];
    ssize_t size = read(socket, bytes, sizeof bytes);
    /* The ranks then meet a closed pipe, as they would have without us in between. */
    if (size == 0 || (size < 0 && errno != EAGAIN) || output_has_lost_reader(stream)) {
        end_output(stream, output);
        return;
    }
    if (size > 0)
        take_output(site, stream, bytes, (size_t) size);
    if (hurries || !output_is_behind())
        event_add(output->readable, NULL);
}

void terminal_advance(bool in_a_hurry)
{
    hurries = in_a_hurry;
    if (!hurries && output_is_behind())
        return;
    for_each_site (site)
        for (int stream = 0; stream < VMI_STREAMS; stream++)
            if (site->outputs[stream].readable)
                event_add(site->outputs[stream].readable, NULL);
}

static void on_input_taken(struct bufferevent *input, void *site)
{
    if (site == reader && input_has_ended)
        shutdown(bufferevent_getfd(input), SHUT_WR);
    else if (site == reader)
        input_resume(true);
}

static void forward(const char *bytes, size_t size)
{
    input_has_ended = size == 0;
    input_resume(false);
    if (size > 0)
        bufferevent_write(reader->input, bytes, size);
    else
        on_input_taken(reader->input, reader);
}

void terminal_give_input(struct site *site)
{
    if (reader)
        return;
    reader = site;
    input_start(forward);
    input_resume(true);
}

void terminal_connect(struct site *site, const struct vmi_writer *opening)
{
    site->input = bufferevent_socket_new(launcher->base, open_stream(site, VMI_AGENT_INPUT), 0);
    if (!site->input || bufferevent_write(site->input, opening->bytes, opening->size) != 0)
        vmi_fatal("out of memory for a stream");
    bufferevent_setcb(site->input, NULL, on_input_taken, NULL, site);
    for (int stream = 0; stream < VMI_STREAMS; stream++) {
        struct site_output *output = &site->outputs[stream];
        int socket = open_stream(site, VMI_AGENT_OUTPUT + stream);
        output->readable = vmi_event_new(launcher->base, socket, EV_READ, on_output, site);
        event_add(output->readable, NULL);
    }
    if (site->plan->submit.count > 0)
        site->outputs[VMI_STDERR].source.label =
            vmi_text_format("%s: site \"%s\": ", launcher->name, site->plan->name);
}

void terminal_on_mpirun(struct site *site)
{
    free(site->outputs[VMI_STDERR].source.label);
    site->outputs[VMI_STDERR].source.label = NULL;
}

bool terminal_is_done_with(const struct site *site)
{
    return !site->outputs[VMI_STDOUT].readable && !site->outputs[VMI_STDERR].readable;
}
