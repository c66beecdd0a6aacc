#include "profile/store.h"

#include "profile/recorder.h"
#include "profile/service.h"
#include "profile/totals.h"
#include "sample.h"

#include <signal.h>
#include <sqlite3.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

static const struct vmi_profile_source own_store = {0};
static struct vmi_error error;

static vmi_status save(uint64_t id, uint32_t size, const char *program, const char *arguments)
{
    struct vmi_profile profile;
    make_sample(&profile, id, size, program, arguments);
    vmi_status status = vmi_source_save(&own_store, &profile, &error);
    vmi_profile_free(&profile);
    return status;
}

static void assert_finds(struct vmi_query query, const char *expected)
{
    struct vmi_job_list list;
    struct vmi_error ids = {""};
    assert_int_equal(vmi_source_find(&own_store, &query, &list, &error), VMI_OK);
    for (size_t i = 0; i < list.count; i++)
        vmi_error_set(&ids, "%s%u", ids.text, (unsigned) list.jobs[i].id);
    assert_string_equal(ids.text, expected);
    vmi_job_list_free(&list);
}

static void assert_whole(uint64_t id, uint32_t size)
{
    struct vmi_profile profile;
    struct vmi_totals totals;
    assert_int_equal(vmi_source_load(&own_store, &(struct vmi_query){.id = id}, &profile, &error),
                     VMI_OK);
    vmi_totals_compute(&profile, &totals);
    assert_int_equal(profile.job.reported, size);
    assert_int_equal(totals.all.bytes, size * UINT64_C(1001000));
    assert_int_equal(totals.classes[VMI_LINK_WAN].messages, 42);
    assert_int_equal(totals.counters.chunks, 4 * size);
    assert_string_equal(profile.sites[1].name, "west");
    assert_int_equal(profile.wait_count, 2 * size);
    assert_string_equal(profile.waits->tally.call, "MPI_Probe");
    assert_int_equal(profile.waits->tally.site, VMI_ANY_SITE);
    assert_int_equal(profile.ranks->nanoseconds, VMI_SECOND);
    vmi_totals_free(&totals);
    vmi_profile_free(&profile);
}

