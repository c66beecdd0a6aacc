/* Checks that a job can run on this host, and later starts its ranks. */
#include "launch/vmieyes/daemon.h"

#include "launch/digest.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* 0, or the errno that using the file as a program or as a directory would give. */
static int check_file(const char *path, bool as_directory)
{
    struct stat file;
    if (stat(path, &file) != 0 || access(path, X_OK) != 0)
        return errno;
    if (S_ISDIR(file.st_mode) == as_directory)
        return 0;
    return as_directory ? ENOTDIR : EISDIR;
}

/* Drops "." and doubled slashes, in place. Links stay, since a program may go by its name. */
static char *tidy(char *path)
{
    char *kept = path;
    for (const char *next = path; *next;) {
        if (strncmp(next, "/./", 3) == 0)
            next += 2;
        else if (strncmp(next, "//", 2) == 0)
            next++;
        else
            *kept++ = *next++;
    }
    *kept = '\0';
    return path;
}

/* Looks in the program's own search path, then PATH, then its directory. Returns 0 or an errno. */
static int find_program(const char *name, const struct vmi_program *program, const char *variable,
                        char **found)
{
    char *folders = strchr(name, '/') ? vmi_text_copy(name[0] == '/' ? "/" : ".")
                                      : vmi_text_format("%s:%s:.", program->search_path,
                                                        variable ? variable : "/usr/bin:/bin");
    int failure = ENOENT;
    char *rest = NULL;
    for (const char *folder = strtok_r(folders, ":", &rest); folder && failure;
         folder = strtok_r(NULL, ":", &rest)) {
        char *path =
            vmi_text_format("%s/%s/%s", folder[0] == '/' ? "" : program->directory, folder, name);
        int problem = check_file(path, false);
        failure = problem == ENOENT || problem == ENOTDIR ? failure : problem;
        if (problem == 0)
            *found = tidy(path);
        else
            free(path);
    }
    free(folders);
    return failure;
}

static int explain_program(const char *name, int failure, struct vmi_error *error)
{
    if (failure == ENOENT && !strchr(name, '/'))
        vmi_error_set(error, "cannot run %s: it is not in PATH or the working directory", name);
    else
        vmi_error_set(error, "cannot run %s: %s", name, strerror(failure));
    return failure == ENOENT ? VMI_EXIT_NOT_FOUND : VMI_EXIT_NOT_EXECUTABLE;
}

/* Returns 0, or the exit code for the error. */
static int prepare_program(struct job *job, uint32_t index, struct vmi_error *error)
{
    const struct vmi_program *program = &job->launch.programs[index];
    int failure = check_file(program->directory, true);
    if (failure) {
        vmi_error_set(error, "cannot enter the directory %s: %s. Choose another with -wdir",
                      program->directory, strerror(failure));
        return 1;
    }
    job->environments[index] = environment_of_program(&job->launch, program);
    const char *variable = vmi_words_get(&job->environments[index], "PATH");
    char *const *words = program->command.items, *const *debugger = job->launch.debugger.items;
    failure = find_program(words[0], program, variable, &job->paths[index]);
    if (failure)
        return explain_program(words[0], failure, error);
    if (job->launch.preload)
        environment_add_preload(&job->environments[index], links_standard_abi(job, index));
    job->executables[index] = job->paths[index];
    failure = debugger ? find_program(debugger[0], program, variable, &job->executables[index]) : 0;
    if (failure)
        return explain_program(debugger[0], failure, error);
    vmi_words_add_all(&job->commands[index], debugger);
    vmi_words_add(&job->commands[index], debugger ? job->paths[index] : words[0]);
    vmi_words_add_all(&job->commands[index], words + 1);
    return 0;
}

