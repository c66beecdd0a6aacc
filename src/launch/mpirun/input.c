/* mpirun's standard input, read no faster than its user takes it. */
#include "launch/mpirun/launcher.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BACKGROUND_MILLISECONDS = 500 };

static struct event *readable;
static bool can_be_polled, is_reading, is_deferred, has_ended;
static void (*taker)(const char *bytes, size_t size);

static const struct rank *reader;
static int64_t window = VMI_CONTROL_WINDOW;

void input_resume(bool reading)
{
    is_reading = reading;
    if (!readable)
        return;
    if (reading && !has_ended && !is_deferred)
        event_add(readable, can_be_polled ? NULL : &(struct timeval){0});
    else
        event_del(readable);
}

static void try_again(void)
{
    is_deferred = false;
    input_resume(is_reading);
}

static void on_readable(VMI_UNUSED int descriptor, VMI_UNUSED short events,
                        VMI_UNUSED void *context)
{
    char bytes[VMI_CONTROL_CHUNK];
    ssize_t size = read(STDIN_FILENO, bytes, sizeof bytes);
    int failure = size < 0 ? errno : 0;
    if (failure == EIO && isatty(STDIN_FILENO)) {
        /* We run in the background, and what was typed is the shell's. */
        is_deferred = true;
        vmi_after(launcher->base, BACKGROUND_MILLISECONDS, try_again);
    } else if (failure != EAGAIN && failure != EINTR) {
        if (failure && failure != EBADF) /* nohup leaves one that is open only for writing */
            say("cannot read the standard input: %s", strerror(failure));
        has_ended = size <= 0;
        taker(bytes, has_ended ? 0 : (size_t) size);
    }
    input_resume(is_reading);
}

void input_start(void (*take)(const char *bytes, size_t size))
{
    signal(SIGTTIN, SIG_IGN);
    /* Files and most devices are always ready, and epoll refuses them. */
    struct stat file = {0};
    fstat(STDIN_FILENO, &file);
    can_be_polled = S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode) || isatty(STDIN_FILENO);
    readable = event_new(launcher->base, can_be_polled ? STDIN_FILENO : -1,
                         can_be_polled ? EV_READ : 0, on_readable, NULL);
    taker = take;
}

void rank_give_input(const struct rank *rank, const void *bytes, size_t size)
{
    struct vmi_writer message = {0};
    vmi_write_u32(&message, rank->number);
    vmi_write_raw(&message, bytes, size);
    daemon_send(rank->job->parts[rank->part].daemon, VMI_CONTROL_INPUT, &message);
}

static void forward(const char *bytes, size_t size)
{
    rank_give_input(reader, bytes, size);
    window -= (int64_t) size;
    input_resume(window > 0 && reader->running);
}

void input_forward_to(const struct rank *rank)
{
    reader = rank;
    input_start(forward);
    input_resume(true);
}

void input_on_taken(uint32_t size)
{
    window += size;
    if (reader)
        input_resume(window > 0 && reader->running);
}
