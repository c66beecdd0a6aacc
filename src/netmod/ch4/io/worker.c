/* The kernel cannot tell apart the ranks that one descriptor stands for, so their locks are also
 * kept in a table, where no two overlap. Against ranks with direct access, the descriptor holds the
 * same ranges as open file description locks. Unlike a process's own, those also exclude the rank
 * that this thread belongs to. The thread never blocks on a lock, since its holder may need it. */
#include "netmod/ch4/io/worker.h"

#include "netmod/ch4/io/disk.h"
#include "util/clock.h"
#include "util/memory.h"
#include "util/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define FIRST_RETRY (20 * VMI_MICROSECOND)
#define SLOWEST_RETRY (2 * VMI_MILLISECOND)

struct vmi_file_worker {
    pthread_t thread;
    vmi_file_task_finished *finished;
    int descriptor;
    /* The kernel reports a failed write-back once, and it may be any rank's data. */
    int sync_error;
    struct vmi_piece *held;
    size_t held_count;
    struct vmi_list waiting;
    uint64_t last_served;

    pthread_mutex_t mutex; /* for the rest */
    pthread_cond_t changed;
    struct vmi_list given;
    bool should_stop;
};

static int set_lock(const struct vmi_file_worker *worker, short type, struct vmi_piece range)
{
    struct flock lock = {.l_type = type,
                         .l_whence = SEEK_SET,
                         .l_start = (off_t) range.offset,
                         .l_len = (off_t) range.size};
    return fcntl(worker->descriptor, F_OFD_SETLK, &lock) == 0 ? 0 : errno;
}

/* EAGAIN if another rank holds a part of the range. */
static int try_lock(const struct vmi_file_worker *worker, const struct vmi_file_request *request)
{
    const struct vmi_piece range = request->range;
    for (size_t i = 0; i < worker->held_count; i++)
        if (range.offset < worker->held[i].offset + worker->held[i].size &&
            worker->held[i].offset < range.offset + range.size)
            return EAGAIN;
    int error = set_lock(worker, request->lock == VMI_FILE_READ_LOCK ? F_RDLCK : F_WRLCK, range);
    return error == EACCES || error == EINTR ? EAGAIN : error;
}

static void keep_lock(struct vmi_file_worker *worker, struct vmi_piece range)
{
    worker->held = vmi_reallocate(worker->held, worker->held_count + 1, sizeof range);
    worker->held[worker->held_count++] = range;
}

static int release_lock(struct vmi_file_worker *worker, struct vmi_piece range)
{
    for (size_t i = 0; i < worker->held_count; i++)
        if (worker->held[i].offset == range.offset && worker->held[i].size == range.size) {
            worker->held[i] = worker->held[--worker->held_count];
            return set_lock(worker, F_UNLCK, range);
        }
    return ENOLCK;
}

static struct vmi_file_reply perform(struct vmi_file_worker *worker, struct vmi_file_task *task)
{
    const struct vmi_file_request *request = &task->request;
    struct vmi_file_reply reply = {0};
    switch (request->operation) {
    case VMI_FILE_READ:
        task->reply = vmi_file_message_create(request->pieces.size);
        reply = vmi_disk_access(worker->descriptor, request, task->reply.bytes);
        task->reply.size = reply.value;
        break;
    case VMI_FILE_WRITE:
        reply = vmi_disk_access(worker->descriptor, request, task->data);
        break;
    case VMI_FILE_LOCK:
        keep_lock(worker, request->range);
        break;
    case VMI_FILE_UNLOCK:
        reply.error = release_lock(worker, request->range);
        break;
    case VMI_FILE_SYNC:
        if (fsync(worker->descriptor) != 0)
            worker->sync_error = errno;
        reply.error = worker->sync_error;
        break;
    case VMI_FILE_GET_SIZE: {
        off_t size = lseek(worker->descriptor, 0, SEEK_END);
        reply = (struct vmi_file_reply){size < 0 ? errno : 0, (uint64_t) size};
        break;
    }
    default:
        reply.error = EPROTO;
    }
    return reply;
}

static void attempt(struct vmi_file_worker *worker, struct vmi_file_task *task, bool may_wait)
{
    const struct vmi_file_request *request = &task->request;
    bool locks = request->lock != VMI_FILE_NO_LOCK;
    struct vmi_file_reply reply = {.error = locks ? try_lock(worker, request) : 0};
    if (reply.error == EAGAIN && may_wait)
        return;
    if (!reply.error) {
        reply = perform(worker, task);
        /* On NFS, this is when the data leaves. */
        if (locks && request->operation != VMI_FILE_LOCK) {
            int error = set_lock(worker, F_UNLCK, request->range);
            reply.error = reply.error ? reply.error : error;
        }
    }
    vmi_file_reply_write(reply, &task->reply);
    vmi_list_remove(&task->node);
    worker->last_served = vmi_clock_now();
    worker->finished(task);
}

/* False once the worker should stop. */
static bool await_tasks(struct vmi_file_worker *worker)
{
    pthread_mutex_lock(&worker->mutex);
    if (vmi_list_is_empty(&worker->given) && !worker->should_stop) {
        uint64_t pause = FIRST_RETRY + (vmi_clock_now() - worker->last_served) / 32;
        const struct timespec retry = vmi_clock_wall_time_after(VMI_MIN(pause, SLOWEST_RETRY));
        if (vmi_list_is_empty(&worker->waiting))
            pthread_cond_wait(&worker->changed, &worker->mutex);
        else
            pthread_cond_timedwait(&worker->changed, &worker->mutex, &retry);
    }
    vmi_list_for_each (node, &worker->given) {
        vmi_list_remove(node);
        vmi_list_append(&worker->waiting, node);
    }
    bool goes_on = !worker->should_stop;
    pthread_mutex_unlock(&worker->mutex);
    return goes_on;
}

static void *work(void *argument)
{
    struct vmi_file_worker *worker = argument;
    for (bool goes_on = true; goes_on;) {
        goes_on = await_tasks(worker);
        vmi_list_for_each (node, &worker->waiting)
            attempt(worker, VMI_CONTAINER_OF(node, struct vmi_file_task, node), goes_on);
    }
    return NULL;
}

int vmi_file_worker_start(int descriptor, vmi_file_task_finished *finished,
                          struct vmi_file_worker **result)
{
    struct vmi_file_worker *worker = vmi_allocate(sizeof *worker);
    *worker = (struct vmi_file_worker){.finished = finished,
                                       .descriptor = descriptor,
                                       .mutex = PTHREAD_MUTEX_INITIALIZER,
                                       .changed = PTHREAD_COND_INITIALIZER};
    vmi_list_init(&worker->waiting);
    vmi_list_init(&worker->given);
    int error = vmi_thread_start(&worker->thread, work, worker);
    if (error) {
        free(worker);
        return error;
    }
    pthread_setname_np(worker->thread, "vmi file");
    *result = worker;
    return 0;
}

void vmi_file_worker_give(struct vmi_file_worker *worker, struct vmi_file_task *task)
{
    pthread_mutex_lock(&worker->mutex);
    vmi_list_append(&worker->given, &task->node);
    pthread_cond_signal(&worker->changed);
    pthread_mutex_unlock(&worker->mutex);
}

void vmi_file_worker_stop(struct vmi_file_worker *worker)
{
    pthread_mutex_lock(&worker->mutex);
    worker->should_stop = true;
    pthread_cond_signal(&worker->changed);
    pthread_mutex_unlock(&worker->mutex);
    pthread_join(worker->thread, NULL);
    free(worker->held);
    free(worker);
}