/* As a subjob gives it to the CRM. A program that may be run and not read has none. */
static void name_build(const struct job *job, struct vmi_error *build)
{
    struct vmi_digest digest;
    char digits[2 * VMI_DIGEST_SIZE + 1];
    if (!job->paths[0] || vmi_digest_file(AT_FDCWD, job->paths[0], NULL, NULL, &digest) != 0)
        return;
    vmi_hex(digest.bytes, sizeof digest.bytes, digits);
    vmi_error_set(build, "%s/%s", basename(job->paths[0]), digits);
}

void jobs_prepare(struct vmi_reader *message)
{
    struct job *job = job_add(vmi_read_u32(message));
    job->launch = vmi_launch_read(message);
    bool names_build = vmi_read_u8(message);
    if (message->failed)
        return;
    uint32_t count = job->launch.program_count;
    job->environments = vmi_allocate_zeroed(count, sizeof *job->environments);
    job->commands = vmi_allocate_zeroed(count, sizeof *job->commands);
    job->paths = vmi_allocate_zeroed(count, sizeof *job->paths);
    job->executables = vmi_allocate_zeroed(count, sizeof *job->executables);
    struct vmi_error error = {""};
    static bool has_server;
    /* This may change the environment, so it comes before PMIx has threads. */
    int exit_code = processors_choose(job, &error) == VMI_OK ? 0 : VMI_EXIT_USAGE;
    if (exit_code == 0) {
        has_server = has_server || server_start(job->launch.ports, &error) == VMI_OK;
        exit_code = has_server ? 0 : 1;
    }
    for (uint32_t i = 0; i < count && exit_code == 0; i++)
        if (job->launch.programs[i].count > 0)
            exit_code = prepare_program(job, i, &error);
    if (exit_code == 0)
        error.text[0] = '\0';
    if (exit_code == 0 && names_build)
        name_build(job, &error);
    struct vmi_writer answer = {0};
    vmi_write_u32(&answer, job->number);
    vmi_write_u32(&answer, (uint32_t) exit_code);
    vmi_write_text(&answer, error.text);
    vmi_channel_send_writer(host->channel, VMI_CONTROL_PREPARED, &answer);
}

static void read_ranks(struct job *job, struct vmi_reader *message)
{
    job->rank_count = vmi_read_count(message, 2 * sizeof(uint32_t));
    message->failed |= job->rank_count != job->bindings.count;
    job->ranks = vmi_allocate_zeroed(job->rank_count, sizeof *job->ranks);
    int *start_errors = mmap(NULL, (job->rank_count + 1) * sizeof(int), PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (start_errors == MAP_FAILED)
        vmi_fatal("out of memory");
    for (uint32_t i = 0; i < job->rank_count; i++) {
        struct rank *rank = &job->ranks[i];
        rank->job = job;
        rank->number = vmi_read_u32(message);
        rank->program = vmi_read_u32(message);
        rank->start_error = &start_errors[i];
        if (rank->program >= job->launch.program_count || !job->executables[rank->program])
            message->failed = true;
    }
}

void jobs_start(struct vmi_reader *message)
{
    struct job *job = job_numbered(vmi_read_u32(message));
    if (!job || job->name) {
        message->failed = true;
        return;
    }
    job->name = vmi_text_copy(vmi_read_text(message));
    struct vmi_reader encoded = vmi_read_blob(message);
    read_ranks(job, message);
    if (message->failed)
        return;
    struct vmi_error error;
    struct vmi_writer job_data = {0};
    if (trunks_prepare(job, encoded, &job_data, &error) != VMI_OK ||
        server_add_job(job, vmi_reader_of(job_data.bytes, job_data.size), &error) != VMI_OK)
        vmi_fatal("%s", error.text);
    vmi_writer_free(&job_data);
    for (uint32_t i = 0; i < job->rank_count; i++)
        rank_start(&job->ranks[i]);
}

void jobs_forget(struct vmi_reader *message)
{
    struct job *job = job_numbered(vmi_read_u32(message));
    if (!job)
        return;
    job_remove(job);
    if (job->name)
        upcalls_forget(job);
    else
        job_free(job);
}
