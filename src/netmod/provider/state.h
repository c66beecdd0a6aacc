/* What the provider's files share. Each calls only those that come before it here.
 *
 * An endpoint is an engine of the core, in a job of one rank, and its peers are guests. The
 * domain's lock covers all that belongs to the domain. libfabric's entry points take it, and the
 * functions here expect it, unless they open an object. */
#ifndef VMI_NETMOD_PROVIDER_STATE_H
#define VMI_NETMOD_PROVIDER_STATE_H

#include "netmod/provider/cursor.h"
#include "netmod/provider/format.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>

/* A libfabric function that we lack. Its caller gets -FI_ENOSYS. */
static inline ssize_t vmi_fi_lacking(void)
{
    return -FI_ENOSYS;
}
#define VMI_FI_LACKS(table, function)                                                              \
    .function = (__typeof__(((struct table *) 0)->function)) (void (*)(void)) vmi_fi_lacking
#define VMI_FI_OPS(close_function, bind_function, control_function)                                \
    {                                                                                              \
        sizeof(struct fi_ops), close_function, bind_function, control_function,                    \
            VMI_FI_LACKS(fi_ops, ops_open)                                                         \
    }
#define VMI_FI_NO_BIND VMI_FI_LACKS(fi_ops, bind)
#define VMI_FI_NO_CONTROL VMI_FI_LACKS(fi_ops, control)

/* Each of our objects starts with libfabric's. */
#define VMI_FI_OBJECT(kind, handle) ((struct vmi_fi_##kind *) (void *) (handle))

struct vmi_fi_fabric {
    struct fid_fabric handle;
    atomic_uint users;
};

struct vmi_fi_domain {
    struct fid_domain handle;
    bool is_locked; /* else the application keeps its threads apart */
    bool has_news;  /* for the threads that wait */
    bool was_polled;
    struct vmi_list endpoints, spare_operations;

    pthread_mutex_t lock;
    pthread_cond_t news;
    int wake_descriptor;
    bool has_sleeper;   /* one thread sleeps on the links */
    unsigned followers; /* and the others on `news` */
    bool has_thread, must_stop;
    pthread_t thread;

    struct vmi_fi_fabric *fabric;
    unsigned users;
    bool uses_virtual_addresses, chooses_keys;
    struct vmi_match_table regions;
    struct vmi_config config;
};

/* What completion queues and counters offer to a waiter. */
struct vmi_fi_signal {
    enum fi_wait_obj kind;
    int descriptor; /* -1 unless that is FI_WAIT_FD */
    bool is_raised;
};

struct vmi_fi_completion {
    struct fi_cq_tagged_entry entry;
    fi_addr_t source;
    int error;
    /* With an error only. The queue frees the text, which may be NULL. */
    size_t overflow;
    char *text;
};

/* It grows, and so never overruns. */
struct vmi_fi_queue {
    struct fid_cq handle;
    struct vmi_fi_domain *domain;
    struct vmi_fi_completion *ring;
    size_t mask, first, count, entry_size;
    struct vmi_fi_signal signal;
    /* A signal ends all the waits that are going on, or else the next. */
    atomic_uint interrupts;
    unsigned interrupts_answered, users;
    char last_text[VMI_FI_ERROR_TEXT_SIZE];
};

struct vmi_fi_counter {
    struct fid_cntr handle;
    struct vmi_fi_domain *domain;
    uint64_t successes, errors;
    bool has_untold_failure; /* which ends a wait that begins only afterwards */
    struct vmi_fi_signal signal;
    unsigned users;
};

struct vmi_fi_address {
    struct vmi_match_node by_job;
    fi_addr_t index;
    uint8_t bytes[VMI_FI_ADDRESS_SIZE];
};

/* Maps and tables alike give out indexes. */
struct vmi_fi_vector {
    struct fid_av handle;
    struct vmi_fi_domain *domain;
    struct vmi_fi_address **addresses; /* NULL where one was removed */
    size_t count, capacity, none_free_below;
    struct vmi_match_table by_job;
    unsigned context_bits, users;
};

struct vmi_fi_region {
    struct fid_mr handle;
    struct vmi_fi_domain *domain;
    struct vmi_match_node by_key;
    uintptr_t start;
    uint64_t size, first_address, access;
};

/* An endpoint's dealings with one other. */
struct vmi_fi_peer {
    struct vmi_vc *vc;
    struct vmi_list deferred; /* operations behind a fence */
    struct vmi_list awaiting; /* those that await an answer, in order */
    unsigned under_way;
    size_t copied_bytes; /* for those operations, here or at the peer */
    struct vmi_peer *core;
    struct vmi_fi_endpoint *endpoint;
    unsigned users; /* indexes, claimed messages, and receives that name it */
    struct vmi_list in_all, in_fenced, in_ended;
    char *why_ended;
};

