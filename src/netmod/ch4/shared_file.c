/* MPI_File_open on a path that is not one file at all sites would leave a part of the data at each.
 * The linker's --wrap puts this check between MPI_File_open and the call that opens the file.
 *
 * One rank of each site compares what the path names there with what it names at rank 0. To read,
 * the same inode and time of change are proof enough. Clones of one disk image have those too, so
 * to write, rank 0 makes an empty file beside it, which the others must find. */
#include "netmod/ch4/glue.h"

#include "util/clock.h"
#include "util/log.h"
#include "util/memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SYMBOLIC_LINK_LIMIT = 40 };

/* All zeros if there is no such file. */
struct identity {
    uint64_t inode, size, seconds, nanoseconds;
};

/* What rank 0 finds. */
struct evidence {
    struct identity identity;
    uint64_t marker; /* 0 if it made none */
};

/* Opening, unlike stat, makes NFS ask its server. */
static struct identity identify(const char *path)
{
    struct stat about;
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool found = (descriptor >= 0 ? fstat(descriptor, &about) : stat(path, &about)) == 0;
    if (descriptor >= 0)
        close(descriptor);
    if (!found)
        return (struct identity){0};
    /* Such as /dev/null, which is as good at one site as at another. */
    if (S_ISCHR(about.st_mode))
        return (struct identity){.size = about.st_rdev};
    return (struct identity){about.st_ino, (uint64_t) about.st_size,
                             (uint64_t) about.st_ctim.tv_sec, (uint64_t) about.st_ctim.tv_nsec};
}

static int directory_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int) (slash - path) + 1 : 0;
}

/* Unlike realpath, this follows a link to a file that is still to be made. */
static char *follow_links(const char *path)
{
    char *name = vmi_text_copy(path);
    char target[PATH_MAX];
    for (int step = 0; step < SYMBOLIC_LINK_LIMIT; step++) {
        ssize_t length = readlink(name, target, sizeof target);
        if (length <= 0)
            break;
        char *next = vmi_text_format("%.*s%.*s", target[0] == '/' ? 0 : directory_length(name),
                                     name, (int) length, target);
        free(name);
        name = next;
    }
    return name;
}

/* It depends on the file's name, so finding it proves both the directory and the name. */
static char *marker_path(const char *path, uint64_t marker)
{
    char *name = follow_links(path);
    int length = directory_length(name);
    for (const char *letter = name + length; *letter; letter++)
        marker = marker * 131 + (unsigned char) *letter;
    char *result = vmi_text_format("%.*s.vmi-%016" PRIx64, length, name, marker);
    free(name);
    return result;
}

static uint64_t make_marker(const char *path)
{
    uint64_t marker = 0;
    if (getentropy(&marker, sizeof marker) != 0)
        marker = vmi_clock_now();
    marker |= 1;
    char *name = marker_path(path, marker);
    int descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
    free(name);
    if (descriptor < 0)
        return 0;
    close(descriptor);
    return marker;
}

static bool agrees(const char *path, const struct evidence *evidence)
{
    if (evidence->marker == 0) {
        struct identity own = identify(path);
        return memcmp(&own, &evidence->identity, sizeof own) == 0;
    }
    char *name = marker_path(path, evidence->marker);
    bool found = access(name, F_OK) == 0;
    free(name);
    return found;
}

/* A communicator's place in the grid. Another job's processes may be anywhere. */
struct standing {
    bool spans_sites, leads_site;
};

static struct standing find_standing(MPI_Comm handle)
{
    const struct vmi_roster *roster = &vmi_ch4.job->roster;
    uint32_t own_site = vmi_roster_site(roster, roster->rank);
    struct standing standing = {.leads_site = true};
    MPIR_Comm *comm = NULL;
    MPIR_Comm_get_ptr(handle, comm);
    for (int rank = 0; rank < comm->local_size; rank++) {
        int job = 0;
        int job_rank = 0;
        MPIDIU_comm_rank_to_pid(comm, rank, &job_rank, &job);
        bool is_here = job == 0 && vmi_roster_site(roster, (uint32_t) job_rank) == own_site;
        standing.spans_sites |= !is_here;
        standing.leads_site &= !is_here || rank >= comm->rank;
    }
    return standing;
}

