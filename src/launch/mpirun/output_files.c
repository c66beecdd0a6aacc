/* The files to which ranks' output goes. Ranks whose patterns give the same name share a file, in
 * which their lines never mix. A file is open only while some rank may write to it. */
#include "launch/mpirun/launcher.h"

#include "launch/folders.h"
#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct output_file {
    char *path;
    int descriptor;
    uint32_t writers;
    bool was_opened, has_failed;
    struct vmi_lines lines;
    struct vmi_writer fresh; /* emitted, and not yet written */
};

static void *files_by_path;

static int compare_paths(const void *left, const void *right)
{
    return strcmp(((const struct output_file *) left)->path,
                  ((const struct output_file *) right)->path);
}

static void emit(void *context, const void *bytes, size_t size)
{
    vmi_write_raw(&((struct output_file *) context)->fresh, bytes, size);
}

/* Takes over the path. */
static struct output_file *file_at(char *path)
{
    struct output_file *file = vmi_duplicate(&(struct output_file){.path = path}, sizeof *file);
    vmi_lines_init(&file->lines, emit, file);
    struct output_file **found = tsearch(file, &files_by_path, compare_paths);
    if (!found)
        vmi_fatal("out of memory");
    if (*found != file) {
        free(path);
        free(file);
    }
    return *found;
}

/* What goes wrong here shows when the file is opened. */
static void make_folders(const char *path)
{
    char *folder = vmi_text_format("%.*s", (int) (basename(path) - path), path);
    vmi_folder_make(folder);
    free(folder);
}

/* Which of our standard descriptors leads to this file, as /dev/stdout does; or -1. */
static int own_descriptor_of(const struct stat *file)
{
    struct stat own;
    for (int descriptor = STDOUT_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fstat(descriptor, &own) == 0 && own.st_dev == file->st_dev &&
            own.st_ino == file->st_ino)
            return descriptor;
    return -1;
}

/* It appends, because the sites of a grid job may share the file. A pipe is refused, since its
 * reader could hold up the loop. */
static vmi_status open_file(struct output_file *file, struct vmi_error *error)
{
    make_folders(file->path);
    struct stat status;
    bool exists = stat(file->path, &status) == 0;
    if (exists && S_ISFIFO(status.st_mode))
        return vmi_fail(error, VMI_FAILED, "cannot send output to %s, which is a pipe", file->path);
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY;
    int own = exists ? own_descriptor_of(&status) : -1;
    file->descriptor = own >= 0 ? fcntl(own, F_DUPFD_CLOEXEC, 0)
                                : open(file->path, flags | (file->was_opened ? 0 : O_TRUNC), 0666);
    if (file->descriptor < 0)
        return vmi_fail(error, VMI_FAILED, "cannot write %s: %s", file->path,
                        vmi_cause_of(errno).text);
    file->was_opened = true;
    return VMI_OK;
}

static enum vmi_stream destination_of(enum vmi_stream stream)
{
    return launcher->arguments.output.merges ? VMI_STDOUT : stream;
}

void output_files_empty_shared(const struct job *job)
{
    for (uint32_t stream = 0; stream < VMI_STREAMS; stream++) {
        const char *pattern = launcher->arguments.output.files[destination_of(stream)];
        for (uint32_t i = 0; pattern && !vmi_pattern_names_rank(pattern) && i < job->rank_count;
             i++) {
            const struct vmi_pattern_facts facts = rank_facts(&job->ranks[i]);
            struct output_file *file = file_at(vmi_pattern_expand(pattern, &facts));
            /* A failure comes again, and is reported, when the job starts. */
            if (!file->was_opened && open_file(file, NULL) == VMI_OK)
                close(file->descriptor);
        }
    }
}

vmi_status output_files_open(struct job *job, struct vmi_error *error)
{
    for (struct rank *rank = job->ranks; rank < job->ranks + job->rank_count; rank++)
        for (uint32_t stream = 0; stream < VMI_STREAMS; stream++) {
            const char *pattern = launcher->arguments.output.files[destination_of(stream)];
            if (!pattern)
                continue;
            const struct vmi_pattern_facts facts = rank_facts(rank);
            struct output_file *file = file_at(vmi_pattern_expand(pattern, &facts));
            if (file->writers == 0 && open_file(file, error) != VMI_OK)
                return VMI_FAILED;
            file->writers++;
            rank->files[stream].file = file;
            label_lines(rank, stream, &rank->files[stream].source);
        }
    return VMI_OK;
}

static void note_failure(struct output_file *file, int failure)
{
    if (!failure || file->has_failed)
        return;
    file->has_failed = true;
    say("cannot write %s, so some output is lost: %s", file->path, strerror(failure));
    outcome_set(1, NULL);
}

static void write_to_file(struct rank *rank, enum vmi_stream stream, const void *bytes, size_t size)
{
    struct output_file *file = rank->files[stream].file;
    struct vmi_line_source *source = &rank->files[stream].source;
    if (!file || source->ended)
        return;
    if (size > 0)
        vmi_lines_feed(&file->lines, source, bytes, size);
    else
        vmi_lines_end(&file->lines, source);
    if (!file->has_failed)
        note_failure(file, write_all(file->descriptor, file->fresh.bytes, file->fresh.size));
    vmi_writer_free(&file->fresh);
    if (size == 0 && --file->writers == 0 && close(file->descriptor) != 0)
        note_failure(file, errno);
}

void output_deliver(struct rank *rank, enum vmi_stream stream, const void *bytes, size_t size)
{
    write_to_file(rank, stream, bytes, size);
    if (size == 0)
        output_end(stream, &rank->outputs[stream]);
    else if (!rank->files[stream].file || launcher->arguments.output.copies[destination_of(stream)])
        output_write(stream, &rank->outputs[stream], bytes, size);
}

bool output_files_finish(struct job *job)
{
    bool is_done = true;
    for (struct rank *rank = job->ranks; rank < job->ranks + job->rank_count; rank++)
        for (uint32_t stream = 0; stream < VMI_STREAMS; stream++) {
            const struct output_file *file = rank->files[stream].file;
            write_to_file(rank, stream, "", 0);
            is_done &= !file || vmi_lines_are_done_with(&file->lines, &rank->files[stream].source);
        }
    return is_done;
}
