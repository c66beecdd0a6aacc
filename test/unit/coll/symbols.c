/* The simulator's data, and what MPI says each collective must make of it. */
#include "simulator.h"

#include "util/base.h"
#include "util/memory.h"

#include <assert.h>
#include <stdlib.h>

static uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 31) * UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 29) * UINT64_C(0xd6e8feb86659fd93);
    return value ^ value >> 32;
}

uint64_t random_next(uint64_t *state)
{
    return scramble(++*state + UINT64_C(0x5851f42d4c957f2d));
}

/* What a rank contributes at an index of its input. As a map for OPERATION_COMPOSE, an odd factor
 * loses nothing. */
static uint64_t symbol(uint32_t rank, uint64_t index)
{
    return scramble(((uint64_t) rank + 1) << 40 | index) | UINT64_C(1) << 32;
}

static uint64_t symbols_combine(enum operation operation, uint64_t left, uint64_t right)
{
    if (operation == OPERATION_SUM)
        return left + right;
    if (operation == OPERATION_ROUNDING)
        return scramble(scramble(left) + right);
    /* Each symbol is the map x -> high half * x + low half. */
    uint32_t factor = (uint32_t) (left >> 32) * (uint32_t) (right >> 32);
    uint32_t term = (uint32_t) (right >> 32) * (uint32_t) left + (uint32_t) right;
    return (uint64_t) factor << 32 | term;
}

static bool is_alltoall(const struct scenario *scenario)
{
    return scenario->collective == VMI_ALLTOALL || scenario->collective == VMI_ALLTOALLV;
}

static uint64_t element_of(const struct scenario *scenario)
{
    return VMI_MAX(scenario->element, 1);
}

static char *locate_nothing(const struct vmi_coll_stream *stream VMI_UNUSED,
                            uint64_t offset VMI_UNUSED, uint64_t length VMI_UNUSED)
{
    return NULL;
}

static void read_plainly(const struct vmi_coll_stream *stream, uint64_t offset, uint64_t length,
                         void *to)
{
    memcpy(to, stream->base + offset, length);
}

static void write_plainly(const struct vmi_coll_stream *stream, uint64_t offset, uint64_t length,
                          const void *from)
{
    memcpy(stream->base + offset, from, length);
}

const struct vmi_coll_stream_ops scattered_ops = {locate_nothing, read_plainly, write_plainly};

static void apply(const struct vmi_reducer *base, const void *left, const void *right, void *target,
                  uint64_t length)
{
    struct symbol_reducer *reducer = VMI_CONTAINER_OF(base, struct symbol_reducer, base);
    const uint64_t *a = left, *b = right;
    reducer->divided_an_element |= length % (element_of(reducer->scenario) * SYMBOL) != 0;
    for (uint64_t i = 0; i < length / SYMBOL; i++)
        ((uint64_t *) target)[i] = symbols_combine(reducer->scenario->operation, a[i], b[i]);
}

struct symbol_reducer symbol_reducer(const struct scenario *scenario)
{
    return (struct symbol_reducer){{apply}, scenario, false};
}

uint64_t output_digest(const struct rank_data *data)
{
    uint64_t digest = 0;
    for (uint64_t i = 0; i < data->output_symbols; i++)
        digest = symbols_combine(OPERATION_ROUNDING, digest, data->output[i]);
    return digest;
}

/* Of a rank's block; in Alltoall, of the one it has for another. */
static uint64_t block_symbols(const struct scenario *scenario, uint32_t owner, uint32_t other)
{
    if (!scenario->uneven)
        return scenario->symbols;
    if (!is_alltoall(scenario))
        other = owner;
    uint64_t pair = scenario->in_place ? (uint64_t) owner * other + owner + other
                                       : (uint64_t) owner << 20 | other;
    uint64_t draw = scramble(scramble(scenario->seed) + pair), element = element_of(scenario);
    return draw % 4 == 0 ? 0 : draw / 4 % (scenario->symbols / element + 1) * element;
}