static void run_sql(const char *sql)
{
    sqlite3 *database = NULL;
    assert_int_equal(sqlite3_open("profile.db", &database), SQLITE_OK);
    assert_int_equal(sqlite3_exec(database, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(database);
}

static off_t store_size(void)
{
    struct stat status;
    assert_int_equal(stat("profile.db", &status), 0);
    assert_int_equal(status.st_mode & 077, 0);
    return status.st_size;
}

static void queries_select_by_each_field(void **state VMI_UNUSED)
{
    const char *sly = "x'; DROP TABLE jobs; --%";
    assert_int_equal(save(1, 8, "./a/app", "") | save(2, 4, "/bin/app", "0") | save(3, 8, sly, sly),
                     VMI_OK);
    assert_whole(1, 8);
    assert_finds((struct vmi_query){0}, "321");
    assert_finds((struct vmi_query){.program = "app"}, "21");
    assert_finds((struct vmi_query){.program = "/bin/app"}, "2");
    assert_finds((struct vmi_query){.program = "%"}, "");
    assert_finds((struct vmi_query){.program = sly, .arguments = sly}, "3");
    assert_finds((struct vmi_query){.arguments = ""}, "1");
    assert_finds((struct vmi_query){.arguments = "0"}, "2");
    assert_finds((struct vmi_query){.size = 8, .limit = 1}, "3");
    assert_finds((struct vmi_query){.from = 2000000, .until = 3000000}, "2");
    assert_finds((struct vmi_query){.user = "nobody at all"}, "");
}

static void fuller_profile_of_a_job_wins(void **state VMI_UNUSED)
{
    struct vmi_profile half;
    start_sample(&half, 1, 8, "app", "");
    report_sample_ranks(&half, 0, 4);
    assert_int_equal(vmi_source_save(&own_store, &half, &error), VMI_OK);
    assert_finds((struct vmi_query){.complete_only = true}, "");
    assert_int_equal(save(1, 8, "app", "") | save(1, 8, "app", ""), VMI_OK);
    assert_int_equal(vmi_source_save(&own_store, &half, &error), VMI_OK);
    assert_whole(1, 8);
    vmi_profile_free(&half);
}

/* As of two sites that have lost each other. */
static void deliveries_of_halves_are_stored_as_the_whole(void **state VMI_UNUSED)
{
    static struct vmi_recorder *recorder;
    recorder = vmi_recorder_create_for_deliveries(NULL, NULL);
    vmi_recorder_add_delivery(recorder, "damaged", 7);
    for (uint32_t first = 0; first < 8; first += 4) {
        struct vmi_profile half;
        struct vmi_writer delivery = {0};
        start_sample(&half, 1, 8, "app", "");
        report_sample_ranks(&half, first, first + 4);
        vmi_write_raw(&delivery, (const uint8_t[]){true, false, false}, 3);
        vmi_profile_write(&delivery, &half);
        vmi_recorder_add_delivery(recorder, delivery.bytes, delivery.size);
        vmi_writer_free(&delivery);
        vmi_profile_free(&half);
    }
    vmi_recorder_store(recorder);
    assert_whole(1, 8);
}

static void pruning_spares_the_newest_and_gives_space_back(void **state VMI_UNUSED)
{
    assert_int_equal(save(1, 4000, "app", "") | save(2, 8, "app", "") | save(3, 8, "app", ""),
                     VMI_OK);
    off_t before = store_size();
    struct vmi_store *store = NULL;
    size_t removed = 0;
    assert_int_equal(vmi_store_open(NULL, VMI_STORE_EXISTING, &store, &error), VMI_OK);
    assert_int_equal(vmi_store_prune(store, &(struct vmi_query){.skip = 1}, &removed, &error),
                     VMI_OK);
    vmi_store_close(store);
    assert_int_equal(removed, 2);
    assert_finds((struct vmi_query){0}, "3");
    assert_whole(3, 8);
    assert_true(store_size() < before / 4);
}

static void jobs_that_start_a_store_together_are_all_kept(void **state VMI_UNUSED)
{
    for (uint64_t id = 1; id <= 9; id++)
        if (fork() == 0)
            _exit(save(id, 64, "app", ""));
    for (int status = 0; wait(&status) > 0;)
        assert_int_equal(status, 0);
    assert_finds((struct vmi_query){0}, "987654321");
    for (uint64_t id = 1; id <= 9; id++)
        assert_whole(id, 64);
}

/* The profile outgrows SQLite's cache, so the file changes well before the commit. */
static void kill_in_mid_write_leaves_the_store_as_it_was(void **state VMI_UNUSED)
{
    assert_int_equal(save(1, 8, "app", ""), VMI_OK);
    off_t before = store_size();
    pid_t writer = fork();
    if (writer == 0)
        _exit(save(2, 200000, "app", ""));
    while (store_size() == before && waitpid(writer, NULL, WNOHANG) == 0)
        usleep(500);
    assert_int_equal(kill(writer, SIGKILL), 0);
    waitpid(writer, NULL, 0);
    assert_int_equal(access("profile.db-journal", F_OK), 0);
    assert_finds((struct vmi_query){0}, "1");
    assert_int_equal(save(3, 8, "app", ""), VMI_OK);
    assert_whole(1, 8);
    assert_whole(3, 8);
}

static void assert_refused(const char *reason)
{
    assert_int_equal(save(9, 8, "app", ""), VMI_FAILED);
    if (!strstr(error.text, reason))
        fail_msg("%s", error.text);
    assert_int_equal(remove("profile.db"), 0);
}

static void file_that_is_not_ours_is_left_alone(void **state VMI_UNUSED)
{
    run_sql("CREATE TABLE recipes(name)");
    assert_refused("not a profile store");
    run_sql("PRAGMA user_version = 3");
    assert_refused("neither version 1 nor 2");
    static const char text[] = "This is a letter, and no database.";
    write_file("profile.db", text, sizeof text);
    assert_refused("move it away");
}

static void edited_store_gives_an_error(void **state VMI_UNUSED)
{
    struct vmi_profile profile;
    assert_int_equal(save(1, 8, "app", ""), VMI_OK);
    run_sql("UPDATE traffic SET receiver = 8 WHERE receiver = 7");
    assert_int_equal(vmi_source_load(&own_store, &(struct vmi_query){0}, &profile, &error),
                     VMI_FAILED);
    assert_non_null(strstr(error.text, "contradict"));
}

static void server_refuses_malformed_requests(void **state VMI_UNUSED)
{
    struct vmi_store *store = NULL;
    assert_int_equal(vmi_store_open(NULL, VMI_STORE_QUICK, &store, &error), VMI_OK);
    for (uint16_t type = 0; type < 5; type++) {
        struct vmi_reader request = vmi_reader_of("\1garbage", 8);
        struct vmi_writer answer = {0};
        assert_int_equal(vmi_service_answer(store, type, &request, &answer), VMI_INVALID);
        vmi_writer_free(&answer);
    }
    vmi_store_close(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(queries_select_by_each_field),
        scratch_test(fuller_profile_of_a_job_wins),
        scratch_test(deliveries_of_halves_are_stored_as_the_whole),
        scratch_test(pruning_spares_the_newest_and_gives_space_back),
        scratch_test(jobs_that_start_a_store_together_are_all_kept),
        scratch_test(kill_in_mid_write_leaves_the_store_as_it_was),
        scratch_test(file_that_is_not_ours_is_left_alone),
        scratch_test(edited_store_gives_an_error),
        scratch_test(server_refuses_malformed_requests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