/* How one direction of a context reports. */
struct vmi_fi_side {
    bool is_present, is_enabled;
    struct vmi_fi_queue *queue;
    uint64_t default_flags;
    uint64_t added_flags; /* FI_COMPLETION, unless completions are selective */
};

enum { VMI_FI_SENDS, VMI_FI_RECEIVES, VMI_FI_READS, VMI_FI_WRITES, VMI_FI_COUNTERS };

/* What operations are posted to. A scalable endpoint's own has neither side, and its others one. */
struct vmi_fi_context {
    struct fid_ep handle;
    struct vmi_fi_domain *domain;
    struct vmi_fi_endpoint *endpoint;
    struct vmi_fi_side transmit, receive;
    struct vmi_fi_counter *counters[VMI_FI_COUNTERS];
    unsigned index;
    struct vmi_list operations;
    /* Untagged receives that we match ourselves: multi-receive buffers, and those posted since. */
    struct vmi_list unmatched;
    struct vmi_list claims;
    size_t least_multi_receive;
};

struct vmi_fi_endpoint {
    struct vmi_fi_context own;
    struct vmi_engine *engine;
    struct vmi_fi_vector *vector;
    struct vmi_fi_peer **peers; /* by index; NULL until used */
    size_t peer_count;
    uint64_t capabilities;
    struct vmi_fi_context *transmitters[VMI_FI_CONTEXT_LIMIT], *receivers[VMI_FI_CONTEXT_LIMIT];
    unsigned transmitter_count, receiver_count;

    struct vmi_progress_hook hook;
    struct vmi_list in_domain, all_peers, fenced_peers, ended_peers;
    struct vmi_list accesses; /* of peers to our memory */
    bool has_endings, may_forget_peers, is_armed;

    struct vmi_roster roster;
    struct vmi_standalone standalone;
    uint8_t address[VMI_FI_ADDRESS_SIZE];
};

struct vmi_fi_operation {
    struct vmi_fi_context *context;
    struct vmi_fi_peer *peer; /* NULL for a receive from anyone */
    void *user_context;
    uint64_t flags; /* the caller's, and those that say in a completion what it was */
    struct vmi_list in_context, in_queue;
    void *copy; /* of the caller's data, or NULL */
    size_t copy_size;
    size_t charge;                                      /* its part of the peer's copied_bytes */
    void (*launch)(struct vmi_fi_operation *operation); /* NULL once it has left the fence */
    union {
        struct vmi_send send;
        struct {
            struct vmi_receive receive;
            fi_addr_t source;
            struct vmi_message *claimed;
            struct vmi_fi_operation *whole; /* the multi-receive buffer that this is a slice of */
            unsigned slices;                /* of such a buffer, that are still being filled */
        };
        struct {
            struct vmi_active_sink sink;
            struct vmi_fi_request request;
            size_t request_size;
            unsigned handler;
            int32_t answer;
            bool is_leaving;
        };
    };
    struct vmi_fi_cursor cursor;
};

/* progress.c */
void vmi_fi_progress_open(struct vmi_fi_domain *domain);
/* Without the lock. */
void vmi_fi_progress_close(struct vmi_fi_domain *domain);
/* For automatic progress. Without the lock, which the domain has from then on. */
int vmi_fi_start_thread(struct vmi_fi_domain *domain);
void vmi_fi_spread_news(struct vmi_fi_domain *domain);
/* One round, for a caller that does not wait. */
void vmi_fi_progress(struct vmi_fi_domain *domain);
/* Makes progress until is_over, and may give the lock up meanwhile. False after the timeout, which
 * is never if it is negative. */
bool vmi_fi_wait(struct vmi_fi_domain *domain, bool (*is_over)(void *subject), void *subject,
                 int64_t milliseconds);
/* From any thread: has the waiters look again. */
void vmi_fi_interrupt(struct vmi_fi_domain *domain);
/* The caller is about to sleep on a descriptor, and leaves progress to the domain's thread. */
void vmi_fi_hand_over(struct vmi_fi_domain *domain);
int vmi_fi_signal_open(struct vmi_fi_domain *domain, enum fi_wait_obj kind,
                       struct vmi_fi_signal *signal);
void vmi_fi_signal_close(struct vmi_fi_signal *signal);
void vmi_fi_signal_set(struct vmi_fi_signal *signal, bool is_raised);
int vmi_fi_signal_control(const struct vmi_fi_signal *signal, int command, void *argument);

static inline void vmi_fi_lock(struct vmi_fi_domain *domain)
{
    if (domain->is_locked)
        pthread_mutex_lock(&domain->lock);
}