/* The blocks of all ranks, or with outgoing, those that rank has for them. Returns the symbols. */
static uint64_t describe_blocks(const struct scenario *scenario, uint32_t rank, bool outgoing,
                                struct vmi_blocks *blocks, uint64_t **starts)
{
    blocks->size = scenario->symbols * SYMBOL;
    if (scenario->uneven) {
        *starts = vmi_allocate_zeroed((size_t) scenario->ranks + 1, sizeof **starts);
        for (uint32_t i = 0; i < scenario->ranks; i++)
            (*starts)[i + 1] =
                (*starts)[i] + SYMBOL * (outgoing ? block_symbols(scenario, rank, i)
                                                  : block_symbols(scenario, i, rank));
        *blocks = (struct vmi_blocks){0, *starts};
    }
    return vmi_blocks_start(blocks, scenario->ranks) / SYMBOL;
}

static void describe(struct rank_data *data, const struct scenario *scenario, uint32_t rank)
{
    struct vmi_coll_call *call = &data->call;
    uint64_t own = block_symbols(scenario, rank, rank);
    bool is_root = rank == scenario->root;
    call->size = own * SYMBOL;
    data->input_symbols = data->output_symbols = own;
    switch (scenario->collective) {
    case VMI_REDUCE:
        call->in_place &= is_root;
        data->output_symbols = is_root ? own : 0;
        break;
    case VMI_GATHER:
    case VMI_GATHERV:
        call->in_place &= is_root;
        call->output.size = scenario->uneven ? 0 : call->size;
        data->output_symbols =
            is_root ? describe_blocks(scenario, rank, false, &call->output, &data->output_starts)
                    : 0;
        break;
    case VMI_SCATTER:
    case VMI_SCATTERV:
        call->in_place &= is_root;
        call->input.size = scenario->uneven ? 0 : call->size;
        data->input_symbols =
            is_root ? describe_blocks(scenario, rank, false, &call->input, &data->input_starts) : 0;
        break;
    case VMI_REDUCE_SCATTER:
        call->in_place = false;
        data->input_symbols =
            describe_blocks(scenario, rank, false, &call->input, &data->input_starts);
        break;
    case VMI_ALLTOALL:
    case VMI_ALLTOALLV:
        data->input_symbols =
            describe_blocks(scenario, rank, true, &call->input, &data->input_starts);
        /* fall through */
    case VMI_ALLGATHER:
        data->output_symbols =
            describe_blocks(scenario, rank, false, &call->output, &data->output_starts);
        break;
    default:
        break;
    }
}

static bool gathers(enum vmi_collective collective)
{
    return collective == VMI_GATHER || collective == VMI_GATHERV || collective == VMI_ALLGATHER;
}

static bool scatters(enum vmi_collective collective)
{
    return collective == VMI_SCATTER || collective == VMI_SCATTERV;
}

void rank_data_init(struct rank_data *data, const struct scenario *scenario, uint32_t rank)
{
    *data = (struct rank_data){.call = {
                                   .collective = scenario->collective,
                                   .root = scenario->root,
                                   .in_place = scenario->in_place,
                                   .commutative = scenario->operation != OPERATION_COMPOSE,
                                   .element = element_of(scenario) * SYMBOL,
                               }};
    describe(data, scenario, rank);
    data->output = vmi_allocate_zeroed(data->output_symbols + 1, SYMBOL);
    bool in_output = scenario->collective == VMI_BCAST
                         ? rank == scenario->root
                         : data->call.in_place && !scatters(scenario->collective);
    if (!in_output)
        data->input = vmi_allocate_zeroed(data->input_symbols + 1, SYMBOL);
    else if (!gathers(scenario->collective))
        data->input = data->output;
    uint64_t *own = data->input;
    if (in_output && gathers(scenario->collective))
        own = data->output + vmi_blocks_start(&data->call.output, rank) / SYMBOL;
    assert(own);
    for (uint64_t i = 0; i < data->input_symbols; i++)
        own[i] = symbol(rank, i);
}

void rank_data_free(struct rank_data *data)
{
    if (data->input != data->output)
        free(data->input);
    free(data->output);
    free(data->input_starts);
    free(data->output_starts);
}

