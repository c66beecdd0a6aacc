#include "grid/allocator/allocator.h"

#include "grid/allocator/module.h"
#include "sample.h"
#include "util/clock.h"

#include <event2/event.h>
#include <signal.h>
#include <string.h>

enum { SIZE = 8 };

static struct {
    bool succeeded;
    char ranks[SIZE + 1]; /* a digit for each slot */
    struct vmi_error message;
} outcome;

static void on_done(void *context VMI_UNUSED, const uint32_t *ranks, const char *message)
{
    outcome.succeeded = ranks;
    for (size_t slot = 0; ranks && slot < SIZE; slot++)
        outcome.ranks[slot] = (char) ('0' + ranks[slot]);
    vmi_error_set(&outcome.message, "%s", message);
}

/* Two sites of two hosts. Only the second brings a hint. With a module, uri only gives arguments.
 */
static void allocate(const char *uri, const struct vmi_allocator_module *module,
                     uint64_t time_limit)
{
    static const uint32_t host_sizes[] = {2, 2};
    struct vmi_writer hint = {0};
    assert_int_equal(vmi_allocator_write_hint(uri, (char *[]){"/there/app", "a b", NULL}, SIZE,
                                              &(struct vmi_profile_source){0}, &hint, NULL),
                     VMI_OK);
    const struct vmi_allocator_subjob subjobs[] = {
        {"east", 2, host_sizes, {0}},
        {"west", 2, host_sizes, vmi_reader_of(hint.bytes, hint.size)}};
    const struct vmi_allocator_request request = {uri, "key", subjobs, 2, time_limit, NULL, NULL};
    struct event_base *events = event_base_new();
    struct vmi_allocators *allocators = NULL;
    struct vmi_allocator_run *run = NULL;
    assert_int_equal(vmi_allocators_load(NULL, &allocators, NULL), VMI_OK);
    assert_int_equal(
        module ? vmi_allocator_spawn(module, &request, events, on_done, NULL, &run, NULL)
               : vmi_allocator_start(allocators, &request, events, on_done, NULL, &run, NULL),
        VMI_OK);
    event_base_dispatch(events);
    vmi_allocators_free(allocators);
    event_base_free(events);
    vmi_writer_free(&hint);
}

static void assert_outcome(const char *ranks, const char *message)
{
    if (outcome.succeeded != (ranks != NULL) || !strstr(outcome.message.text, message))
        fail_msg("%s", outcome.message.text);
    if (ranks)
        assert_string_equal(outcome.ranks, ranks);
}

static void default_follows_arrival_and_random_follows_its_seed(void **state VMI_UNUSED)
{
    char first[SIZE + 1];
    allocate(NULL, NULL, 0);
    assert_outcome("01234567", "");
    allocate("random:seed=1", NULL, 0);
    memcpy(first, outcome.ranks, sizeof first);
    assert_string_not_equal(first, "01234567");
    allocate("random:seed=1", NULL, 0);
    assert_outcome(first, "");
    allocate("random:seed=2", NULL, 0);
    assert_string_not_equal(outcome.ranks, first);
    allocate("random:sead=2", NULL, 0);
    assert_outcome(NULL, "unknown argument \"sead=2\"");
}

/* Ranks 0 and 6, and 1 and 7, also talk a lot, and so should share a host. */
static void store_run(uint64_t id, uint32_t size, const char *program, const char *arguments)
{
    struct vmi_profile profile;
    make_sample(&profile, id, size, program, arguments);
    for (uint32_t rank = 0; rank < 2; rank++)
        vmi_profile_add_flow(&profile, &(struct vmi_flow){rank, rank + 6, .tally = {1, 9000}});
    assert_int_equal(vmi_source_save(&(struct vmi_profile_source){0}, &profile, NULL), VMI_OK);
    vmi_profile_free(&profile);
}

