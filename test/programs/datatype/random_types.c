/* usage: random_types SEED ROUNDS
 * Checks random nested datatypes against their type maps. All ranks make the same ones. */
#include "datatype/items.h"

struct trial {
    struct dice *dice;
    const struct model *model;
    int count;
    struct items source;
    uint8_t *stream;
    int size;
};

static const char *recipe;
static int round_number;

#define EXPECT(condition) ((condition) ? (void) 0 : expectation_failed(__LINE__, #condition))

static void expectation_failed(int line, const char *condition)
{
    fprintf(stderr, "round %d: %s\n", round_number, recipe);
    check_failed(__FILE__, line, condition);
}

static void check_bounds(const struct model *model)
{
    MPI_Count size, true_lb, true_extent;
    MPI_Type_size_c(model->type, &size);
    MPI_Type_get_true_extent_c(model->type, &true_lb, &true_extent);
    EXPECT(size == model->size);
    EXPECT(size == 0 || (true_lb == model->true_lb && true_lb + true_extent == model->true_ub));
}

static struct items blank_items(const struct trial *trial)
{
    return make_items(trial->model, trial->count, 2);
}

/* The items must hold this much of the stream, and be blank elsewhere. Frees them. */
static bool holds_stream(const struct trial *trial, struct items *items, int size)
{
    struct items expected = blank_items(trial);
    unpack_by_model(&expected, trial->stream, size);
    bool is_right = items_are_equal(items, &expected);
    free_items(&expected);
    free_items(items);
    return is_right;
}

static void check_pack(const struct trial *trial)
{
    int position = 3;
    uint8_t *packed = zeroed(position + trial->size);
    MPI_Pack(trial->source.base, trial->count, trial->model->type, packed, position + trial->size,
             &position, MPI_COMM_SELF);
    EXPECT(position == 3 + trial->size && memcmp(packed + 3, trial->stream, trial->size) == 0);
    free(packed);
}

static void check_unpack(const struct trial *trial)
{
    struct items items = blank_items(trial);
    int position = 0;
    MPI_Unpack(trial->stream, trial->size, &position, items.base, trial->count, trial->model->type,
               MPI_COMM_SELF);
    EXPECT(position == trial->size && holds_stream(trial, &items, trial->size));
}

/* On a little-endian machine. */
static MPI_Aint external_by_model(const struct items *items, uint8_t *stream)
{
    MPI_Aint size = 0;
    for (int i = 0; i < items->map.count; i++) {
        const struct element *element = &items->map.elements[i];
        for (int number = 0; number < element->numbers; number++) {
            MPI_Aint offset = element->offset + number * element->size / element->numbers;
            for (int byte = element->external_size - 1; byte >= 0; byte--)
                stream[size++] = items->base[offset + byte];
        }
    }
    return size;
}

static void check_external32(const struct trial *trial, bool unpacks)
{
    MPI_Datatype type = trial->model->type;
    uint8_t *expected = zeroed(trial->size), *packed = zeroed(trial->size);
    MPI_Aint size = external_by_model(&trial->source, expected), bound, position = 0;
    MPI_Pack_external_size("external32", trial->count, type, &bound);
    EXPECT(bound == size);
    MPI_Pack_external("external32", trial->source.base, trial->count, type, packed, size,
                      &position);
    EXPECT(position == size && memcmp(packed, expected, size) == 0);
    if (unpacks) {
        struct items items = blank_items(trial);
        position = 0;
        MPI_Unpack_external("external32", expected, size, &position, items.base, trial->count,
                            type);
        EXPECT(position == size && external_by_model(&items, packed) == size);
        EXPECT(memcmp(packed, expected, size) == 0);
        free_items(&items);
    }
    free(packed);
    free(expected);
}

static int neighbour(int step)
{
    return (world_rank() + world_size() + step) % world_size();
}

