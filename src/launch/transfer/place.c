/* Gives received files their names, and loses nothing that was there.
 *
 *   the name is taken by        a staged file           a collected file
 *   the same contents           is not sent             is not sent
 *   what -stage put there       replaces it             (as below)
 *   something older             moves it to NAME.~N~    the same, if it is the job's own
 *   something from this job                             becomes NAME.SOURCE
 */
#include "launch/transfer/state.h"

#include "util/clock.h"
#include "util/memory.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* For each file that was staged here, a line with the digest of its path and contents. */
static const char staged_list[] = OWN_FILE_PREFIX "staged";

enum { LINE_SIZE = 2 * VMI_DIGEST_SIZE + 1, PERMISSIONS = 0777 };

/* The far end receives only what is staged. */
static bool is_staged(const struct party *party)
{
    return !party->is_near;
}

bool vmi_place_open(struct party *party, const struct entry *entry, struct place *place)
{
    /* With a link on the way, a collected file could land anywhere. */
    int flags = O_PATH | O_DIRECTORY | O_CLOEXEC | (is_staged(party) ? 0 : O_NOFOLLOW);
    int folder = open(".", flags);
    const char *name = entry->path;
    for (const char *slash; folder >= 0 && (slash = strchr(name, '/')); name = slash + 1) {
        char *part = vmi_text_format("%.*s", (int) (slash - name), name);
        int refusal = mkdirat(folder, part, PERMISSIONS) == 0 ? 0 : errno;
        int inner = openat(folder, part, flags), failure = errno == ENOENT ? refusal : errno;
        close(folder);
        free(part);
        folder = inner;
        errno = failure;
    }
    if (folder < 0)
        vmi_party_report(party, RECORD_TROUBLE, "cannot write %s: %s", entry->path,
                         errno == ENOTDIR ? "its path has a file or a link in place of a folder"
                                          : strerror(errno));
    *place = (struct place){party, entry, folder, name};
    return folder >= 0;
}

static bool has_same_contents(const struct place *place, const char *name)
{
    const struct entry *entry = place->entry;
    char target[PATH_MAX] = "";
    if (S_ISLNK(entry->mode))
        return readlinkat(place->folder, name, target, sizeof target - 1) >= 0 &&
               strcmp(target, entry->target) == 0;
    struct stat file;
    struct vmi_digest digest;
    return fstatat(place->folder, name, &file, 0) == 0 && S_ISREG(file.st_mode) &&
           (uint64_t) file.st_size == entry->size &&
           vmi_digest_file(place->folder, name, vmi_party_stay_alive, place->party, &digest) == 0 &&
           memcmp(&digest, &entry->digest, sizeof digest) == 0;
}

static void name_after_source(const struct place *place, char name[PATH_MAX])
{
    snprintf(name, PATH_MAX, "%s.%s", place->name, place->party->transfer->source);
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '_';
}

static void note_renamed(const struct place *place, const char *name)
{
    const char *path = place->entry->path;
    char *renamed = vmi_text_format("%.*s%s", (int) (place->name - path), path, name);
    vmi_words_add(&place->party->transfer->renamed, renamed);
    vmi_party_report(place->party, RECORD_NOTE, "its %s is here as %s, since that name is taken",
                     path, renamed);
    free(renamed);
}

