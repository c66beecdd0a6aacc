/* Random nested datatypes, each with its type map as a plain list, made by MPI's definitions. */
#ifndef VMI_TEST_DATATYPE_MODEL_H
#define VMI_TEST_DATATYPE_MODEL_H

#include "netmod/check.h"

#include <stdarg.h>
#include <stdbool.h>

enum { MOST_BLOCKS = 4, MOST_DIMENSIONS = 3, MOST_ELEMENTS = 1500, LARGEST_SPAN = 1 << 16 };

struct element {
    MPI_Aint offset;
    int size;
    int external_size; /* in external32, of each number in it; a complex one has two */
    int numbers;
};

struct model {
    MPI_Datatype type;
    bool is_predefined;
    struct element *elements;
    int count;
    /* MPI leaves padding to the library, so the extent is the library's. */
    MPI_Aint size, extent, true_lb, true_ub;
    char recipe[1024];
};

struct dice {
    uint64_t state;
    bool rises; /* make most type maps fit for a view */
};

static inline int roll(struct dice *dice, int low, int high)
{
    return low + (int) (next_random(&dice->state) % (uint64_t) (high - low + 1));
}

__attribute__((format(printf, 2, 3))) static inline void describe(struct model *model,
                                                                  const char *format, ...)
{
    size_t used = strlen(model->recipe);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(model->recipe + used, sizeof model->recipe - used, format, arguments);
    va_end(arguments);
}

static inline void add_element(struct model *model, struct element element)
{
    if (model->count == 0 || element.offset < model->true_lb)
        model->true_lb = element.offset;
    if (model->count == 0 || element.offset + element.size > model->true_ub)
        model->true_ub = element.offset + element.size;
    if (model->count % 64 == 0) {
        struct element *grown = realloc(model->elements, (model->count + 64) * sizeof element);
        CHECK(grown);
        model->elements = grown;
    }
    model->elements[model->count++] = element;
    model->size += element.size;
}

static inline void add_block(struct model *model, const struct model *old, MPI_Aint offset,
                             MPI_Aint length)
{
    for (MPI_Aint copy = 0; copy < length; copy++) {
        for (int i = 0; i < old->count; i++) {
            struct element element = old->elements[i];
            element.offset += offset + copy * old->extent;
            add_element(model, element);
        }
    }
}

static inline void free_model(struct model *model)
{
    if (!model->is_predefined)
        MPI_Type_free(&model->type);
    free(model->elements);
}

static inline void make_predefined(struct dice *dice, struct model *model)
{
    const struct {
        MPI_Datatype type;
        const char *name;
        struct element first, second;
    } all[] = {
        {MPI_CHAR, "char", {0, 1, 1, 1}, {0}},
        {MPI_SHORT, "short", {0, 2, 2, 1}, {0}},
        {MPI_INT, "int", {0, 4, 4, 1}, {0}},
        {MPI_FLOAT, "float", {0, 4, 4, 1}, {0}},
        {MPI_LONG, "long", {0, 8, 4, 1}, {0}},
        {MPI_DOUBLE, "double", {0, 8, 8, 1}, {0}},
        {MPI_C_DOUBLE_COMPLEX, "complex", {0, 16, 8, 2}, {0}},
        {MPI_2INT, "2int", {0, 4, 4, 1}, {4, 4, 4, 1}},
        {MPI_FLOAT_INT, "float_int", {0, 4, 4, 1}, {4, 4, 4, 1}},
        {MPI_SHORT_INT, "short_int", {0, 2, 2, 1}, {4, 4, 4, 1}},
        {MPI_DOUBLE_INT, "double_int", {0, 8, 8, 1}, {8, 4, 4, 1}},
    };
    int pick = roll(dice, 0, roll(dice, 0, 1) ? 5 : (int) (sizeof all / sizeof all[0]) - 1);
    model->type = all[pick].type;
    model->is_predefined = true;
    describe(model, "%s", all[pick].name);
    add_element(model, all[pick].first);
    if (all[pick].second.size > 0)
        add_element(model, all[pick].second);
}

