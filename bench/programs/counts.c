/* usage: counts RANKS HOSTS SITES blocks|dealt|messages CALL/SIZE/FIGURE...
 *
 * Runs the library's blocking collectives for all ranks in this process, and counts for one call:
 *
 *   lines-mean, lines-most         cache lines of a shared area that a rank touches after another
 *                                  has written them
 *   between-nodes                  those, of all ranks, of which their NUMA node had no copy
 *   messages-mean, messages-most   messages that a rank sends or receives
 *
 * A host has two packages of two NUMA nodes, with a cache for every 8 ranks. Ranks fill them in
 * blocks, or are dealt to the nodes in turn. With "messages", hosts have no shared area.
 *
 * src/coll is compiled with -fsanitize=thread, which makes it report every load and store. They
 * come here in place of the sanitizer's library. Caches never run out of room, and prefetches are
 * not seen. */
#include "coll/hosts.h"

#include "util/memory.h"
#include "util/shared/distance.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_RANKS = 256, WORD_BITS = 64, NODES = 4, RANKS_OF_CACHE = 8, LINE = 64 };
/* Once round the ring of slots to warm up, and once to count. */
enum { LAP = 128 };

struct ranks {
    uint64_t bits[MOST_RANKS / WORD_BITS];
};

struct line {
    struct ranks holders;
    bool is_written;
};

static struct hosts hosts;
static struct line *lines;
static struct vmi_place places[MOST_RANKS];
static struct vmi_seat seats[MOST_RANKS];
static struct ranks node_of[MOST_RANKS];
static uint32_t rank_count;
static struct {
    uint64_t lines[MOST_RANKS], messages[MOST_RANKS], between_nodes;
} counted;

static void add_rank(struct ranks *set, uint32_t rank)
{
    set->bits[rank / WORD_BITS] |= UINT64_C(1) << rank % WORD_BITS;
}

static void touch_line(struct line *line, uint32_t rank, bool writes)
{
    bool has_it = line->holders.bits[rank / WORD_BITS] >> rank % WORD_BITS & 1;
    if (line->is_written && !has_it && hosts.repeat >= LAP) {
        uint64_t near = 0;
        for (size_t word = 0; word < MOST_RANKS / WORD_BITS; word++)
            near |= line->holders.bits[word] & node_of[rank].bits[word];
        counted.lines[rank]++;
        counted.between_nodes += !near;
    }
    if (writes)
        *line = (struct line){.is_written = true};
    add_rank(&line->holders, rank);
}

static void touch(const volatile void *address, size_t size, bool writes)
{
    size_t offset = (uintptr_t) address - (uintptr_t) hosts.areas;
    if (offset >= hosts.areas_size || hosts.running == rank_count || size == 0)
        return;
    if (!lines)
        lines = vmi_allocate_zeroed(hosts.areas_size / LINE, sizeof *lines);
    for (size_t line = offset / LINE; line <= (offset + size - 1) / LINE; line++)
        touch_line(&lines[line], hosts.running, writes);
}

/* clang-format off */
#define ACCESSES(size) \
    void __tsan_read##size(void *address) { touch(address, size, false); } \
    void __tsan_write##size(void *address) { touch(address, size, true); }
ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
void __tsan_read_range(void *address, size_t size) { touch(address, size, false); }
void __tsan_write_range(void *address, size_t size) { touch(address, size, true); }
void __tsan_init(void) {}
void __tsan_atomic_signal_fence(void) {}
uint64_t __tsan_atomic64_load(const uint64_t *word) { touch(word, 8, false); return *word; }
void __tsan_atomic64_store(uint64_t *word, uint64_t value) { touch(word, 8, true); *word = value; }
/* clang-format on */

uint64_t __tsan_atomic64_fetch_xor(uint64_t *word, uint64_t bits)
{
    touch(word, sizeof *word, true);
    return (*word ^= bits) ^ bits;
}

/* The instrumented files call this for memcpy. */
void *counted_memcpy(void *to, const void *from, size_t size)
{
    touch(from, size, false);
    touch(to, size, true);
    return memcpy(to, from, size);
}

/* The library's may choose stores that the compiler does not report. */
void vmi_distance_refill(struct vmi_distance *distance, void *place, const void *body, size_t size)
{
    (void) distance;
    counted_memcpy(place, body, size);
}