static bool must_yield_name(const struct place *place)
{
    struct stat file;
    uint64_t age = vmi_clock_now() - place->party->transfer->job_start;
    return !is_staged(place->party) &&
           fstatat(place->folder, place->name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
           (!place->entry->is_fresh || S_ISDIR(file.st_mode) ||
            vmi_time_is_within(file.st_ctim, age));
}

bool vmi_place_is_up_to_date(const struct place *place)
{
    const struct entry *entry = place->entry;
    struct stat file;
    if (has_same_contents(place, place->name)) {
        bool is_file = fstatat(place->folder, place->name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
                       S_ISREG(file.st_mode);
        /* Its time of change then shows the next source that this job has taken the name. */
        if (is_file && !is_staged(place->party) && entry->is_fresh)
            fchmodat(place->folder, place->name, file.st_mode, 0);
        if (is_file && is_staged(place->party) && ((file.st_mode ^ entry->mode) & PERMISSIONS))
            fchmodat(place->folder, place->name, entry->mode & PERMISSIONS, 0);
        return true;
    }
    if (!must_yield_name(place))
        return false;
    char name[PATH_MAX];
    name_after_source(place, name);
    if (!has_same_contents(place, name))
        return false;
    note_renamed(place, name);
    return true;
}

static void digest_line(const char *path, const struct vmi_digest *contents,
                        char line[LINE_SIZE + 1])
{
    EVP_MD_CTX *sum = vmi_digest_start();
    EVP_DigestUpdate(sum, contents, sizeof *contents);
    EVP_DigestUpdate(sum, path, strlen(path));
    struct vmi_digest both = vmi_digest_finish(sum);
    vmi_hex(both.bytes, sizeof both.bytes, line);
    memcpy(line + LINE_SIZE - 1, "\n", 2);
}

static bool was_staged(const struct place *place)
{
    struct stat file;
    struct vmi_digest digest;
    if (fstatat(place->folder, place->name, &file, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(file.st_mode) ||
        vmi_digest_file(place->folder, place->name, vmi_party_stay_alive, place->party, &digest))
        return false;
    char wanted[LINE_SIZE + 1], line[LINE_SIZE + 1];
    digest_line(place->entry->path, &digest, wanted);
    FILE *list = fopen(staged_list, "re");
    bool found = false;
    while (list && !found && fgets(line, sizeof line, list))
        found = strcmp(line, wanted) == 0;
    if (list)
        fclose(list);
    return found;
}

/* If this fails, the next -stage just keeps a copy. */
static void remember_staged(const struct entry *entry)
{
    char line[LINE_SIZE + 1];
    digest_line(entry->path, &entry->digest, line);
    FILE *list = fopen(staged_list, "ae");
    if (list) {
        fputs(line, list);
        fclose(list);
    }
}

static int move_aside(const struct place *place, const char *name)
{
    struct stat file;
    if (fstatat(place->folder, name, &file, AT_SYMLINK_NOFOLLOW) != 0)
        return 0;
    char aside[PATH_MAX + 16];
    unsigned number = 0;
    do
        snprintf(aside, sizeof aside, "%s.~%u~", name, ++number);
    while (fstatat(place->folder, aside, &file, AT_SYMLINK_NOFOLLOW) == 0);
    if (renameat(place->folder, name, place->folder, aside) != 0)
        return errno == ENOENT ? 0 : errno;
    int length = (int) (place->name - place->entry->path);
    vmi_party_report(place->party, RECORD_NOTE, "the %.*s%s that was %s is now %.*s%s", length,
                     place->entry->path, name, is_staged(place->party) ? "there" : "here", length,
                     place->entry->path, aside);
    return 0;
}

static int fill(const struct place *place, const char *draft)
{
    /* Another host that shares this folder may have been faster. */
    if (vmi_place_is_up_to_date(place))
        return unlinkat(place->folder, draft, 0) == 0 ? 0 : errno;
    if (place->party->is_broken)
        return ECANCELED;
    char renamed[PATH_MAX];
    const char *name = place->name;
    if (must_yield_name(place)) {
        name_after_source(place, renamed);
        name = renamed;
    }
    int failure = is_staged(place->party) && was_staged(place) ? 0 : move_aside(place, name);
    if (failure)
        return failure;
    if (is_staged(place->party) && S_ISREG(place->entry->mode))
        remember_staged(place->entry);
    if (renameat(place->folder, draft, place->folder, name) != 0)
        return errno;
    if (name == renamed)
        note_renamed(place, name);
    return 0;
}

int vmi_place_fill(const struct place *place, const char *draft)
{
    static pthread_mutex_t naming = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&naming);
    int failure = fill(place, draft);
    pthread_mutex_unlock(&naming);
    return failure;
}

int vmi_place_make_folder(const struct place *place)
{
    struct stat file;
    /* A link that an earlier -stage left would lead the new folder's files elsewhere. */
    int links = is_staged(place->party) ? AT_SYMLINK_NOFOLLOW : 0;
    if (fstatat(place->folder, place->name, &file, links) == 0 && S_ISDIR(file.st_mode))
        return 0;
    int failure = move_aside(place, place->name);
    if (failure)
        return failure;
    if (mkdirat(place->folder, place->name, S_IRWXU) != 0)
        return errno == EEXIST ? 0 : errno;
    /* We have to write in it, now and in later transfers. */
    mode_t mode = (place->entry->mode & PERMISSIONS) | S_IRWXU;
    return fchmodat(place->folder, place->name, mode, 0) == 0 ? 0 : errno;
}
