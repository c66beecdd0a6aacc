/* A request takes one of a fixed number of places from when it is received until its reply has
 * left, which bounds our memory. The others wait as unexpected messages, under flow control. */
#include "netmod/ch4/io/server.h"

#include "netmod/ch4/coll/progress_thread.h"
#include "netmod/ch4/io/names.h"
#include "netmod/ch4/io/worker.h"
#include "netmod/ch4/p2p/out_of_band.h"
#include "util/memory.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

enum { PLACES_PER_QUEUE = 96 };

struct vmi_served_file {
    struct vmi_list node;
    uint64_t key, shared_pointer;
    int descriptor;
    struct vmi_file_worker *worker;
};

struct place {
    struct vmi_file_task task;
    enum vmi_file_queue queue;
    struct vmi_receive receive;
    struct vmi_send send;
};

static struct vmi_progress_hook server;
static struct vmi_list files = {&files, &files};
static unsigned places_taken[VMI_FILE_QUEUES];

/* From the workers. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct vmi_list finished = {&finished, &finished};
static atomic_bool has_finished;

static void on_replied(struct vmi_send *send)
{
    struct place *place = VMI_CONTAINER_OF(send, struct place, send);
    places_taken[place->queue]--;
    vmi_writer_free(&place->task.reply);
    free(place);
}

static void send_reply(struct place *place)
{
    const struct vmi_arrival *asked = &place->receive.arrival;
    free(place->task.data);
    vmi_pieces_free(&place->task.request.pieces);
    place->send =
        (struct vmi_send){.envelope.bits = vmi_ch4_oob_bits(VMI_OOB_FILE_REPLY, (int) asked->data),
                          .flags = VMI_MESSAGE_COLLECTIVE,
                          .data = {place->task.reply.bytes, place->task.reply.size, NULL},
                          .done = on_replied};
    struct vmi_peer *peer = vmi_links_peer(vmi_ch4.links, asked->source);
    if (vmi_send_start(vmi_engine_vc(vmi_ch4.engine, peer), &place->send) == VMI_OK)
        on_replied(&place->send);
}

static void on_finished(struct vmi_file_task *task)
{
    pthread_mutex_lock(&mutex);
    vmi_list_append(&finished, &task->node);
    bool is_first = !atomic_exchange(&has_finished, true);
    pthread_mutex_unlock(&mutex);
    if (is_first)
        vmi_links_wake(vmi_ch4.links);
}

static struct place *take_finished(void)
{
    pthread_mutex_lock(&mutex);
    struct vmi_list *node = finished.next;
    vmi_list_remove(node);
    atomic_store(&has_finished, !vmi_list_is_empty(&finished));
    pthread_mutex_unlock(&mutex);
    return VMI_CONTAINER_OF(node, struct place, task.node);
}

static struct vmi_served_file *find_file(uint64_t key)
{
    vmi_list_for_each (node, &files) {
        struct vmi_served_file *file = VMI_CONTAINER_OF(node, struct vmi_served_file, node);
        if (file->key == key)
            return file;
    }
    return NULL;
}

static int delete_file(uint64_t key)
{
    const char *path = vmi_file_names_offered(key);
    if (!path)
        return ENOENT;
    if (unlink(path) != 0)
        return errno;
    vmi_file_names_withdraw(path);
    return 0;
}

static void on_received(struct vmi_receive *receive)
{
    struct place *place = VMI_CONTAINER_OF(receive, struct place, receive);
    struct vmi_file_request *request = &place->task.request;
    bool is_valid =
        receive->arrival.size <= receive->data.size &&
        vmi_file_request_read(place->task.data, receive->arrival.size, VMI_FILE_MOST_DATA, request);
    struct vmi_served_file *file = find_file(request->key);
    struct vmi_file_reply reply = {0};
    if (!is_valid) {
        reply.error = EINVAL;
    } else if (request->operation == VMI_FILE_DELETE) {
        reply.error = delete_file(request->key);
    } else if (!file) {
        reply.error = EBADF;
    } else if (request->operation == VMI_FILE_ADVANCE_POINTER) {
        reply.value = file->shared_pointer;
        file->shared_pointer += request->range.size;
    } else if (request->operation == VMI_FILE_SET_POINTER) {
        file->shared_pointer = request->range.offset;
    } else {
        vmi_file_worker_give(file->worker, &place->task);
        return;
    }
    vmi_file_reply_write(reply, &place->task.reply);
    send_reply(place);
}

static bool admit(enum vmi_file_queue queue)
{
    const struct vmi_match wanted = {vmi_ch4_oob_bits(VMI_OOB_FILE_REQUEST, (int) queue),
                                     .source = VMI_ANY_PEER};
    struct vmi_message *message =
        places_taken[queue] < PLACES_PER_QUEUE ? vmi_probe(vmi_ch4.engine, &wanted) : NULL;
    if (!message)
        return false;
    size_t size = VMI_MIN(vmi_message_arrival(message)->size, (size_t) VMI_FILE_MOST_REQUEST);
    struct place *place = vmi_allocate_zeroed(1, sizeof *place);
    place->queue = queue;
    place->task.data = vmi_allocate(size);
    place->receive = (struct vmi_receive){
        .wanted = wanted, .data = {place->task.data, size, NULL}, .done = on_received};
    places_taken[queue]++;
    vmi_message_reserve(message);
    if (vmi_receive_reserved(message, &place->receive) == VMI_OK)
        on_received(&place->receive);
    return true;
}

static unsigned serve(struct vmi_progress_hook *hook VMI_UNUSED)
{
    unsigned count = 0;
    for (; atomic_load(&has_finished); count++)
        send_reply(take_finished());
    for (enum vmi_file_queue queue = 0; queue < VMI_FILE_QUEUES; queue++)
        while (admit(queue))
            count++;
    return count;
}

void vmi_file_server_start(void)
{
    if (!server.run) {
        server.run = serve;
        vmi_progress_add_hook(vmi_ch4.engine, &server);
    }
}

int vmi_file_server_open(const char *path, int flags, struct vmi_served_file **result,
                         uint64_t *key)
{
    int descriptor = open(path, flags | O_CLOEXEC);
    if (descriptor < 0)
        return errno;
    struct vmi_file_worker *worker = NULL;
    int error = vmi_file_worker_start(descriptor, on_finished, &worker);
    if (error) {
        close(descriptor);
        return error;
    }
    struct vmi_served_file *file = vmi_allocate(sizeof *file);
    *file = (struct vmi_served_file){
        .key = vmi_file_key_create(), .descriptor = descriptor, .worker = worker};
    vmi_ch4_lock();
    vmi_list_append(&files, &file->node);
    vmi_ch4_progress_thread_hold();
    vmi_ch4_unlock();
    *result = file;
    *key = file->key;
    return 0;
}

int vmi_file_server_close(struct vmi_served_file *file)
{
    vmi_ch4_lock();
    vmi_list_remove(&file->node);
    vmi_ch4_progress_thread_release();
    vmi_ch4_unlock();
    vmi_file_worker_stop(file->worker);
    int error = close(file->descriptor) == 0 ? 0 : errno;
    free(file);
    return error;
}

void vmi_file_server_stop(void)
{
    vmi_list_for_each (node, &files)
        vmi_file_server_close(VMI_CONTAINER_OF(node, struct vmi_served_file, node));
    server.run = NULL;
}