/* No distance is measured here, so no writer asks for it. */
void vmi_distance_take_over(void *place, size_t size)
{
    (void) place;
    (void) size;
    abort();
}

static void count_message(uint32_t from, uint32_t to)
{
    counted.messages[from] += hosts.repeat >= LAP;
    counted.messages[to] += hosts.repeat >= LAP;
}

_Noreturn static void fail(const char *name, const char *reason)
{
    fprintf(stderr, "%s: %s\n", name, reason);
    exit(1);
}

static void seat_ranks(uint32_t host_count, uint32_t site_count, bool are_dealt)
{
    uint32_t of_host = rank_count / host_count;
    for (uint32_t rank = 0; rank < rank_count; rank++) {
        uint32_t host = rank / of_host, local = rank % of_host;
        uint32_t node = are_dealt ? local % NODES : local * NODES / of_host;
        places[rank] = (struct vmi_place){host * site_count / host_count, host};
        seats[rank] = (struct vmi_seat){
            {node / 2 + 1, node + 1, (are_dealt ? local / NODES : local) / RANKS_OF_CACHE + 1}};
    }
    for (uint32_t rank = 0; rank < rank_count; rank++)
        for (uint32_t other = 0; other < rank_count; other++)
            if (seats[other].within[VMI_DOMAIN_NUMA] == seats[rank].within[VMI_DOMAIN_NUMA])
                add_rank(&node_of[rank], other);
}

static void run_calls(const char *name)
{
    static const char *const names[] = {"barrier/", "bcast/",     "reduce/",         "allreduce/",
                                        "scan/",    "exscan/",    "reduce-scatter/", "gather/",
                                        "scatter/", "allgather/", "alltoall/"};
    struct scenario call = {places, rank_count, &vmi_plan_defaults, .collective = 0};
    while (strncmp(name, names[call.collective], strlen(names[call.collective])) != 0)
        if (++call.collective > VMI_ALLTOALL)
            fail(name, "no such call");
    call.symbols = strtoul(name + strlen(names[call.collective]), NULL, 10) / SYMBOL;
    memset(&counted, 0, sizeof counted);
    hosts.calls = &call;
    const char *fault = hosts_run(&hosts);
    hosts.calls = NULL;
    if (fault)
        fail(name, fault);
    free(lines);
    lines = NULL;
}

static void report(const char *name, const char *figure)
{
    bool is_of_messages = strncmp(figure, "messages-", strlen("messages-")) == 0;
    const uint64_t *of_rank = is_of_messages ? counted.messages : counted.lines;
    uint64_t most = 0, total = 0;
    for (uint32_t rank = 0; rank < rank_count; rank++) {
        most = of_rank[rank] > most ? of_rank[rank] : most;
        total += of_rank[rank];
    }
    double value = (double) counted.between_nodes;
    if (strstr(figure, "-mean"))
        value = (double) total / rank_count;
    else if (strstr(figure, "-most"))
        value = (double) most;
    else if (strcmp(figure, "between-nodes") != 0)
        fail(name, "no such figure");
    printf("result %s %g %s\n", name, value / LAP, is_of_messages ? "messages" : "lines");
}

int main(int argc, char **argv)
{
    if (argc < 5)
        fail(argv[0], "too few arguments");
    rank_count = (uint32_t) strtoul(argv[1], NULL, 10);
    uint32_t host_count = (uint32_t) strtoul(argv[2], NULL, 10);
    if (rank_count == 0 || rank_count > MOST_RANKS || host_count == 0 || rank_count % host_count)
        fail(argv[1], "up to 256 ranks must fill the hosts evenly");
    seat_ranks(host_count, (uint32_t) strtoul(argv[3], NULL, 10), strcmp(argv[4], "dealt") == 0);
    hosts = (struct hosts){.call_count = 1,
                           .repeats = 2 * LAP - 1,
                           .seats = seats,
                           .without_area = strcmp(argv[4], "messages") == 0 ? UINT64_MAX : 0,
                           .on_send = count_message};
    for (int i = 5; i < argc; i++) {
        const char *slash = strrchr(argv[i], '/');
        if (!slash)
            fail(argv[i], "names no figure");
        if (i == 5 || strncmp(argv[i], argv[i - 1], (size_t) (slash + 1 - argv[i])) != 0)
            run_calls(argv[i]);
        report(argv[i], slash + 1);
    }
    return 0;
}
