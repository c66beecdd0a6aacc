/* A rank's environment: this host's, then mpirun's, then the user's settings, then our own. */
#include "launch/vmieyes/daemon.h"

#include "util/memory.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* These describe mpirun's host or login, and would mislead a rank elsewhere. */
static const char *const host_specific[] = {
    "HOST=*", "HOSTNAME=*",        "DISPLAY=*",     "XAUTHORITY=*", "KRB5CCNAME=*", "SSH_*",
    "DBUS_*", "XDG_RUNTIME_DIR=*", "XDG_SESSION_*", "SLURMD_*",     "USER=*",       "LOGNAME=*",
};

/* Where a batch system has set these for this host, its values stand. */
static const char *const set_by_batch_system[] = {"SLURM_*", "*_VISIBLE_DEVICES=*",
                                                  "GPU_DEVICE_ORDINAL=*"};

/* From a launcher that started mpirun itself. */
static const char *const of_other_launchers[] = {"PMI_*", "PMIX_SERVER_*", "PMIX_DSTORE_*"};

/* What a rank on mpirun's host has when nothing is passed on, as one elsewhere has from its login.
 */
static const char *const of_a_login[] = {"HOME=*", "PATH=*", "USER=*", "LOGNAME=*", "SHELL=*"};

#define MATCHES(assignment, patterns) matches(assignment, patterns, VMI_COUNT_OF(patterns))

static bool matches(const char *assignment, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], assignment, 0) == 0)
            return true;
    return false;
}

static void put_all(struct vmi_words *environment, const struct vmi_words *assignments)
{
    for (size_t i = 0; i < assignments->count; i++)
        vmi_words_put(environment, assignments->items[i]);
}

static bool is_listed(const struct vmi_words *names, const char *assignment)
{
    size_t length = strcspn(assignment, "=");
    for (size_t i = 0; i < names->count; i++)
        if (strncmp(names->items[i], assignment, length) == 0 && names->items[i][length] == '\0')
            return true;
    return false;
}

static const struct vmi_inheritance *inheritance_of(const struct vmi_launch *launch,
                                                    const struct vmi_program *program)
{
    return program->inheritance.kind == VMI_INHERIT_AS_JOB ? &launch->inheritance
                                                           : &program->inheritance;
}

/* srun gives this daemon all of mpirun's variables, which must not pass for those of a login. */
static bool came_from_mpirun(const struct vmi_launch *launch, const char *assignment)
{
    for (size_t i = 0; !MATCHES(assignment, of_a_login) && i < launch->environment.count; i++)
        if (strcmp(launch->environment.items[i], assignment) == 0)
            return true;
    return false;
}

static bool is_passed_on(const struct vmi_launch *launch, const struct vmi_program *program,
                         const char *assignment)
{
    const struct vmi_inheritance *inheritance = inheritance_of(launch, program);
    if (MATCHES(assignment, of_other_launchers))
        return false;
    if (inheritance->kind != VMI_INHERIT_LISTED)
        return !(launch->remote && MATCHES(assignment, host_specific));
    /* Tunables travel as variables, and all ranks must agree on them. */
    return is_listed(&inheritance->names, assignment) ||
           strncmp(assignment, "VMI_", strlen("VMI_")) == 0 ||
           (!launch->remote && MATCHES(assignment, of_a_login));
}

static void carry_over(struct vmi_words *environment, const struct vmi_launch *launch,
                       const struct vmi_program *program)
{
    bool withholds = inheritance_of(launch, program)->kind == VMI_INHERIT_LISTED;
    /* A tunable from this host's login scripts would set its ranks apart from the others. */
    for (size_t i = 0; launch->remote && i < host->environment.count; i++)
        if (strncmp(host->environment.items[i], "VMI_", strlen("VMI_")) != 0 &&
            !(withholds && came_from_mpirun(launch, host->environment.items[i])))
            vmi_words_add(environment, host->environment.items[i]);
    for (size_t i = 0; i < launch->environment.count; i++)
        if (is_passed_on(launch, program, launch->environment.items[i]))
            vmi_words_put(environment, launch->environment.items[i]);
    for (size_t i = 0; launch->remote && i < host->environment.count; i++)
        if (MATCHES(host->environment.items[i], set_by_batch_system))
            vmi_words_put(environment, host->environment.items[i]);
}

