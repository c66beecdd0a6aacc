/* Runs a collective for every rank of a layout in one process, with the real plans and executor.
 * Data are 8-byte symbols that say whose they are and how they were combined. */
#ifndef VMI_TEST_SIMULATOR_H
#define VMI_TEST_SIMULATOR_H

#include "coll/plan/plan.h"
#include "coll/stream.h"

enum { SYMBOL = sizeof(uint64_t) };

enum operation {
    OPERATION_SUM,      /* commutative */
    OPERATION_COMPOSE,  /* any other order gives another result */
    OPERATION_ROUNDING, /* so does any other grouping; results are only compared with each other */
};

enum network {
    /* No send ends before it is received, and messages are delivered in a random order. */
    NETWORK_HOSTILE,
    /* Within a site as above. Between sites a send ends at once and takes one tick to arrive. */
    NETWORK_TIMED,
};

struct scenario {
    const struct vmi_place *places;
    uint32_t ranks;
    const struct vmi_plan_limits *limits;
    enum vmi_collective collective;
    uint32_t root;
    uint64_t symbols; /* in the buffer, or in a block */
    uint64_t element; /* symbols that a reduction keeps together; 0 means 1 */
    bool uneven;      /* blocks have up to that many symbols, by the seed */
    bool in_place;
    bool scattered; /* the buffers never say where their bytes are */
    enum operation operation;
    enum network network;
    uint64_t seed, delivery_seed;
};

struct outcome {
    const char *fault;  /* NULL if all ranks finished with the right result */
    uint64_t digest;    /* of the last rank's output */
    uint32_t latencies; /* ticks of the timed network */
    uint64_t wan_messages, wan_bytes;
    uint64_t bytes_between_hosts;
    uint64_t most_sent, most_received; /* wide-area bytes of one site */
    uint64_t most_scratch;             /* of one rank at one time */
    uint64_t most_messages;            /* started by one rank */
};

struct outcome simulate(const struct scenario *scenario);

uint64_t random_next(uint64_t *state);

/* The data alone, for running a scenario by other means. */

struct rank_data {
    struct vmi_coll_call call;
    uint64_t *input, *output;
    uint64_t input_symbols, output_symbols;
    uint64_t *input_starts, *output_starts;
};

struct symbol_reducer {
    struct vmi_reducer base;
    const struct scenario *scenario;
    bool divided_an_element;
};

extern const struct vmi_coll_stream_ops scattered_ops;

struct symbol_reducer symbol_reducer(const struct scenario *scenario);
uint64_t output_digest(const struct rank_data *data);
void rank_data_init(struct rank_data *data, const struct scenario *scenario, uint32_t rank);
void rank_data_free(struct rank_data *data);
bool results_are_right(const struct scenario *scenario, const struct rank_data *ranks);

#endif