static void mincut_places_by_the_latest_run_like_this_one(void **state VMI_UNUSED)
{
    allocate("mincut", NULL, 0);
    assert_outcome("01234567", "no earlier run");
    store_run(1, SIZE, "./app", "'a b'");
    store_run(2, SIZE, "./app", "'a b'");
    store_run(3, SIZE, "./app", "a b");
    store_run(4, SIZE, "./other", "'a b'");
    store_run(5, 2 * SIZE, "./app", "'a b'");
    allocate("mincut", NULL, 0);
    assert_outcome("06241735", "job 2: 0 bytes between sites, against 22000");
    allocate("mincut:jobid=4", NULL, 0);
    assert_outcome("06241735", "job 4:");
    allocate("mincut:user=somebody-else", NULL, 0);
    assert_outcome("01234567", "no earlier run");
    allocate("mincut:jobid=5", NULL, 0);
    assert_outcome(NULL, "no job 5 of 8 ranks");
}

/* Gives the ranks in reverse, and then does what its argument says. */
static int misbehave(PCRM_JOB job, int argc VMI_UNUSED, char *argv[])
{
    for (int slot = 0; slot < SIZE; slot++)
        job->subjobs[slot / 4].ranks[slot % 4] = SIZE - 1 - slot;
    if (strcmp(argv[1], "crash") == 0)
        raise(SIGABRT);
    if (strcmp(argv[1], "exit") == 0)
        _exit(3);
    if (strcmp(argv[1], "hang") == 0)
        pause();
    if (strcmp(argv[1], "repeat") == 0)
        job->subjobs[0].ranks[0] = 1;
    if (strcmp(argv[1], "stray") == 0)
        job->subjobs[0].ranks[0] = -1;
    return strcmp(argv[1], "fail") == 0 ? 5 : 0;
}

static void bad_module_fails_its_job_with_the_cause(void **state VMI_UNUSED)
{
    struct vmi_allocator_functions functions = vmi_default_allocator;
    functions.allocate = misbehave;
    struct vmi_allocator_module module = {vmi_words_split("mine", ""), &functions, NULL, NULL};
    const char *const cases[][2] = {{"mine:crash", "died of signal 6"},
                                    {"mine:exit", "exited with 3"},
                                    {"mine:repeat", "rank 1 comes twice"},
                                    {"mine:stray", "slot 0 has rank -1"},
                                    {"mine:fail", "\"mine\" failed: VMI_Grid_Allocate returned 5"}};
    for (size_t i = 0; i < VMI_COUNT_OF(cases); i++) {
        allocate(cases[i][0], &module, 0);
        assert_outcome(NULL, cases[i][1]);
    }
    allocate("mine:hang", &module, 100 * VMI_MILLISECOND);
    assert_outcome(NULL, "no answer in 0.1 s");
    allocate("mine:behave", &module, 0);
    assert_outcome("06543217", "");
    vmi_words_free(&module.arguments);
}

static void bad_allocators_file_names_its_line(void **state VMI_UNUSED)
{
    const char *const cases[][2] = {
        {"\xef\xbb\xbf# ours\r\n\r\nmine\r\n", "list:3: expected name:"},
        {"mine:absent.so:x", "list:1: allocator \"mine\" failed: ./absent.so"}};
    for (size_t i = 0; i < VMI_COUNT_OF(cases); i++) {
        struct vmi_allocators *allocators = NULL;
        struct vmi_error error;
        write_file("list", cases[i][0], strlen(cases[i][0]));
        assert_int_not_equal(vmi_allocators_load("list", &allocators, &error), VMI_OK);
        if (!strstr(error.text, cases[i][1]))
            fail_msg("%s", error.text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(default_follows_arrival_and_random_follows_its_seed),
        scratch_test(mincut_places_by_the_latest_run_like_this_one),
        scratch_test(bad_module_fails_its_job_with_the_cause),
        scratch_test(bad_allocators_file_names_its_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
