/* Lists the files that a transfer sends. */
#include "launch/transfer/state.h"

#include "util/clock.h"
#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct vmi_catalog {
    struct vmi_words paths, troubles;
    pthread_mutex_t lock;
    bool is_listed;
    struct entries entries;
};

struct entry *vmi_entries_add(struct entries *entries)
{
    if ((entries->count & (entries->count - 1)) == 0)
        entries->items =
            vmi_reallocate(entries->items, 2 * entries->count + 1, sizeof *entries->items);
    entries->items[entries->count] = (struct entry){0};
    return &entries->items[entries->count++];
}

static void free_entry(const struct entry *entry)
{
    free(entry->path);
    free(entry->origin);
    free(entry->target);
}

void vmi_entries_free(struct entries *entries)
{
    for (size_t i = 0; i < entries->count; i++)
        free_entry(&entries->items[i]);
    free(entries->items);
}

/* Without "." and extra slashes; NULL if it is absolute or has "..". */
static char *inner_path(const char *path)
{
    char *parts = vmi_text_copy(path), *inner = vmi_allocate_zeroed(strlen(path) + 2, 1);
    char *rest = NULL, *end = inner;
    bool leaves = *path == '/';
    for (const char *part = strtok_r(parts, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
        leaves |= strcmp(part, "..") == 0;
        if (strcmp(part, ".") != 0)
            end = stpcpy(stpcpy(end, end > inner ? "/" : ""), part);
    }
    if (end == inner)
        *end = '.';
    free(parts);
    if (!leaves)
        return inner;
    free(inner);
    return NULL;
}

bool vmi_path_stays_inside(const char *path)
{
    char *inner = inner_path(path);
    bool stays = inner && strcmp(inner, path) == 0 && strcmp(path, ".") != 0;
    free(inner);
    return stays;
}

char *vmi_collect_pattern(const char *pattern)
{
    char *inner = inner_path(pattern);
    if (inner && strcmp(inner, ".") == 0)
        *inner = '*';
    return inner;
}

char *vmi_collect_literal(const char *path)
{
    char *pattern = vmi_allocate_zeroed(2 * strlen(path) + 1, 1);
    for (char *end = pattern; *path; *end++ = *path++)
        if (strchr("*?[\\", *path))
            *end++ = '\\';
    return pattern;
}

char *vmi_staged_name(const char *path)
{
    char *name = inner_path(path);
    if (name)
        return name;
    char *trimmed = vmi_text_copy(path);
    for (char *end = trimmed + strlen(trimmed); end > trimmed && end[-1] == '/';)
        *--end = '\0';
    name = inner_path(basename(trimmed));
    free(trimmed);
    return name ? name : vmi_text_copy(".");
}

vmi_status vmi_stage_check(const char *path, const struct vmi_words *others,
                           struct vmi_error *error)
{
    struct stat file, other;
    if (stat(path, &file) != 0 || access(path, R_OK) != 0)
        return vmi_fail(error, VMI_NOT_FOUND, "cannot read %s: %s", path, strerror(errno));
    if (!S_ISREG(file.st_mode) && !S_ISDIR(file.st_mode))
        return vmi_fail(error, VMI_INVALID, "%s is neither a file nor a folder", path);
    char *name = vmi_staged_name(path);
    vmi_status status = VMI_OK;
    for (size_t i = 0; i < others->count; i++) {
        char *other_name = vmi_staged_name(others->items[i]);
        if (strcmp(name, other_name) == 0 && stat(others->items[i], &other) == 0 &&
            (file.st_ino != other.st_ino || file.st_dev != other.st_dev))
            status = vmi_fail(error, VMI_INVALID, "%s and %s would both be named %s",
                              others->items[i], path, name);
        free(other_name);
    }
    free(name);
    return status;
}

bool vmi_time_is_within(struct timespec time, uint64_t age)
{
    /* Files are stamped by a clock that lags up to a tick. */
    struct timespec now = vmi_clock_wall_time_after(0);
    double seconds =
        (double) (now.tv_sec - time.tv_sec) + 1e-9 * (double) (now.tv_nsec - time.tv_nsec);
    return seconds <= (double) (age + 10 * VMI_MILLISECOND) / VMI_SECOND;
}

/* Returns 0 or an errno. */
static int describe(const FTSENT *file, struct entry *entry, struct party *party)
{
    const struct stat *about = file->fts_statp;
    entry->origin = vmi_text_copy(file->fts_path);
    entry->mode = about->st_mode;
    entry->modified = about->st_mtim;
    entry->target = vmi_allocate_zeroed(S_ISLNK(about->st_mode) ? PATH_MAX : 1, 1);
    if (S_ISLNK(about->st_mode))
        return readlink(file->fts_path, entry->target, PATH_MAX - 1) < 0 ? errno : 0;
    if (S_ISDIR(about->st_mode))
        return 0;
    entry->size = (uint64_t) about->st_size;
    return vmi_digest_file(AT_FDCWD, file->fts_path, vmi_party_stay_alive, party, &entry->digest);
}

static int add_file(struct entries *entries, const FTSENT *file, const char *top, const char *name,
                    struct party *party)
{
    char *joined = vmi_text_format("%s/%s", name, file->fts_path + strlen(top));
    struct entry entry = {.path = inner_path(joined)};
    free(joined);
    bool is_named = entry.path && strcmp(entry.path, ".") != 0;
    int failure = is_named ? describe(file, &entry, party) : 0;
    if (is_named && !failure)
        *vmi_entries_add(entries) = entry;
    else
        free_entry(&entry);
    return failure;
}

static void add_tree(struct entries *entries, const char *top, const char *name, int links,
                     struct party *party)
{
    FTS *tree = fts_open((char *[]){(char *) top, NULL}, links | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!tree) {
        vmi_party_report(party, RECORD_TROUBLE, "cannot read %s: %s", top, strerror(errno));
        return;
    }
    for (const FTSENT *file; vmi_party_stay_alive(party) && (file = fts_read(tree));) {
        int kind = file->fts_info, failure = 0;
        if (kind == FTS_DP ||
            strncmp(file->fts_name, OWN_FILE_PREFIX, strlen(OWN_FILE_PREFIX)) == 0)
            continue;
        if (kind == FTS_F || kind == FTS_D || kind == FTS_SL)
            failure = add_file(entries, file, top, name, party);
        else if (kind == FTS_DNR || kind == FTS_ERR || kind == FTS_NS)
            failure = file->fts_errno;
        else
            vmi_party_report(party, RECORD_NOTE, "left out %s, which leads to no file or folder",
                             file->fts_path);
        if (failure && !party->is_broken)
            vmi_party_report(party, RECORD_TROUBLE, "cannot read %s: %s", file->fts_path,
                             strerror(failure));
    }
    fts_close(tree);
}

static int compare_paths(const void *first, const void *second)
{
    return strcmp(((const struct entry *) first)->path, ((const struct entry *) second)->path);
}

/* Each path once, and a folder before what is in it. */
static void sort(struct entries *entries)
{
    if (entries->count == 0)
        return;
    qsort(entries->items, entries->count, sizeof *entries->items, compare_paths);
    size_t kept = 1;
    for (size_t i = 1; i < entries->count; i++)
        if (compare_paths(&entries->items[kept - 1], &entries->items[i]) == 0)
            free_entry(&entries->items[i]);
        else
            entries->items[kept++] = entries->items[i];
    entries->count = kept;
}

struct vmi_catalog *vmi_catalog_create(const struct vmi_words *paths)
{
    struct vmi_catalog *catalog = vmi_allocate_zeroed(1, sizeof *catalog);
    vmi_words_add_all(&catalog->paths, paths->items);
    pthread_mutex_init(&catalog->lock, NULL);
    return catalog;
}

static struct entries list_paths(const struct vmi_words *paths, bool only_outer,
                                 struct party *party)
{
    struct entries entries = {0};
    for (size_t i = 0; i < paths->count; i++) {
        char *inner = inner_path(paths->items[i]), *name = vmi_staged_name(paths->items[i]);
        if (!inner || !only_outer)
            add_tree(&entries, paths->items[i], name, FTS_PHYSICAL, party);
        free(name);
        free(inner);
    }
    sort(&entries);
    return entries;
}

struct entries vmi_catalog_list_outer(const struct vmi_catalog *catalog, struct party *party)
{
    return list_paths(&catalog->paths, true, party);
}

const struct entries *vmi_catalog_list(struct vmi_catalog *catalog, struct party *party)
{
    pthread_mutex_lock(&catalog->lock);
    if (catalog->is_listed) {
        vmi_words_add_all(&party->transfer->troubles, catalog->troubles.items);
    } else {
        catalog->entries = list_paths(&catalog->paths, false, party);
        vmi_words_add_all(&catalog->troubles, party->transfer->troubles.items);
        catalog->is_listed = true;
    }
    pthread_mutex_unlock(&catalog->lock);
    return &catalog->entries;
}

struct entries vmi_list_matches(const struct vmi_words *patterns, uint64_t age, struct party *party)
{
    struct entries entries = {0};
    uint64_t start = vmi_clock_now();
    for (size_t i = 0; i < patterns->count; i++) {
        glob_t found = {0};
        glob(patterns->items[i], 0, NULL, &found);
        /* A link would mean nothing at the other end, so what it leads to is sent. */
        for (size_t match = 0; match < found.gl_pathc; match++)
            if (vmi_path_stays_inside(found.gl_pathv[match]))
                add_tree(&entries, found.gl_pathv[match], found.gl_pathv[match], FTS_LOGICAL,
                         party);
        globfree(&found);
    }
    sort(&entries);
    for (size_t i = 0; i < entries.count; i++)
        entries.items[i].is_fresh =
            vmi_time_is_within(entries.items[i].modified, age + (vmi_clock_now() - start));
    return entries;
}
