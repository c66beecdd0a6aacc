/* What a rank counts while it runs, and the report in which it hands that to its mpirun. */
#ifndef VMI_UTIL_JOB_COUNTERS_H
#define VMI_UTIL_JOB_COUNTERS_H

#include "util/clock.h"
#include "util/config/config.h"
#include "util/wire.h"

enum vmi_path { VMI_PATH_SHORT, VMI_PATH_EAGER, VMI_PATH_RENDEZVOUS, VMI_PATHS };

/* Placement looks at the application's own traffic alone. */
enum vmi_origin { VMI_ORIGIN_APPLICATION, VMI_ORIGIN_COLLECTIVE, VMI_ORIGINS };

/* Bucket b holds sizes from 4^b up to 4^(b+1); the first starts at 0 and the last has no end. */
enum { VMI_SIZE_BUCKETS = 16 };

static inline unsigned vmi_size_bucket(uint64_t size)
{
    return size >> 32 ? VMI_SIZE_BUCKETS - 1
                      : (31U ^ (unsigned) __builtin_clz((uint32_t) size | 1)) / 2;
}

struct vmi_tally {
    uint64_t messages, bytes;
};

static inline void vmi_tally_add(struct vmi_tally *sum, struct vmi_tally more)
{
    sum->messages += more.messages;
    sum->bytes += more.bytes;
}

/* What one rank sent to one peer. */
struct vmi_traffic {
    struct vmi_tally sent[VMI_SIZE_BUCKETS * VMI_PATHS * VMI_ORIGINS];
};

/* Every send computes this index, and in this order each step is one instruction. */
static inline size_t vmi_traffic_cell(size_t origin, size_t path, size_t bucket)
{
    return (bucket * VMI_PATHS + path) * VMI_ORIGINS + origin;
}

/* name, whether a job's figure is the largest of its ranks' and not their sum, meaning */
#define VMI_COUNTERS(X)                                                                            \
    X(unexpected_pooled, false, "unexpected messages kept in pooled buffers")                      \
    X(unexpected_copied_out, false, "unexpected messages copied out, past eagerunexcount")         \
    X(unexpected_offers, false, "rendezvous messages that came before their receive")              \
    X(unexpected_peak_bytes, true, "most bytes of unexpected messages held by one rank")           \
    X(budget_rendezvous, false, "small messages sent by rendezvous to a receiver over budget")     \
    X(isend_copied, false, "nonblocking sends copied to complete at once")                         \
    X(isend_held, false, "eager nonblocking sends that waited for room, past eagerisendcopy")      \
    X(chunks, false, "rendezvous chunks")                                                          \
    X(chunks_zero_copy, false, "rendezvous chunks moved straight between user buffers")            \
    X(chunks_in_flight_peak, true, "most chunks of one transfer in flight")                        \
    X(registration_hits, false, "registration-cache hits")                                         \
    X(registration_misses, false, "registration-cache misses")                                     \
    X(link_resumes, false, "connections re-opened after a break")                                  \
    X(collective_calls, false, "collective calls")                                                 \
    X(wait_nanoseconds, false, "nanoseconds spent waiting")                                        \
    X(sleeps, false, "times a waiting rank slept")                                                 \
    X(relayed_connections, false, "links whose data arrives through the gateways")

struct vmi_counters {
#define VMI_COUNTER_FIELD(name, is_peak, meaning) uint64_t name;
    VMI_COUNTERS(VMI_COUNTER_FIELD)
#undef VMI_COUNTER_FIELD
};

enum { VMI_CALL_NAME_SIZE = 44 };
#define VMI_OTHER_CALL "an MPI call"
#define VMI_ANY_SITE UINT32_MAX
#define VMI_WAIT_GRAIN VMI_MILLISECOND

/* How long a rank waited in one call, for one site. */
struct vmi_wait_tally {
    char call[VMI_CALL_NAME_SIZE];
    uint32_t site;
    uint64_t nanoseconds;
    uint64_t count; /* of waits; those under VMI_WAIT_GRAIN count as one when they add up to it */
};

enum { VMI_WAIT_TALLY_BYTES = 25 }; /* at least */
void vmi_wait_tally_write(struct vmi_writer *writer, const struct vmi_wait_tally *tally);
struct vmi_wait_tally vmi_wait_tally_read(struct vmi_reader *reader);

struct vmi_report_head {
    uint32_t rank;
    bool is_final;        /* the rank is in MPI_Finalize; else it has ended before that */
    uint64_t nanoseconds; /* since MPI_Init */
    struct vmi_counters counters;
};

/* A report is a head with its waits, then one entry for each peer that the rank sent to. */
void vmi_report_write_head(struct vmi_writer *report, const struct vmi_report_head *head,
                           const struct vmi_wait_tally *waits, size_t wait_count);
void vmi_report_write_peer(struct vmi_writer *report, uint32_t peer, enum vmi_device_kind device,
                           const struct vmi_traffic *traffic);

/* One cell of a rank's traffic to a peer. */
struct vmi_flow {
    uint32_t sender, receiver;
    uint8_t device, origin, path, bucket;
    struct vmi_tally tally;
};

struct vmi_report_reader {
    struct vmi_reader waits; /* for vmi_wait_tally_read, until it is empty */
    struct vmi_reader entries, cells;
    struct vmi_flow flow; /* sender is the reporting rank */
};

/* False if the head is malformed or of another version. */
bool vmi_report_read_head(struct vmi_report_reader *reader, const void *report, size_t size,
                          struct vmi_report_head *head);
/* Moves reader->flow on. False at the end; entries.failed then says if the report was malformed. */
bool vmi_report_read_flow(struct vmi_report_reader *reader);
/* Whether its device, origin, path and bucket exist. */
bool vmi_flow_is_valid(const struct vmi_flow *flow);

/* The counters as a table. */
enum { VMI_COUNTER_COUNT = sizeof(struct vmi_counters) / sizeof(uint64_t) };
struct vmi_counter_kind {
    const char *name, *meaning;
    bool is_peak;
    size_t offset;
};
extern const struct vmi_counter_kind vmi_counter_kinds[VMI_COUNTER_COUNT];
uint64_t vmi_counter_get(const struct vmi_counters *counters, size_t index);
void vmi_counter_set(struct vmi_counters *counters, size_t index, uint64_t value);

const char *vmi_path_name(enum vmi_path path);
const char *vmi_origin_name(enum vmi_origin origin);

#endif
