/* Explains the failure of a rank that needs a symbol which our libraries lack.
 *
 * The loader's complaint has one form, whether it is about the program or about a module that an
 * interpreter loads: "FILE: undefined symbol: NAME". We watch for it on standard error. */
#include "launch/vmieyes/daemon.h"

#include "util/memory.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define COMPLAINT ": undefined symbol: "

enum { LDD_SECONDS = 3, LINE_SIZE = 4096, VERSION_SIZE = 32 };

struct missing_symbol {
    char name[LINE_SIZE], file[LINE_SIZE];
};

static bool belongs_to_mpi(const char *symbol)
{
    static const char *const patterns[] = {"mpi_*",          "mpi[xri]_*", "[pq]mpi_*",
                                           "[pq]mpi[xr]*_*", "__mpi_*",    "_Z*N3MPI[0-9]*",
                                           "_ZNK3MPI[0-9]*"};
    for (size_t i = 0; i < VMI_COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], symbol, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

void missing_symbol_watch(struct rank *rank, const char *bytes, size_t size)
{
    const char *complaint = memmem(bytes, size, COMPLAINT, strlen(COMPLAINT));
    if (!complaint || rank->missing)
        return;
    const char *name = complaint + strlen(COMPLAINT), *end = name, *file = complaint;
    while (end < bytes + size && (isalnum((unsigned char) *end) || *end == '_'))
        end++;
    /* What comes before the file's name ends in ": ". */
    while (file > bytes && file[-1] != '\n' && !(file[-1] == ':' && file[0] == ' '))
        file--;
    file += *file == ' ';
    struct missing_symbol missing;
    snprintf(missing.name, sizeof missing.name, "%.*s", (int) (end - name), name);
    snprintf(missing.file, sizeof missing.file, "%.*s", (int) (complaint - file), file);
    if (belongs_to_mpi(missing.name))
        rank->missing = vmi_duplicate(&missing, sizeof missing);
}

/* Returns the process, whose output is left in *listing, or -1. */
static pid_t start_ldd(const struct job *job, uint32_t index, char *file, FILE **listing)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    const struct vmi_program *program = &job->launch.programs[index];
    struct vmi_words environment = environment_of_user(&job->launch, program);
    pid_t process = vmi_process_fork(SIGKILL);
    if (process == 0) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        alarm(LDD_SECONDS);
        if (chdir(program->directory) == 0)
            execvpe("ldd", (char *[]){"ldd", "--", file, NULL}, environment.items);
        _exit(VMI_EXIT_NOT_FOUND);
    }
    vmi_words_free(&environment);
    close(ends[1]);
    *listing = process > 0 ? fdopen(ends[0], "r") : NULL;
    if (!*listing)
        close(ends[0]);
    return *listing ? process : -1;
}

bool links_standard_abi(const struct job *job, uint32_t program)
{
    FILE *listing = NULL;
    pid_t process = start_ldd(job, program, job->paths[program], &listing);
    if (process <= 0)
        return false;
    bool found = false;
    for (char line[LINE_SIZE]; fgets(line, sizeof line, listing);)
        found |= strstr(line, "\tlibmpi_abi.so.1 ") == line;
    fclose(listing);
    waitpid(process, NULL, 0);
    return found;
}

/* From the header that was installed with the library. */
static bool read_version(const char *library, char version[static VERSION_SIZE])
{
    char *copy = vmi_text_copy(library);
    char *path = vmi_text_format("%s/../include/mpi.h", dirname(copy));
    FILE *header = fopen(path, "re");
    free(path);
    free(copy);
    if (!header)
        return false;
    bool found = false;
    for (char line[LINE_SIZE]; !found && fgets(line, sizeof line, header);)
        found = sscanf(line, "#define MPICH_VERSION \"%31[^\"]\"", version) == 1;
    fclose(header);
    return found;
}

/* From a line of ldd's; NULL unless it is about an MPI library. */
static char *describe_library(const char *line)
{
    char name[64], path[LINE_SIZE], version[VERSION_SIZE];
    if (sscanf(line, " %63s => %4095[^\n]", name, path) != 2 ||
        (fnmatch("libmpi.so*", name, 0) != 0 && fnmatch("libmpich.so*", name, 0) != 0))
        return NULL;
    const char *maker = strcmp(name, "libmpi.so.0") == 0 ? "MVAPICH" : "MPICH";
    char *address = strrchr(path, '(');
    if (!address || address == path)
        return vmi_text_format("a release of %s whose %s is not on this host", maker, name);
    address[-1] = '\0';
    char *real = realpath(path, NULL);
    const char *library = real ? real : path;
    char *text = read_version(library, version)
                     ? vmi_text_format("%s %s (%s)", maker, version, library)
                     : vmi_text_format("the MPI in %s", library);
    free(real);
    return text;
}

/* The MPI that the file would have loaded without mpirun. */
static char *find_own_mpi(const struct rank *rank, char *file)
{
    FILE *listing = NULL;
    char *found = NULL, line[LINE_SIZE];
    pid_t process = start_ldd(rank->job, rank->program, file, &listing);
    if (process > 0) {
        while (!found && fgets(line, sizeof line, listing))
            found = describe_library(line);
        fclose(listing);
        waitpid(process, NULL, 0);
    }
    return found ? found : vmi_text_copy("another MPI");
}

void missing_symbol_report(const struct rank *rank, int exit_code)
{
    /* The first report ends the job. */
    static bool has_reported;
    if (!rank->missing || has_reported)
        return;
    has_reported = true;
    /* The loader calls a program what its command did, which may not be a path. */
    char *file = rank->missing->file;
    if (strcmp(file, rank->job->commands[rank->program].items[0]) == 0)
        file = rank->job->paths[rank->program];
    char *own_mpi = find_own_mpi(rank, file);
    rank_fault(rank, exit_code,
               "needs the symbol %s, which MPICH-VMI lacks.\n"
               "        %s was built for %s.\n"
               "        Build it again with MPICH-VMI's compiler wrappers.",
               rank->missing->name, file, own_mpi);
    free(own_mpi);
}