static inline int roll_length(struct dice *dice)
{
    return roll(dice, 0, 11) == 0 ? 0 : roll(dice, 1, 4);
}

/* From the start of one block to the start of the next. Blocks often touch. */
static inline MPI_Aint roll_step(struct dice *dice, int length, MPI_Aint unit, bool in_bytes)
{
    if (!dice->rises && roll(dice, 0, 3) == 0)
        return roll(dice, -6, 6) * (roll(dice, 0, 1) ? unit : 1);
    MPI_Aint gap = roll(dice, 0, 1) ? 0 : roll(dice, 1, 3);
    return length * unit + gap * (in_bytes && roll(dice, 0, 1) ? 1 : unit);
}

static inline void make_vector(struct dice *dice, struct model *model, const struct model *old)
{
    int count = roll_length(dice), length = roll_length(dice);
    bool in_bytes = roll(dice, 0, 1), is_large = roll(dice, 0, 1);
    MPI_Aint stride = roll_step(dice, length, in_bytes ? old->extent : 1, in_bytes);
    describe(model, "%svector(%d,%d,%ld)", in_bytes ? "h" : "", count, length, (long) stride);
    if (in_bytes && is_large)
        MPI_Type_create_hvector_c(count, length, stride, old->type, &model->type);
    else if (in_bytes)
        MPI_Type_create_hvector(count, length, stride, old->type, &model->type);
    else if (is_large)
        MPI_Type_vector_c(count, length, stride, old->type, &model->type);
    else
        MPI_Type_vector(count, length, (int) stride, old->type, &model->type);
    for (int i = 0; i < count; i++)
        add_block(model, old, i * stride * (in_bytes ? 1 : old->extent), length);
}

static inline void make_indexed(struct dice *dice, struct model *model, const struct model *old)
{
    int count = roll_length(dice), lengths[MOST_BLOCKS] = {1}, places[MOST_BLOCKS] = {0};
    MPI_Aint addresses[MOST_BLOCKS] = {0};
    MPI_Count large_lengths[MOST_BLOCKS] = {1}, large_places[MOST_BLOCKS] = {0};
    bool in_bytes = roll(dice, 0, 1), is_even = roll(dice, 0, 1), is_large = roll(dice, 0, 1);
    MPI_Aint unit = in_bytes ? old->extent : 1, place = roll_step(dice, 0, unit, in_bytes);
    describe(model, "%sindexed%s(", in_bytes ? "h" : "", is_even ? "_block" : "");
    for (int i = 0; i < count; i++) {
        large_lengths[i] = lengths[i] = is_even && i > 0 ? lengths[0] : roll_length(dice);
        large_places[i] = addresses[i] = places[i] = (int) place;
        describe(model, "%d@%d,", lengths[i], places[i]);
        add_block(model, old, place * (in_bytes ? 1 : old->extent), lengths[i]);
        place += roll_step(dice, lengths[i], unit, in_bytes);
    }
    describe(model, ")");
    MPI_Datatype *type = &model->type;
    if (is_large && is_even)
        (in_bytes ? MPI_Type_create_hindexed_block_c : MPI_Type_create_indexed_block_c)(
            count, lengths[0], large_places, old->type, type);
    else if (is_large)
        (in_bytes ? MPI_Type_create_hindexed_c : MPI_Type_indexed_c)(count, large_lengths,
                                                                     large_places, old->type, type);
    else if (is_even && in_bytes)
        MPI_Type_create_hindexed_block(count, lengths[0], addresses, old->type, type);
    else if (is_even)
        MPI_Type_create_indexed_block(count, lengths[0], places, old->type, type);
    else if (in_bytes)
        MPI_Type_create_hindexed(count, lengths, addresses, old->type, type);
    else
        MPI_Type_indexed(count, lengths, places, old->type, type);
}

