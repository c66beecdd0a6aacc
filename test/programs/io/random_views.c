/* usage: random_views SEED ROUNDS
 * Writes and reads through random views, with random memory types, calls and hints, and compares
 * with a model of the file. The ranks' views take turns, tile by tile. */
#include "datatype/items.h"
#include "io/calls.h"

static const char NAME[] = "views.dat";

struct plan {
    struct model tile, memory;
    MPI_Aint start, slot; /* a rank's tiles lie one slot after those of the rank before */
    int count;            /* of items in one call; every third rank has none in some rounds */
    bool has_idle_ranks, reads_only;
    MPI_Offset skipped;
    MPI_Aint *place_in_tile;
};

static bool rises(const struct model *model, bool may_overlap)
{
    MPI_Aint least = 0;
    for (int i = 0; i < model->count; i++) {
        if (model->elements[i].offset < least)
            return false;
        least = model->elements[i].offset + (may_overlap ? 0 : model->elements[i].size);
    }
    return model->size > 0;
}

static bool can_receive(const struct model *model, int count)
{
    struct items items = make_items(model, count, 0);
    bool overlap = items_overlap(&items);
    free_items(&items);
    return !overlap;
}

static struct plan make_plan(struct dice *dice)
{
    struct plan plan = {.reads_only = roll(dice, 0, 5) == 0};
    dice->rises = !plan.reads_only;
    for (plan.tile = make_committed_model(dice);
         !rises(&plan.tile, plan.reads_only) || plan.tile.true_ub > 40 * plan.tile.size;
         plan.tile = make_committed_model(dice))
        free_model(&plan.tile);
    plan.count = roll(dice, 1, 12);
    dice->rises = roll(dice, 0, 1);
    for (plan.memory = make_committed_model(dice); !can_receive(&plan.memory, plan.count);
         plan.memory = make_committed_model(dice))
        free_model(&plan.memory);
    plan.start = roll(dice, 0, 1) * roll(dice, 0, 100);
    plan.slot = plan.tile.true_ub + roll(dice, 0, 1) * roll(dice, 0, 9);
    plan.skipped = roll(dice, 0, 1) * roll(dice, 0, 3 * (int) plan.tile.size);
    plan.has_idle_ranks = roll(dice, 0, 3) == 0;
    plan.place_in_tile = zeroed(plan.tile.size * sizeof(MPI_Aint));
    for (int i = 0, next = 0; i < plan.tile.count; i++)
        for (int byte = 0; byte < plan.tile.elements[i].size; byte++)
            plan.place_in_tile[next++] = plan.tile.elements[i].offset + byte;
    return plan;
}

static int count_of(const struct plan *plan, int rank)
{
    return plan->has_idle_ranks && rank % 3 == 1 ? 0 : plan->count;
}

static size_t place_of(const struct plan *plan, int rank, MPI_Offset position)
{
    MPI_Offset slot = position / plan->tile.size * world_size() + rank;
    return plan->start + slot * plan->slot + plan->place_in_tile[position % plan->tile.size];
}

static void maybe_hint(struct dice *dice, MPI_Info info, const char *key, const char *value)
{
    if (roll(dice, 0, 2) == 0)
        MPI_Info_set(info, key, value);
}

static MPI_File open_with_view(struct dice *dice, const struct plan *plan, size_t file_size)
{
    MPI_Info info;
    MPI_Info_create(&info);
    static const char *const sizes[] = {"cb_buffer_size", "ind_rd_buffer_size",
                                        "ind_wr_buffer_size"};
    static const char *const switches[] = {"romio_cb_read", "romio_cb_write", "romio_ds_read",
                                           "romio_ds_write"};
    for (int i = 0; i < 3; i++) {
        char size[32];
        snprintf(size, sizeof size, "%zu", file_size / roll(dice, 2, 12) + 1);
        maybe_hint(dice, info, sizes[i], size);
    }
    for (int i = 0; i < 4; i++)
        maybe_hint(dice, info, switches[i], roll(dice, 0, 1) ? "enable" : "disable");
    maybe_hint(dice, info, "cb_config_list", "*:3");
    maybe_hint(dice, info, "striping_unit", "64");
    char name[32];
    snprintf(name, sizeof name, "%s%s", roll(dice, 0, 3) == 0 ? "nfs:" : "", NAME);
    MPI_File file =
        open_file(MPI_COMM_WORLD, name, plan->reads_only ? MPI_MODE_RDONLY : MPI_MODE_RDWR, info);
    MPI_Info_free(&info);
    MPI_File_set_atomicity(file, roll(dice, 0, 5) == 0);
    MPI_Datatype tile;
    MPI_Type_create_resized(plan->tile.type, 0, plan->slot * world_size(), &tile);
    set_view(file, plan->start + world_rank() * plan->slot, MPI_BYTE, committed(tile), "native");
    MPI_Type_free(&tile);
    return file;
}