static inline void vmi_fi_unlock(struct vmi_fi_domain *domain)
{
    if (!domain->is_locked)
        return;
    if (domain->has_news)
        vmi_fi_spread_news(domain);
    pthread_mutex_unlock(&domain->lock);
}

/* These two take the lock, to count an object of the domain's. -FI_EBUSY: it has users itself. */
void vmi_fi_domain_adopt(struct vmi_fi_domain *domain);
int vmi_fi_domain_disown(struct vmi_fi_domain *domain, const unsigned *users);

/* event_queue.c */
int vmi_fi_event_queue_open(struct fid_fabric *fabric, struct fi_eq_attr *attributes,
                            struct fid_eq **queue, void *context);
bool vmi_fi_event_queue_is_empty(struct fid *queue);
/* As fi_cq_strerror and fi_eq_strerror. Only the errors of a peer's end have a text. */
const char *vmi_fi_describe_error(int error, const void *text, char *buffer, size_t size);

/* completion_queue.c */
int vmi_fi_queue_open(struct fid_domain *domain, struct fi_cq_attr *attributes,
                      struct fid_cq **queue, void *context);
/* The caller fills in the entry and its source, and an error if there is one. */
struct vmi_fi_completion *vmi_fi_queue_add(struct vmi_fi_queue *queue);

/* counter.c */
int vmi_fi_counter_open(struct fid_domain *domain, struct fi_cntr_attr *attributes,
                        struct fid_cntr **counter, void *context);
/* The counter may be NULL. */
void vmi_fi_count(struct vmi_fi_counter *counter, bool has_failed);

/* peers.c */
struct vmi_fi_peer *vmi_fi_peer_of(struct vmi_peer *core);
struct vmi_fi_peer *vmi_fi_peer_with_id(struct vmi_fi_endpoint *endpoint, uint32_t id);
struct vmi_fi_peer *vmi_fi_peer_resolve(struct vmi_fi_endpoint *endpoint, uint64_t index);
/* FI_ADDR_NOTAVAIL unless the endpoint reports sources, and its vector has the peer. */
fi_addr_t vmi_fi_source_of(struct vmi_fi_endpoint *endpoint, uint32_t id);
void vmi_fi_peer_on_end(struct vmi_peer *core, const struct vmi_error *why);
void vmi_fi_peer_release(struct vmi_fi_peer *peer);
/* Ends its link. */
void vmi_fi_peer_give_up(struct vmi_fi_peer *peer, const char *why);
/* Those that have ended, and that nothing refers to. Not in a callback. */
void vmi_fi_peers_forget_unused(struct vmi_fi_endpoint *endpoint);
void vmi_fi_peers_free(struct vmi_fi_endpoint *endpoint);

static inline uint64_t vmi_fi_index_of(const struct vmi_fi_vector *vector, fi_addr_t address)
{
    return address & UINT64_MAX >> vector->context_bits;
}

/* NULL if the vector has no such address. *receiver is the index of a context there. */
static inline struct vmi_fi_peer *vmi_fi_peer_at(struct vmi_fi_endpoint *endpoint,
                                                 fi_addr_t address, unsigned *receiver)
{
    unsigned bits = endpoint->vector->context_bits;
    uint64_t index = vmi_fi_index_of(endpoint->vector, address);
    *receiver = bits ? (unsigned) (address >> (64 - bits)) : 0;
    if (VMI_UNLIKELY(*receiver >= VMI_FI_CONTEXT_LIMIT))
        return NULL;
    if (VMI_LIKELY(index < endpoint->peer_count && endpoint->peers[index]))
        return endpoint->peers[index];
    return vmi_fi_peer_resolve(endpoint, index);
}

/* address_vector.c */
int vmi_fi_vector_open(struct fid_domain *domain, struct fi_av_attr *attributes,
                       struct fid_av **vector, void *context);

/* operation.c */
struct vmi_fi_operation *vmi_fi_operation_create(struct vmi_fi_context *context,
                                                 struct vmi_fi_peer *peer, void *user_context,
                                                 uint64_t flags);
void vmi_fi_operation_free(struct vmi_fi_operation *operation);
/* Counts a copy of that size against its peer's limit, until it is freed. */
void vmi_fi_operation_charge(struct vmi_fi_operation *operation, size_t size);
/* Gives an operation that much memory of its own. */
void *vmi_fi_operation_reserve(struct vmi_fi_operation *operation, size_t size);
/* Points its cursor at the caller's data or, with FI_INJECT, at a copy. */
void vmi_fi_operation_take_data(struct vmi_fi_operation *operation, const struct iovec *pieces,
                                size_t count);
