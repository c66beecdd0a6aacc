/* Spawning for a process that mpirun did not start: it starts an mpirun for its children. */
#include "netmod/job/client.h"

#include "util/descriptors.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/thread.h"
#include "util/words.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t *launchers;
static size_t launcher_count;
static atomic_bool has_left_mpi;

/* An installed tree may have been moved as a whole. */
static void add_mpirun(struct vmi_words *command)
{
    Dl_info self;
    char *library = dladdr(&launchers, &self) ? realpath(self.dli_fname, NULL) : NULL;
    char *beside = vmi_text_format("%s/../bin/mpirun", library ? dirname(library) : "");
    vmi_words_add(command, library && access(beside, X_OK) == 0 ? beside : VMI_BINDIR "/mpirun");
    free(beside);
    free(library);
}

static void add_option(struct vmi_words *command, const char *name, const char *value)
{
    if (value)
        vmi_words_add_all(command, (char *[]){(char *) name, (char *) value, NULL});
}

static vmi_status add_program(struct vmi_words *command, const struct vmi_spawn_program *program,
                              struct vmi_error *error)
{
    for (char *const *word = program->arguments; word && *word; word++)
        if (strcmp(*word, ":") == 0)
            return vmi_fail(error, VMI_UNSUPPORTED,
                            "only a program that mpirun started can pass the argument \":\"");
    char *count = vmi_text_format("%u", program->count);
    add_option(command, "-np", count);
    free(count);
    add_option(command, "-wdir", program->directory ? program->directory : ".");
    add_option(command, "-host", program->hosts);
    add_option(command, "-path", program->path);
    add_option(command, "--", program->command);
    vmi_words_add_all(command, program->arguments);
    return VMI_OK;
}

static void add_close(int descriptor, void *actions)
{
    posix_spawn_file_actions_addclose(actions, descriptor);
}

/* Returns 0 or an errno. */
static int start(char *const *command, const char *parent_port, int ready, pid_t *process)
{
    struct vmi_words environment = {0};
    vmi_words_add_all(&environment, environ);
    vmi_words_set(&environment, VMI_PARENT_PORT_VARIABLE, parent_port);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ready, VMI_PARENT_DESCRIPTOR);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    vmi_descriptors_visit_from(VMI_PARENT_DESCRIPTOR + 1, add_close, &actions);
    int failure = posix_spawn(process, command[0], &actions, NULL, command, environment.items);
    posix_spawn_file_actions_destroy(&actions);
    vmi_words_free(&environment);
    return failure;
}

static void reap(pid_t process)
{
    while (waitpid(process, NULL, 0) < 0 && errno == EINTR)
        continue;
}

static bool hears_from(int descriptor)
{
    char byte = 0;
    ssize_t size = 0;
    while ((size = read(descriptor, &byte, 1)) < 0 && errno == EINTR)
        continue;
    return size == 1;
}

/* A child that fails before it has connected would leave us waiting for ever. */
static void *watch(void *descriptor)
{
    if (!hears_from((int) (intptr_t) descriptor) && !has_left_mpi)
        vmi_fatal("a job that this process spawned has failed");
    close((int) (intptr_t) descriptor);
    return NULL;
}

static void start_watching(int descriptor)
{
    pthread_t thread;
    int failure = vmi_thread_start(&thread, watch, (void *) (intptr_t) descriptor);
    if (failure)
        vmi_fatal("cannot watch the spawned job: %s", strerror(failure));
    pthread_detach(thread);
}

static vmi_status run(char *const *command, const char *parent_port, struct vmi_error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return vmi_fail(error, VMI_FAILED, "cannot make a pipe: %s", vmi_cause_of(errno).text);
    pid_t process = 0;
    int failure = start(command, parent_port, ends[1], &process);
    close(ends[1]);
    if (!hears_from(ends[0])) {
        close(ends[0]);
        if (failure)
            return vmi_fail(error, VMI_FAILED, "cannot run %s: %s", command[0], strerror(failure));
        reap(process);
        return vmi_fail(error, VMI_FAILED, "the children ended without calling MPI_Init");
    }
    start_watching(ends[0]);
    launchers = vmi_reallocate(launchers, launcher_count + 1, sizeof *launchers);
    launchers[launcher_count++] = process;
    return VMI_OK;
}

vmi_status vmi_own_mpirun_spawn(const struct vmi_spawn_program *programs, size_t count,
                                const char *parent_port, struct vmi_error *error)
{
    struct vmi_words command = {0};
    add_mpirun(&command);
    add_option(&command, "-bind-to", "none");
    vmi_status status = VMI_OK;
    for (size_t i = 0; i < count && status == VMI_OK; i++) {
        if (i > 0)
            vmi_words_add(&command, ":");
        status = add_program(&command, &programs[i], error);
    }
    if (status == VMI_OK)
        status = run(command.items, parent_port, error);
    vmi_words_free(&command);
    return status;
}

static void reap_all(void)
{
    while (launcher_count > 0)
        reap(launchers[--launcher_count]);
}

void vmi_own_mpiruns_await_at_exit(void)
{
    has_left_mpi = true;
    if (launcher_count > 0)
        atexit(reap_all);
}
