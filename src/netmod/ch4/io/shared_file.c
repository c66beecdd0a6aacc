/* MPI_File_open on a path that is not one file on all hosts would leave a part of the data on each.
 * The linker's --wrap puts this check between MPI_File_open and the call that opens the file.
 *
 * To read, one rank of each site compares what the path names there with what it names at rank 0.
 * The same inode and time of change are proof enough of the same bytes. Clones of one disk image
 * have those too, so to write, a rank of each host must see a change that rank 0 makes: an empty
 * file beside it or, where it may make none, a new time on the file itself. */
#include "netmod/ch4/glue.h"

#include "netmod/ch4/dynamic/guests.h"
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
    uint64_t marker;  /* 0 if it made none */
    uint64_t touched; /* then inodes, which each host may number in its own way, do not count */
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
        if (evidence->touched)
            own.inode = evidence->identity.inode;
        return memcmp(&own, &evidence->identity, sizeof own) == 0;
    }
    char *name = marker_path(path, evidence->marker);
    bool found = access(name, F_OK) == 0;
    free(name);
    return found;
}

/* A site, or a host. */
static uint32_t place_of(uint32_t rank, bool by_host)
{
    const struct vmi_roster *roster = &vmi_ch4.job->roster;
    return by_host ? roster->host_of_rank[rank] : vmi_roster_site(roster, rank);
}

/* A communicator's spread over places. Another job's processes may be anywhere. */
struct standing {
    bool spans_places, leads_place;
};

static struct standing find_standing(MPI_Comm handle, bool by_host)
{
    uint32_t own_place = place_of(vmi_ch4.job->roster.rank, by_host);
    struct standing standing = {.leads_place = true};
    MPIR_Comm *comm = NULL;
    MPIR_Comm_get_ptr(handle, comm);
    for (int rank = 0; rank < comm->local_size; rank++) {
        int job = 0;
        int job_rank = 0;
        MPIDIU_comm_rank_to_pid(comm, rank, &job_rank, &job);
        bool is_here = job == 0 && place_of((uint32_t) job_rank, by_host) == own_place;
        standing.spans_places |= !is_here;
        standing.leads_place &= !is_here || rank >= comm->rank;
    }
    return standing;
}

enum proof { BY_IDENTITY, BY_MARKER, BY_MARKER_OR_TOUCH };

static struct evidence gather_evidence(const char *path, enum proof proof)
{
    struct evidence evidence = {.identity = identify(path)};
    bool is_device = evidence.identity.inode == 0 && evidence.identity.size != 0;
    if (proof == BY_IDENTITY || is_device)
        return evidence;
    evidence.marker = make_marker(path);
    if (evidence.marker == 0 && proof == BY_MARKER_OR_TOUCH &&
        utimensat(AT_FDCWD, path, NULL, 0) == 0)
        return (struct evidence){.identity = identify(path), .touched = true};
    return evidence;
}

/* The lowest rank that finds another file than rank 0 does, or INT_MAX. */
static int find_dissenter(MPI_Comm comm, int rank, bool leads_place, const char *path,
                          enum proof proof)
{
    struct evidence evidence = rank == 0 ? gather_evidence(path, proof) : (struct evidence){0};
    PMPI_Bcast(&evidence, sizeof evidence, MPI_BYTE, 0, comm);
    int own = rank > 0 && leads_place && !agrees(path, &evidence) ? rank : INT_MAX;
    int dissenter = INT_MAX;
    PMPI_Allreduce(&own, &dissenter, 1, MPI_INT, MPI_MIN, comm);
    if (rank == 0 && evidence.marker != 0) {
        char *name = marker_path(path, evidence.marker);
        unlink(name);
        free(name);
    }
    return dissenter;
}

struct whereabouts {
    char site[256], host[256];
};

static struct whereabouts whereabouts_of(MPI_Comm comm, int rank)
{
    const struct vmi_roster *roster = &vmi_ch4.job->roster;
    struct whereabouts where = {"", ""};
    snprintf(where.site, sizeof where.site, "%s",
             roster->site_names[place_of(roster->rank, false)]);
    snprintf(where.host, sizeof where.host, "%s", roster->host_names[place_of(roster->rank, true)]);
    PMPI_Bcast(&where, sizeof where, MPI_BYTE, rank, comm);
    return where;
}

static int refuse(MPI_Comm comm, int rank, int dissenter, const char *path)
{
    const struct whereabouts first = whereabouts_of(comm, 0);
    const struct whereabouts second = whereabouts_of(comm, dissenter);
    bool at_one_site = strcmp(first.site, second.site) == 0;
    struct vmi_error error;
    vmi_error_set(&error, "%s is not the same file %s \"%s\" and \"%s\"", path,
                  at_one_site ? "on hosts" : "at sites", at_one_site ? first.host : first.site,
                  at_one_site ? second.host : second.site);
    /* Errors on files are returned by default, and many programs do not look. */
    if (rank == 0)
        vmi_log(VMI_LOG_ALWAYS,
                "MPI_File_open: %s. Use a file system that they share, or open a file for each %s.",
                error.text, at_one_site ? "host" : "site");
    return vmi_ch4_error(MPI_ERR_BAD_FILE, error.text);
}

static int check(MPI_Comm comm, const char *path, bool writes)
{
    struct standing standing = find_standing(comm, writes);
    if (!standing.spans_places)
        return MPI_SUCCESS;
    int rank = 0;
    PMPI_Comm_rank(comm, &rank);
    int dissenter = find_dissenter(comm, rank, standing.leads_place, path,
                                   writes ? BY_MARKER_OR_TOUCH : BY_IDENTITY);
    /* The file may be changing, or each site may number its inodes differently. */
    if (dissenter != INT_MAX && !writes)
        dissenter = find_dissenter(comm, rank, standing.leads_place, path, BY_MARKER);
    return dissenter == INT_MAX ? MPI_SUCCESS : refuse(comm, rank, dissenter, path);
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
    MPIR_Comm *object = NULL;
    MPIR_Comm_get_ptr(comm, object);
    vmi_ch4_guests_are_vital(object);
    *error = check(comm, path, !(mode & MPI_MODE_RDONLY));
    if (*error != MPI_SUCCESS)
        return MPI_FILE_NULL;
    return vmi_ch4_open_unchecked(users_comm, comm, path, file_system, operations, mode,
                                  displacement, element_type, file_type, info, permissions, error);
}