/* Puts the own file pointer where the call starts, if the last call did not leave it there. */
static struct access plan_access(struct dice *dice, const struct plan *plan, MPI_File file,
                                 int call, const struct items *items)
{
    struct access access = {
        file,        roll(dice, AT, OWN_ALL_SPLIT), plan->skipped + call * items->map.size,
        items->base, count_of(plan, world_rank()),  plan->memory.type};
    MPI_Offset position, place;
    MPI_File_get_position(file, &position);
    if (position != access.offset)
        MPI_File_seek(file, access.offset - position, MPI_SEEK_CUR);
    MPI_File_get_byte_offset(file, access.offset, &place);
    CHECK((size_t) place == place_of(plan, world_rank(), access.offset));
    return access;
}

static void check_pointer(struct access access, MPI_Aint size)
{
    MPI_Offset position;
    MPI_File_get_position(access.file, &position);
    CHECK(position == access.offset + (access.way >= OWN ? size : 0));
}

/* Returns the file's new size. */
static size_t write_twice(struct dice *dice, const struct plan *plan, MPI_File file, uint8_t *image,
                          size_t file_size)
{
    for (int call = 0; call < 2; call++) {
        struct items own = {0};
        for (int rank = 0; rank < world_size(); rank++) {
            struct items items = make_items(&plan->memory, count_of(plan, rank), 2 * rank + call);
            uint8_t *stream = packed_by_model(&items);
            for (MPI_Aint i = 0; i < items.map.size; i++) {
                size_t place = place_of(plan, rank, plan->skipped + call * items.map.size + i);
                image[place] = stream[i];
                file_size = place < file_size ? file_size : place + 1;
            }
            free(stream);
            if (rank == world_rank())
                own = items;
            else
                free_items(&items);
        }
        struct access access = plan_access(dice, plan, file, call, &own);
        CHECK(make_access(access, true) == own.map.size);
        check_pointer(access, own.map.size);
        free_items(&own);
    }
    return file_size;
}

/* The reads may reach past the end of the file. */
static void read_twice(struct dice *dice, const struct plan *plan, MPI_File file,
                       const uint8_t *image, size_t file_size)
{
    for (int call = 0; call < 2; call++) {
        int count = count_of(plan, world_rank());
        struct items items = make_items(&plan->memory, count, 5);
        struct items expected = make_items(&plan->memory, count, 5);
        struct access access = plan_access(dice, plan, file, call, &items);
        uint8_t *stream = zeroed(items.map.size);
        MPI_Count size = 0;
        for (; size < items.map.size; size++) {
            size_t place = place_of(plan, world_rank(), access.offset + size);
            if (place >= file_size)
                break;
            stream[size] = image[place];
        }
        unpack_by_model(&expected, stream, size);
        CHECK(make_access(access, false) == size);
        CHECK(items_are_equal(&items, &expected));
        if (size == items.map.size)
            check_pointer(access, size);
        free(stream);
        free_items(&expected);
        free_items(&items);
    }
}

static void play_round(struct dice *dice)
{
    struct plan plan = make_plan(dice);
    MPI_Offset last = plan.skipped + 2 * plan.count * plan.memory.size;
    size_t most = place_of(&plan, world_size(), last + plan.tile.size) + 1;
    size_t file_size = roll(dice, 0, (int) most);
    uint8_t *image = make_pattern(most, 9), *found = zeroed(most + 1);
    memset(image + file_size, 0, most - file_size);
    if (world_rank() == 0) {
        FILE *stream = fopen(NAME, "wb");
        CHECK(stream && fwrite(image, 1, file_size, stream) == file_size && fclose(stream) == 0);
    }
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_File file = open_with_view(dice, &plan, most);
    read_twice(dice, &plan, file, image, file_size);
    MPI_Barrier(MPI_COMM_WORLD);
    if (!plan.reads_only)
        file_size = write_twice(dice, &plan, file, image, file_size);
    MPI_File_close(&file);
    CHECK(read_plainly(NAME, found, most + 1) == file_size);
    CHECK(memcmp(found, image, file_size) == 0);
    free(found);
    free(image);
    free(plan.place_in_tile);
    free_model(&plan.memory);
    free_model(&plan.tile);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK(argc == 3);
    struct dice dice = {.state = (uint64_t) number(argv[1])};
    for (long round = 0; round < number(argv[2]); round++)
        play_round(&dice);
    return finish();
}