static bool holds(const uint64_t *found, uint64_t count, uint32_t source, uint64_t first_index)
{
    for (uint64_t i = 0; i < count; i++)
        if (found[i] != symbol(source, first_index + i))
            return false;
    return true;
}

static bool blocks_are_right(const struct scenario *scenario, const struct rank_data *ranks,
                             uint32_t rank)
{
    const struct vmi_blocks *blocks = &ranks[rank].call.output;
    for (uint32_t from = 0; from < scenario->ranks && ranks[rank].output_symbols > 0; from++) {
        uint64_t first =
            is_alltoall(scenario) ? vmi_blocks_start(&ranks[from].call.input, rank) : 0;
        if (!holds(ranks[rank].output + vmi_blocks_start(blocks, from) / SYMBOL,
                   vmi_blocks_size(blocks, from) / SYMBOL, from, first / SYMBOL))
            return false;
    }
    return true;
}

static bool moved_rightly(const struct scenario *scenario, const struct rank_data *ranks,
                          uint32_t rank)
{
    const struct rank_data *data = &ranks[rank];
    if (scenario->collective == VMI_BCAST)
        return holds(data->output, data->output_symbols, scenario->root, 0);
    if (!scatters(scenario->collective))
        return blocks_are_right(scenario, ranks, rank);
    return data->call.in_place ||
           holds(data->output, data->output_symbols, scenario->root,
                 vmi_blocks_start(&ranks[scenario->root].call.input, rank) / SYMBOL);
}

static bool scanned_rightly(const struct scenario *scenario, const struct rank_data *ranks,
                            uint64_t index)
{
    uint64_t prefix = symbol(0, index);
    bool inclusive = scenario->collective == VMI_SCAN;
    for (uint32_t rank = !inclusive; rank < scenario->ranks; rank++) {
        uint64_t with_own =
            rank ? symbols_combine(scenario->operation, prefix, symbol(rank, index)) : prefix;
        if (ranks[rank].output[index] != (inclusive ? with_own : prefix))
            return false;
        prefix = with_own;
    }
    return true;
}

static bool reduced_rightly(const struct scenario *scenario, const struct rank_data *ranks,
                            uint64_t index)
{
    if (scenario->collective == VMI_SCAN || scenario->collective == VMI_EXSCAN)
        return scenario->operation == OPERATION_ROUNDING || scanned_rightly(scenario, ranks, index);
    uint64_t total = symbol(0, index);
    for (uint32_t rank = 1; rank < scenario->ranks; rank++)
        total = symbols_combine(scenario->operation, total, symbol(rank, index));
    if (scenario->collective == VMI_REDUCE_SCATTER) {
        const struct vmi_blocks *blocks = &ranks[0].call.input;
        uint32_t owner = vmi_blocks_find(blocks, scenario->ranks, index * SYMBOL);
        return ranks[owner].output[index - vmi_blocks_start(blocks, owner) / SYMBOL] == total;
    }
    if (scenario->operation == OPERATION_ROUNDING)
        total = ranks[scenario->root].output[index];
    for (uint32_t rank = 0; rank < scenario->ranks; rank++)
        if (ranks[rank].output_symbols > 0 && ranks[rank].output[index] != total)
            return false;
    return true;
}

bool results_are_right(const struct scenario *scenario, const struct rank_data *ranks)
{
    bool reduces = scenario->collective >= VMI_REDUCE && scenario->collective <= VMI_REDUCE_SCATTER;
    for (uint64_t index = 0; reduces && index < ranks[0].input_symbols; index++)
        if (!reduced_rightly(scenario, ranks, index))
            return false;
    for (uint32_t rank = 0; rank < scenario->ranks; rank++) {
        const struct rank_data *data = &ranks[rank];
        if (data->input && data->input != data->output &&
            !holds(data->input, data->input_symbols, rank, 0))
            return false;
        if (!reduces && !moved_rightly(scenario, ranks, rank))
            return false;
    }
    return true;
}