/* In each dimension, a mask of the indices that the type has. */
static inline void add_array(struct model *model, const struct model *old, int dimensions,
                             const int *sizes, const unsigned *masks, int order)
{
    int total = 1;
    for (int i = 0; i < dimensions; i++)
        total *= sizes[i];
    for (int cell = 0; cell < total; cell++) {
        bool is_inside = true;
        for (int i = 0, rest = cell; i < dimensions; i++) {
            int dimension = order == MPI_ORDER_C ? dimensions - 1 - i : i;
            is_inside &= masks[dimension] >> (rest % sizes[dimension]) & 1;
            rest /= sizes[dimension];
        }
        add_block(model, old, cell * old->extent, is_inside);
    }
    MPI_Aint lb, extent;
    MPI_Type_get_extent(model->type, &lb, &extent);
    CHECK(lb == 0 && extent == total * old->extent);
}

static inline void make_subarray(struct dice *dice, struct model *model, const struct model *old)
{
    int dimensions = roll(dice, 1, MOST_DIMENSIONS);
    int order = roll(dice, 0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    int sizes[MOST_DIMENSIONS], parts[MOST_DIMENSIONS], starts[MOST_DIMENSIONS];
    MPI_Count large[3][MOST_DIMENSIONS];
    unsigned masks[MOST_DIMENSIONS];
    describe(model, "subarray(%s", order == MPI_ORDER_C ? "C" : "F");
    for (int i = 0; i < dimensions; i++) {
        large[0][i] = sizes[i] = roll(dice, 1, 4);
        large[1][i] = parts[i] = roll(dice, 1, sizes[i]);
        large[2][i] = starts[i] = roll(dice, 0, sizes[i] - parts[i]);
        masks[i] = ((1U << parts[i]) - 1) << starts[i];
        describe(model, ",%d@%d/%d", parts[i], starts[i], sizes[i]);
    }
    describe(model, ")");
    if (roll(dice, 0, 1))
        MPI_Type_create_subarray_c(dimensions, large[0], large[1], large[2], order, old->type,
                                   &model->type);
    else
        MPI_Type_create_subarray(dimensions, sizes, parts, starts, order, old->type, &model->type);
    add_array(model, old, dimensions, sizes, masks, order);
}

static inline void make_darray(struct dice *dice, struct model *model, const struct model *old)
{
    int dimensions = roll(dice, 1, MOST_DIMENSIONS), ranks = 1, rank = 0;
    int order = roll(dice, 0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    int sizes[MOST_DIMENSIONS], kinds[MOST_DIMENSIONS], blocks[MOST_DIMENSIONS];
    int grid[MOST_DIMENSIONS];
    MPI_Count large_sizes[MOST_DIMENSIONS];
    unsigned masks[MOST_DIMENSIONS] = {0};
    describe(model, "darray(%s", order == MPI_ORDER_C ? "C" : "F");
    for (int i = 0; i < dimensions; i++) {
        int kind = roll(dice, 0, 2);
        kinds[i] = (int[]){MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}[kind];
        large_sizes[i] = sizes[i] = roll(dice, 1, 9 - 2 * i);
        grid[i] = kind == 0 ? 1 : roll(dice, 1, 3);
        int place = roll(dice, 0, grid[i] - 1), more = roll(dice, 0, 2);
        int block = more + (kind == 2 ? 1 : (sizes[i] + grid[i] - 1) / grid[i]);
        blocks[i] = more == 0 ? MPI_DISTRIBUTE_DFLT_DARG : block;
        for (int index = 0; index < sizes[i]; index++)
            masks[i] |= (unsigned) (index / block % grid[i] == place) << index;
        ranks *= grid[i];
        rank = rank * grid[i] + place;
        describe(model, ",%d %c%d %d/%d", sizes[i], "nbc"[kind], block, place, grid[i]);
    }
    describe(model, ")");
    if (roll(dice, 0, 1))
        MPI_Type_create_darray_c(ranks, rank, dimensions, large_sizes, kinds, blocks, grid, order,
                                 old->type, &model->type);
    else
        MPI_Type_create_darray(ranks, rank, dimensions, sizes, kinds, blocks, grid, order,
                               old->type, &model->type);
    add_array(model, old, dimensions, sizes, masks, order);
}

static inline void make_resized(struct dice *dice, struct model *model, const struct model *old)
{
    MPI_Aint lb = roll(dice, 0, 1) ? 0 : roll(dice, dice->rises ? 0 : -8, 8);
    MPI_Aint extent =
        roll(dice, 0, 3) == 0 ? old->size : roll_step(dice, 1, old->true_ub - old->true_lb, true);
    describe(model, "resized(%ld,%ld)", (long) lb, (long) extent);
    if (roll(dice, 0, 1))
        MPI_Type_create_resized_c(old->type, lb, extent, &model->type);
    else
        MPI_Type_create_resized(old->type, lb, extent, &model->type);
    add_block(model, old, 0, 1);
}

static inline void make_repeated(struct dice *dice, struct model *model, const struct model *old)
{
    int count = roll_length(dice);
    describe(model, "contiguous(%d)", count);
    if (count == 1 && roll(dice, 0, 1))
        MPI_Type_dup(old->type, &model->type);
    else if (roll(dice, 0, 1))
        MPI_Type_contiguous_c(count, old->type, &model->type);
    else
        MPI_Type_contiguous(count, old->type, &model->type);
    add_block(model, old, 0, count);
}

static inline struct model make_model(struct dice *dice, int depth);

static inline void make_struct(struct dice *dice, struct model *model, int depth)
{
    int count = roll(dice, 1, MOST_BLOCKS), lengths[MOST_BLOCKS];
    MPI_Aint places[MOST_BLOCKS], place = roll_step(dice, 0, 4, true);
    MPI_Count large_lengths[MOST_BLOCKS], large_places[MOST_BLOCKS];
    MPI_Datatype types[MOST_BLOCKS];
    struct model members[MOST_BLOCKS];
    describe(model, "struct{");
    for (int i = 0; i < count; i++) {
        members[i] = make_model(dice, roll(dice, 0, depth - 1));
        types[i] = members[i].type;
        large_lengths[i] = lengths[i] = roll_length(dice);
        large_places[i] = places[i] = place;
        describe(model, "%d@%ld %s; ", lengths[i], (long) place, members[i].recipe);
        add_block(model, &members[i], place, lengths[i]);
        place += roll_step(dice, lengths[i], members[i].extent, true);
    }
    describe(model, "}");
    if (roll(dice, 0, 1))
        MPI_Type_create_struct_c(count, large_lengths, large_places, types, &model->type);
    else
        MPI_Type_create_struct(count, lengths, places, types, &model->type);
    for (int i = 0; i < count; i++)
        free_model(&members[i]);
}

/* Not committed. */
static inline struct model make_model(struct dice *dice, int depth)
{
    static void (*const makers[])(struct dice *, struct model *, const struct model *) = {
        make_repeated, make_vector,  make_vector,   make_indexed, make_indexed,
        make_resized,  make_resized, make_subarray, make_darray};
    const int maker_count = sizeof makers / sizeof makers[0];
    struct model model = {0};
    int pick = roll(dice, 0, maker_count + 1);
    if (depth == 0) {
        make_predefined(dice, &model);
    } else if (pick >= maker_count) {
        make_struct(dice, &model, depth);
    } else {
        struct model old = make_model(dice, depth - 1);
        makers[pick](dice, &model, &old);
        describe(&model, " of %s", old.recipe);
        free_model(&old);
    }
    MPI_Aint lb;
    MPI_Type_get_extent(model.type, &lb, &model.extent);
    if (model.count <= MOST_ELEMENTS && labs(model.extent) <= LARGEST_SPAN &&
        model.true_ub - model.true_lb <= LARGEST_SPAN)
        return model;
    free_model(&model);
    return make_model(dice, depth);
}

static inline struct model make_committed_model(struct dice *dice)
{
    struct model model = make_model(dice, roll(dice, 0, 4));
    if (!model.is_predefined)
        MPI_Type_commit(&model.type);
    return model;
}

#endif