/* For a transmit operation, with the caller's flags: 0, or why it is not taken. */
int vmi_fi_check_transmit(const struct vmi_fi_context *context, uint64_t flags, size_t size);
/* False, after a round of progress, if too many copies wait for the peer. */
bool vmi_fi_may_copy(struct vmi_fi_peer *peer);
/* Launches it, now or when no fence is in its way. */
void vmi_fi_submit(struct vmi_fi_operation *operation,
                   void (*launch)(struct vmi_fi_operation *operation));
/* Returns how many operations it launched. */
unsigned vmi_fi_open_fences(struct vmi_fi_endpoint *endpoint);
/* Counts and reports a transmit operation that has succeeded. */
void vmi_fi_report(struct vmi_fi_context *context, void *user_context, uint64_t flags);
/* Reports one that was submitted, and frees it. error is 0, or positive. */
void vmi_fi_finish(struct vmi_fi_operation *operation, int error);
/* The error of an operation whose peer has ended, and a copy of the reason or NULL. */
int vmi_fi_error_of(const struct vmi_fi_peer *peer);
char *vmi_fi_reason_of(const struct vmi_fi_peer *peer, int error);

/* send.c and receive.c. Each fills in its half of the tables. */
void vmi_fi_offer_sends(struct fi_ops_msg *untagged, struct fi_ops_tagged *tagged);
void vmi_fi_offer_receives(struct fi_ops_msg *untagged, struct fi_ops_tagged *tagged);
/* Returns how many things happened. */
unsigned vmi_fi_match_untagged(struct vmi_fi_context *context, bool peers_have_ended);
/* False if a message has matched it. */
bool vmi_fi_receive_cancel(struct vmi_fi_operation *operation);
void vmi_fi_discard_claims(struct vmi_fi_context *context);

/* rma.c */
extern struct fi_ops_rma vmi_fi_rma_ops;
/* NULL, with *error set, if the peer is unknown or too many copies wait for it. The caller fills in
 * the cursor, with the data to write or the place for the answer's, and submits it. */
struct vmi_fi_operation *vmi_fi_request_create(struct vmi_fi_context *context,
                                               const struct fi_msg_rma *message,
                                               enum vmi_fi_handler handler, uint64_t flags,
                                               int *error);
void vmi_fi_request_launch(struct vmi_fi_operation *operation);
struct vmi_active_sink *vmi_fi_take_answer(struct vmi_fi_peer *peer, const void *data, size_t size);
/* Those that await answers from peers that have ended. Returns how many. */
unsigned vmi_fi_fail_requests(struct vmi_fi_endpoint *endpoint);

/* atomic.c */
extern struct fi_ops_atomic vmi_fi_atomic_ops;
int vmi_fi_query_atomic(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
                        struct fi_atomic_attr *attributes, uint64_t flags);

/* target.c */
vmi_active_taker vmi_fi_take_active;
/* Accesses that are under way touch it no more, and fail. */
void vmi_fi_revoke(const struct vmi_fi_region *region);
void vmi_fi_give_up_accesses(struct vmi_fi_endpoint *endpoint, const char *why);

/* region.c */
extern struct fi_ops_mr vmi_fi_region_ops;

/* drain.c */
ssize_t vmi_fi_cancel(struct fid *context, void *user_context);
/* For one that closes, and reports no more. Afterwards nothing refers to it or to its buffers. */
void vmi_fi_drain(struct vmi_fi_context *context);

/* binding.c: as fi_ep_bind, fi_control, fi_getopt and fi_setopt, which take the lock */
int vmi_fi_bind(struct fid *context, struct fid *resource, uint64_t flags);
int vmi_fi_control(struct fid *context, int command, void *argument);
int vmi_fi_get_option(struct fid *context, int level, int name, void *value, size_t *size);
int vmi_fi_set_option(struct fid *context, int level, int name, const void *value, size_t size);
void vmi_fi_unbind(struct vmi_fi_context *context);

/* info.c */
int vmi_fi_get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
                    const struct fi_info *hints, struct fi_info **info);
/* NULL if we can give all that it asks for. Else what we cannot. */
const char *vmi_fi_unmet_part(const struct fi_info *wanted);
/* All that these imply. */
uint64_t vmi_fi_capabilities_for(uint64_t wanted);
/* Receive attributes, which may be NULL, that name one remote right withhold the other. */
uint64_t vmi_fi_narrow_rights(uint64_t capabilities, const struct fi_rx_attr *receive);

/* endpoint.c */
int vmi_fi_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
                         void *context);
int vmi_fi_scalable_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
                         void *context);

/* domain.c */
int vmi_fi_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context);

#endif