const char *library_folder(void)
{
    static const char *folder;
    if (folder)
        return folder;
    /* An installed tree may have been moved as a whole. */
    char *beside = vmi_text_format("%s/../lib", vmi_process_folder());
    char *library = vmi_text_format("%s/libmpi.so.12", beside);
    if (strcmp(vmi_process_folder(), VMI_BINDIR) != 0 && access(library, F_OK) == 0)
        folder = realpath(beside, NULL);
    free(library);
    free(beside);
    if (!folder)
        folder = VMI_LIBDIR;
    return folder;
}

/* To LD_PRELOAD, a space ends a path, so such a folder goes by a descriptor of ours. */
static const char *folder_to_preload_from(void)
{
    static const char *folder;
    if (!folder && strchr(library_folder(), ' '))
        folder = vmi_text_format("/proc/%d/fd/%d", (int) getpid(),
                                 open(library_folder(), O_PATH | O_CLOEXEC));
    return folder ? folder : library_folder();
}

static void prepend(struct vmi_words *environment, const char *name, const char *item)
{
    const char *rest = vmi_words_get(environment, name);
    char *list = rest && *rest ? vmi_text_format("%s:%s", item, rest) : vmi_text_copy(item);
    vmi_words_set(environment, name, list);
    free(list);
}

struct vmi_words environment_of_user(const struct vmi_launch *launch,
                                     const struct vmi_program *program)
{
    struct vmi_words environment = {0};
    carry_over(&environment, launch, program);
    vmi_words_set(&environment, "PWD", program->directory);
    put_all(&environment, &launch->settings);
    put_all(&environment, &program->settings);
    return environment;
}

struct vmi_words environment_of_program(const struct vmi_launch *launch,
                                        const struct vmi_program *program)
{
    struct vmi_words environment = environment_of_user(launch, program);
    prepend(&environment, "LD_LIBRARY_PATH", library_folder());
    return environment;
}

void environment_add_preload(struct vmi_words *environment, bool has_standard_abi)
{
    /* Another release's C++ and Fortran libraries would need that release's internals. */
    static const char *const preloaded[] = {"vmi-mvapich-libmpicxx.so", "vmi-mvapich-libmpifort.so",
                                            "vmi-mvapich-libmpi.so",    "libmpicxx.so.12",
                                            "libmpifort.so.12",         "libmpi.so.12"};
    /* The two ABIs give their functions the same names, so only one of them can be preloaded. */
    for (size_t i = 0; i < (has_standard_abi ? 1 : VMI_COUNT_OF(preloaded)); i++) {
        char *library = vmi_text_format("%s/%s", folder_to_preload_from(),
                                        has_standard_abi ? "libmpi_abi.so.1" : preloaded[i]);
        prepend(environment, "LD_PRELOAD", library);
        free(library);
    }
}

static void set_number(struct vmi_words *environment, const char *name, uint32_t number)
{
    char text[16];
    snprintf(text, sizeof text, "%" PRIu32, number);
    vmi_words_set(environment, name, text);
}

void environment_add_rank(struct vmi_words *environment, const struct rank *rank)
{
    /* The names that scripts written for MPICH's launcher expect. */
    set_number(environment, "PMI_RANK", rank->number);
    set_number(environment, "PMI_SIZE", rank->job->size);
    set_number(environment, "MPI_LOCALRANKID", (uint32_t) (rank - rank->job->ranks));
    set_number(environment, "MPI_LOCALNRANKS", rank->job->rank_count);
    /* For other_mpi.c. Newer MPICHs have to be told which of two interfaces to use. */
    set_number(environment, "PMI_FD", (uint32_t) other_mpi_descriptor());
    set_number(environment, "MPIR_CVAR_PMI_VERSION", 1);
}