/* The lowest rank that finds another file than rank 0 does, or INT_MAX. */
static int find_dissenter(MPI_Comm comm, int rank, bool leads_site, const char *path, bool mark)
{
    struct evidence evidence = {0};
    if (rank == 0) {
        evidence.identity = identify(path);
        bool is_device = evidence.identity.inode == 0 && evidence.identity.size != 0;
        evidence.marker = mark && !is_device ? make_marker(path) : 0;
    }
    PMPI_Bcast(&evidence, sizeof evidence, MPI_BYTE, 0, comm);
    int own = rank > 0 && leads_site && !agrees(path, &evidence) ? rank : INT_MAX;
    int dissenter = INT_MAX;
    PMPI_Allreduce(&own, &dissenter, 1, MPI_INT, MPI_MIN, comm);
    if (rank == 0 && evidence.marker != 0) {
        char *name = marker_path(path, evidence.marker);
        unlink(name);
        free(name);
    }
    return dissenter;
}

struct site_name {
    char text[256];
};

static struct site_name site_name_of(MPI_Comm comm, int rank)
{
    const struct vmi_roster *roster = &vmi_ch4.job->roster;
    struct site_name name = {""};
    snprintf(name.text, sizeof name.text, "%s",
             roster->site_names[vmi_roster_site(roster, roster->rank)]);
    PMPI_Bcast(name.text, sizeof name.text, MPI_CHAR, rank, comm);
    return name;
}

static int check(MPI_Comm comm, const char *path, bool writes)
{
    struct standing standing = find_standing(comm);
    if (!standing.spans_sites)
        return MPI_SUCCESS;
    int rank = 0;
    PMPI_Comm_rank(comm, &rank);
    int dissenter = find_dissenter(comm, rank, standing.leads_site, path, writes);
    /* The file may be changing, or each site may number its inodes differently. */
    if (dissenter != INT_MAX && !writes)
        dissenter = find_dissenter(comm, rank, standing.leads_site, path, true);
    if (dissenter == INT_MAX)
        return MPI_SUCCESS;
    struct site_name first = site_name_of(comm, 0);
    struct site_name second = site_name_of(comm, dissenter);
    struct vmi_error error;
    vmi_error_set(&error, "%s is not the same file at sites \"%s\" and \"%s\"", path, first.text,
                  second.text);
    /* Errors on files are returned by default, and many programs do not look. */
    if (rank == 0)
        vmi_log(VMI_LOG_ALWAYS,
                "MPI_File_open: %s. Use a file system that they share, or open a file for each "
                "site.",
                error.text);
    return vmi_ch4_error(MPI_ERR_BAD_FILE, error.text);
}

typedef MPI_File romio_open(MPI_Comm users_comm, MPI_Comm comm, const char *path, int file_system,
                            void *operations, int mode, MPI_Offset displacement,
                            MPI_Datatype element_type, MPI_Datatype file_type, MPI_Info info,
                            int permissions, int *error);
romio_open vmi_ch4_open_unchecked __asm__("__real_ADIO_Open");
romio_open vmi_ch4_open_checked __asm__("__wrap_ADIO_Open");

__attribute__((used)) MPI_File
vmi_ch4_open_checked(MPI_Comm users_comm, MPI_Comm comm, const char *path, int file_system,
                     void *operations, int mode, MPI_Offset displacement, MPI_Datatype element_type,
                     MPI_Datatype file_type, MPI_Info info, int permissions, int *error)
{
    *error = check(comm, path, !(mode & MPI_MODE_RDONLY));
    if (*error != MPI_SUCCESS)
        return MPI_FILE_NULL;
    return vmi_ch4_open_unchecked(users_comm, comm, path, file_system, operations, mode,
                                  displacement, element_type, file_type, info, permissions, error);
}
