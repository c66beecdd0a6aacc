/* A request is one datagram that holds the secret. Its answer is one byte, with the descriptor if
 * the secret names one. So no caller can hold the thread up. */
#include "util/shared/descriptor_service.h"

#include "util/list.h"
#include "util/memory.h"
#include "util/thread.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { ASK_AGAIN_MILLISECONDS = 1000 };

struct offer {
    struct vmi_list node;
    int descriptor;
    uint64_t secret[2];
};

struct address {
    struct sockaddr_un path;
    socklen_t size;
};

struct message {
    struct msghdr header;
    struct iovec body;
    _Alignas(
        struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(int))];
};

/* The thread takes only offers_lock, so that it can be joined under the other. */
static pthread_mutex_t service_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t offers_lock = PTHREAD_MUTEX_INITIALIZER;
static struct vmi_list offers = {&offers, &offers};
static struct {
    uint64_t number;
    int socket;
    pthread_t thread;
} service;

/* An abstract name, which leaves no file. */
static struct address address_of(uint64_t number)
{
    struct address address = {.path.sun_family = AF_UNIX};
    int length = snprintf(address.path.sun_path + 1, sizeof address.path.sun_path - 1,
                          "vmi-%016" PRIx64, number);
    address.size = (socklen_t) (offsetof(struct sockaddr_un, sun_path) + 1 + (size_t) length);
    return address;
}

/* The kernel then says who sent each datagram, and names a socket that sends before it is bound. */
static int open_socket(void)
{
    int opened = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (opened >= 0)
        setsockopt(opened, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    return opened;
}

static void prepare(struct message *message, void *body, size_t size, size_t control_size)
{
    *message = (struct message){.header = {.msg_iov = &message->body,
                                           .msg_iovlen = 1,
                                           .msg_control = message->control,
                                           .msg_controllen = control_size},
                                .body = {body, size}};
}

/* False if the message has no part of this type. */
static bool read_control(struct message *message, int type, void *value, size_t size)
{
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message->header); part;
         part = CMSG_NXTHDR(&message->header, part))
        if (part->cmsg_type == type && part->cmsg_len == CMSG_LEN(size)) {
            memcpy(value, CMSG_DATA(part), size);
            return true;
        }
    return false;
}

static bool is_from_this_user(struct message *message, struct ucred *sender)
{
    return read_control(message, SCM_CREDENTIALS, sender, sizeof *sender) &&
           sender->uid == getuid();
}

static void answer(struct address *caller, const uint64_t secret[2], bool may_have_it)
{
    struct message message;
    char byte = 0;
    prepare(&message, &byte, 1, 0);
    message.header.msg_name = &caller->path;
    message.header.msg_namelen = caller->size;
    pthread_mutex_lock(&offers_lock);
    vmi_list_for_each (node, &offers) {
        const struct offer *offer = VMI_CONTAINER_OF(node, struct offer, node);
        if (!may_have_it || ((offer->secret[0] ^ secret[0]) | (offer->secret[1] ^ secret[1])) != 0)
            continue;
        message.header.msg_controllen = CMSG_SPACE(sizeof(int));
        struct cmsghdr *part = (struct cmsghdr *) message.control;
        *part = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(part), &offer->descriptor, sizeof(int));
    }
    sendmsg(service.socket, &message.header, MSG_DONTWAIT | MSG_NOSIGNAL);
    pthread_mutex_unlock(&offers_lock);
}

static void *serve(void *unused VMI_UNUSED)
{
    struct pollfd watched = {service.socket, POLLIN | POLLRDHUP, 0};
    while (poll(&watched, 1, -1) < 0 || !(watched.revents & ~POLLIN)) {
        struct message message;
        struct address caller;
        struct ucred sender;
        uint64_t secret[2];
        /* With no room for descriptors, the kernel closes any that a caller sends. */
        prepare(&message, secret, sizeof secret, CMSG_SPACE(sizeof sender));
        message.header.msg_name = &caller.path;
        message.header.msg_namelen = sizeof caller.path;
        ssize_t size = recvmsg(service.socket, &message.header, MSG_DONTWAIT);
        caller.size = message.header.msg_namelen;
        if (size == sizeof secret)
            answer(&caller, secret, is_from_this_user(&message, &sender));
    }
    return NULL;
}

