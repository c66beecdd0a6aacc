/* Catches a program that has loaded another MPI, which would run as many jobs of one rank.
 *
 * MPICH and its kin greet their launcher on PMI_FD in MPI_Init and wait for the answer. Our library
 * never does. So this works however the other library was loaded, and costs nothing otherwise. */
#include "launch/vmieyes/daemon.h"

#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* The path of an MPI library that the process has mapped, or NULL. */
static char *find_other_library(pid_t process)
{
    char name[64];
    snprintf(name, sizeof name, "/proc/%d/maps", (int) process);
    FILE *maps = fopen(name, "re");
    if (!maps)
        return NULL;
    char *line = NULL, *found = NULL;
    size_t capacity = 0;
    while (!found && getline(&line, &capacity, maps) > 0) {
        line[strcspn(line, "\n")] = '\0';
        const char *path = strchr(line, '/');
        if (path && fnmatch("*/libmpi?(ch|_abi).so*", path, FNM_EXTMATCH) == 0)
            found = vmi_text_copy(path);
    }
    free(line);
    fclose(maps);
    return found;
}

static void report(const struct rank *rank, const char *library)
{
    if (library && (strstr(library, ".so.12") || strstr(library, "/libmpi.so.0") ||
                    strstr(library, "/libmpi_abi.so.1")))
        rank_fault(rank, 1,
                   "loaded another MPI, %s, on which each rank would run alone.\n"
                   "        Add -preload to mpirun's options, to put MPICH-VMI ahead of it.",
                   library);
    else
        rank_fault(rank, 1,
                   "uses another MPI (%s), which MPICH-VMI cannot stand in for.\n"
                   "        Build the program again with MPICH-VMI's mpicc.",
                   library ? library : "linked into the program");
}

/* A rank may be a script, whose process group holds the real program. */
static char *find_other_library_in_group(pid_t group)
{
    glob_t processes;
    if (glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &processes) != 0)
        return NULL;
    char *library = NULL;
    for (size_t i = 0; i < processes.gl_pathc && !library; i++) {
        pid_t process = (pid_t) strtol(processes.gl_pathv[i] + strlen("/proc/"), NULL, 10);
        if (getpgid(process) == group)
            library = find_other_library(process);
    }
    globfree(&processes);
    return library;
}

void other_mpi_check(const struct rank *rank)
{
    char *library = rank->process ? find_other_library_in_group(rank->process) : NULL;
    if (library)
        report(rank, library);
    free(library);
}

static void on_greeting(int descriptor, VMI_UNUSED short events, VMI_UNUSED void *context)
{
    char greeting[256];
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(struct ucred))];
    } control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){greeting, sizeof greeting},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    if (recvmsg(descriptor, &message, MSG_DONTWAIT) <= 0 ||
        control.header.cmsg_type != SCM_CREDENTIALS)
        return;
    struct ucred sender;
    memcpy(&sender, CMSG_DATA(&control.header), sizeof sender);
    pid_t group = getpgid(sender.pid);
    const struct rank *rank = group > 0 ? rank_of_process(group) : NULL;
    char *library = find_other_library(sender.pid);
    /* The greeter has left its rank's process group; any rank will do to end the job. */
    for (const struct job *job = newest_job(); job && !rank; job = job->next)
        rank = job->ranks;
    if (rank)
        report(rank, library);
    free(library);
}

int other_mpi_descriptor(void)
{
    static int ends[2] = {-1, -1};
    if (ends[0] >= 0)
        return ends[1];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 ||
        setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) != 0)
        vmi_fatal("cannot make a socket: %s", vmi_cause_of(errno).text);
    vmi_on_readable(host->base, ends[0], on_greeting, NULL);
    return ends[1];
}
