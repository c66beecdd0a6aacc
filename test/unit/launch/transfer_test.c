/* -collect, from a far end that sends what it should not. */
#include "../unit.h"
#include "launch/transfer/state.h"
#include "util/base.h"
#include "util/clock.h"

#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static char top[] = "transfer-XXXXXX";

static struct entry entry_for(const char *path, uint32_t mode, const char *contents)
{
    EVP_MD_CTX *sum = vmi_digest_start();
    EVP_DigestUpdate(sum, contents, strlen(contents));
    return (struct entry){(char *) path,
                          "../source",
                          "..",
                          mode,
                          strlen(contents),
                          .is_fresh = true,
                          .digest = vmi_digest_finish(sum)};
}

struct far_end {
    int socket;
    struct entry entry;
};

static void *offer(void *context)
{
    struct far_end *far = context;
    struct vmi_transfer transfer = {0};
    struct party party = {&transfer, .input = far->socket, .output = far->socket};
    struct vmi_writer answer = {0};
    vmi_party_greet(&party);
    vmi_party_receive(&party, RECORD_REQUEST, &(struct vmi_reader){0});
    vmi_write_u8(&answer, false);
    vmi_party_send(&party, RECORD_ANSWER, &answer);
    vmi_send_files(&party, &(struct entries){&far->entry, 1});
    vmi_party_send(&party, RECORD_END, NULL);
    vmi_party_flush(&party);
    vmi_party_free(&party);
    vmi_transfer_free(&transfer);
    return NULL;
}

static unsigned count_files(const char *path)
{
    unsigned count = 0;
    DIR *folder = opendir(path);
    assert_non_null(folder);
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count - 2;
}

/* trouble is NULL if there is to be none. */
static void collect(struct entry entry, const char *trouble)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    struct far_end far = {ends[1], entry};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, offer, &far), 0);
    struct vmi_transfer transfer = {.patterns = &(struct vmi_words){(char *[]){"out*", ".?/*"}, 2},
                                    .source = "site",
                                    .job_start = vmi_clock_now(),
                                    .far_folder = ".",
                                    .patience = 30};
    vmi_transfer_run(&transfer, ends[0]);
    close(ends[0]);
    pthread_join(thread, NULL);
    close(ends[1]);
    assert_int_equal(transfer.troubles.count, trouble != NULL);
    if (trouble)
        assert_non_null(strstr(transfer.troubles.items[0], trouble));
    assert_int_equal(count_files("."), trouble == NULL);
    assert_int_equal(count_files(".."), 2);
    vmi_transfer_free(&transfer);
}

static void a_file_arrives_without_its_special_modes(VMI_UNUSED void **state)
{
    struct stat file = {0};
    collect(entry_for("out", S_IFREG | S_ISUID | 0750, "text"), NULL);
    assert_int_equal(stat("out", &file), 0);
    assert_int_equal(file.st_mode, S_IFREG | 0750);
    assert_int_equal(file.st_size, 4);
    unlink("out");
}

static void only_plain_matches_inside_the_directory_are_taken(VMI_UNUSED void **state)
{
    const char *const paths[] = {"../out", "out/../../out", "/dev/null/out", "out//x", "out/",
                                 "",       ".bashrc"};
    for (size_t i = 0; i < VMI_COUNT_OF(paths); i++)
        collect(entry_for(paths[i], S_IFREG | 0600, "text"), "not asked for");
    collect(entry_for("out", S_IFLNK | 0777, ""), "not asked for");
    collect(entry_for("out", S_IFIFO | 0600, ""), "not asked for");
}

static void a_file_that_is_not_as_listed_leaves_nothing(VMI_UNUSED void **state)
{
    collect(entry_for("out", S_IFREG | 0600, "TEXT"), "changed while");
    collect(entry_for("out", S_IFREG | 0600, "text and more"), "changed while");
}

static int set_up(VMI_UNUSED void **state)
{
    if (!mkdtemp(top) || chdir(top) != 0)
        return 1;
    FILE *source = fopen("source", "w");
    if (!source)
        return 1;
    fputs("text", source);
    return fclose(source) || mkdir("work", 0700) || chdir("work");
}

static int tear_down(VMI_UNUSED void **state)
{
    return chdir("..") || rmdir("work") || unlink("source") || chdir("..") || rmdir(top);
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_arrives_without_its_special_modes),
        cmocka_unit_test(only_plain_matches_inside_the_directory_are_taken),
        cmocka_unit_test(a_file_that_is_not_as_listed_leaves_nothing),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