static void check_send(const struct trial *trial)
{
    uint8_t *received = zeroed(trial->size);
    MPI_Sendrecv(trial->source.base, trial->count, trial->model->type, neighbour(1), 0, received,
                 trial->size, MPI_PACKED, neighbour(-1), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT(memcmp(received, trial->stream, trial->size) == 0);
    free(received);
}

/* The message ends after any element. */
static void check_short_receive(const struct trial *trial)
{
    MPI_Datatype type = trial->model->type;
    int elements = roll(trial->dice, 0, trial->source.map.count), size = 0, got;
    for (int i = 0; i < elements; i++)
        size += trial->source.map.elements[i].size;
    struct items items = blank_items(trial);
    MPI_Status status;
    MPI_Sendrecv(trial->stream, size, MPI_PACKED, neighbour(1), 0, items.base, trial->count, type,
                 neighbour(-1), 0, MPI_COMM_WORLD, &status);
    EXPECT(holds_stream(trial, &items, size));
    MPI_Get_elements(&status, type, &got);
    EXPECT(got == elements);
    MPI_Get_count(&status, type, &got);
    int each = trial->model->count;
    EXPECT(got == (elements == 0 ? 0 : elements % each ? MPI_UNDEFINED : elements / each));
    MPI_Status_set_elements(&status, type, elements);
    MPI_Get_count(&status, MPI_BYTE, &got);
    EXPECT(got == size);
}

static void check_collectives(const struct trial *trial)
{
    MPI_Datatype type = trial->model->type;
    struct items items = blank_items(trial);
    MPI_Gather(trial->source.base, trial->count, type, items.base, trial->count, type, 0,
               MPI_COMM_SELF);
    EXPECT(holds_stream(trial, &items, trial->size));
    items = blank_items(trial);
    if (world_rank() == 0)
        unpack_by_model(&items, trial->stream, trial->size);
    MPI_Bcast(items.base, trial->count, type, 0, MPI_COMM_WORLD);
    EXPECT(holds_stream(trial, &items, trial->size));
}

static void check_window(const struct trial *trial)
{
    MPI_Datatype type = trial->model->type, shifted, all;
    struct items target = blank_items(trial), fetched = blank_items(trial);
    MPI_Type_create_hindexed_block(1, trial->count, (MPI_Aint[]){GUARD - target.map.true_lb}, type,
                                   &shifted);
    MPI_Type_create_resized(shifted, 0, (MPI_Aint) target.block_size, &all);
    MPI_Type_commit(&all);
    MPI_Win window;
    MPI_Win_create(target.block, (MPI_Aint) target.block_size, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                   &window);
    MPI_Win_fence(0, window);
    MPI_Put(trial->source.base, trial->count, type, neighbour(1), 0, 1, all, window);
    MPI_Win_fence(0, window);
    MPI_Get(fetched.base, trial->count, type, neighbour(1), 0, 1, all, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    EXPECT(holds_stream(trial, &target, trial->size));
    EXPECT(holds_stream(trial, &fetched, trial->size));
    MPI_Type_free(&all);
    MPI_Type_free(&shifted);
}

/* The segments are fetched a few at a time. */
static void check_segments(struct dice *dice, const struct model *model)
{
    struct items item = make_items(model, 1, 3);
    uint8_t *stream = packed_by_model(&item);
    MPI_Count total, bytes, done = 0, got;
    MPIX_Type_iov_len(model->type, model->size, &total, &bytes);
    EXPECT(bytes == model->size);
    for (MPI_Count first = 0; first < total; first += got) {
        MPIX_Iov segments[5];
        MPIX_Type_iov(model->type, first, segments, roll(dice, 1, 5), &got);
        EXPECT(got > 0);
        for (int i = 0; i < got; done += segments[i++].iov_len) {
            MPI_Aint offset = (MPI_Aint) segments[i].iov_base, size = segments[i].iov_len;
            EXPECT(offset >= model->true_lb && offset + size <= model->true_ub);
            EXPECT(done + size <= bytes && memcmp(item.base + offset, stream + done, size) == 0);
        }
    }
    EXPECT(done == bytes);
    free(stream);
    free_items(&item);
}

static void check_model(struct dice *dice, const struct model *model)
{
    check_bounds(model);
    check_segments(dice, model);
    /* Now and then, enough for a message of many frames. */
    int many = (int) (400000 / (labs(model->extent) + model->size + 4));
    int count = roll(dice, 0, 40) == 0 ? roll(dice, 1, many) : roll(dice, 0, 3);
    struct trial trial = {dice, model, count, make_items(model, count, 1), NULL, 0};
    trial.stream = packed_by_model(&trial.source);
    trial.size = (int) trial.source.map.size;
    bool receives = !items_overlap(&trial.source);
    check_pack(&trial);
    check_external32(&trial, receives);
    check_send(&trial);
    if (receives) {
        check_unpack(&trial);
        check_short_receive(&trial);
        check_collectives(&trial);
    }
    if (receives && roll(dice, 0, 7) == 0)
        check_window(&trial);
    free(trial.stream);
    free_items(&trial.source);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 3);
    struct dice dice = {.state = (uint64_t) number(argv[1])};
    for (round_number = 0; round_number < number(argv[2]); round_number++) {
        dice.rises = round_number % 2;
        struct model model = make_committed_model(&dice);
        recipe = model.recipe;
        check_model(&dice, &model);
        free_model(&model);
        recipe = NULL;
    }
    return finish();
}