/* Returns 0 or an errno. */
static int start_service(void)
{
    if (getentropy(&service.number, sizeof service.number) != 0)
        return errno;
    service.socket = open_socket();
    if (service.socket < 0)
        return errno;
    struct address address = address_of(service.number);
    int failure = bind(service.socket, (struct sockaddr *) &address.path, address.size) == 0
                      ? vmi_thread_start(&service.thread, serve, NULL)
                      : errno;
    if (failure)
        close(service.socket);
    return failure;
}

vmi_status vmi_descriptor_offer(int descriptor, struct vmi_descriptor_ticket *ticket,
                                struct vmi_error *error)
{
    struct offer offer = {.descriptor = descriptor};
    int failure = getentropy(offer.secret, sizeof offer.secret) == 0 ? 0 : errno;
    pthread_mutex_lock(&service_lock);
    if (!failure && vmi_list_is_empty(&offers))
        failure = start_service();
    if (!failure) {
        *ticket =
            (struct vmi_descriptor_ticket){service.number, {offer.secret[0], offer.secret[1]}};
        struct offer *kept = vmi_duplicate(&offer, sizeof offer);
        pthread_mutex_lock(&offers_lock);
        vmi_list_append(&offers, &kept->node);
        pthread_mutex_unlock(&offers_lock);
    }
    pthread_mutex_unlock(&service_lock);
    return failure ? vmi_fail(error, VMI_FAILED, "%s", vmi_cause_of(failure).text) : VMI_OK;
}

void vmi_descriptor_withdraw(int descriptor)
{
    pthread_mutex_lock(&service_lock);
    pthread_mutex_lock(&offers_lock);
    vmi_list_for_each (node, &offers)
        if (VMI_CONTAINER_OF(node, struct offer, node)->descriptor == descriptor) {
            vmi_list_remove(node);
            free(VMI_CONTAINER_OF(node, struct offer, node));
        }
    pthread_mutex_unlock(&offers_lock);
    if (vmi_list_is_empty(&offers)) {
        shutdown(service.socket, SHUT_RD);
        pthread_join(service.thread, NULL);
        close(service.socket);
    }
    pthread_mutex_unlock(&service_lock);
}

/* Asking again finds out that the owner has ended. Returns 0 or an errno. */
static int ask(int caller, const struct vmi_descriptor_ticket *ticket, struct message *reply)
{
    struct address address = address_of(ticket->service);
    if (connect(caller, (struct sockaddr *) &address.path, address.size) != 0)
        return errno;
    struct pollfd watched = {caller, POLLIN, 0};
    do {
        if (send(caller, ticket->secret, sizeof ticket->secret, MSG_NOSIGNAL) < 0 && errno != EINTR)
            return errno;
    } while (poll(&watched, 1, ASK_AGAIN_MILLISECONDS) <= 0);
    return recvmsg(caller, &reply->header, MSG_CMSG_CLOEXEC) < 0 ? errno : 0;
}

vmi_status vmi_descriptor_fetch(const struct vmi_descriptor_ticket *ticket, int *descriptor,
                                pid_t *owner, struct vmi_error *error)
{
    struct message reply;
    char byte;
    prepare(&reply, &byte, 1, sizeof reply.control);
    int caller = open_socket();
    int failure = caller < 0 ? errno : ask(caller, ticket, &reply);
    if (caller >= 0)
        close(caller);
    if (failure == ECONNREFUSED || failure == EPIPE)
        return vmi_fail(error, VMI_NOT_FOUND,
                        "its owner has ended, or is in another network namespace");
    if (!failure && reply.header.msg_flags & MSG_CTRUNC)
        failure = EMFILE;
    if (failure)
        return vmi_fail(error, VMI_FAILED, "%s", vmi_cause_of(failure).text);
    int received = -1;
    struct ucred sender;
    if (!read_control(&reply, SCM_RIGHTS, &received, sizeof received))
        return vmi_fail(error, VMI_NOT_FOUND, "its owner has withdrawn it, or is another user");
    if (!is_from_this_user(&reply, &sender)) {
        close(received);
        return vmi_fail(error, VMI_REFUSED, "its owner is another user");
    }
    *descriptor = received;
    *owner = sender.pid;
    return VMI_OK;
}
