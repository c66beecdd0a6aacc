/* To read, a rank of each host compares what the path names there with what it names at rank 0.
 * The same inode and time of change are proof enough of the same bytes. Clones of one disk image
 * have those too, so to write, it must see a change that rank 0 makes: an empty file beside it or,
 * where it may make none, a new time on the file itself. */
#include "netmod/ch4/io/shared_file.h"

#include "util/clock.h"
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

/* The lowest ranks of a communicator on this host and at this site. Another job's processes may be
 * anywhere. */
struct standing {
    bool spans_hosts;
    int host_leader, site_leader;
};

static struct standing find_standing(MPI_Comm handle)
{
    struct standing standing = {0};
    MPIR_Comm *comm = NULL;
    MPIR_Comm_get_ptr(handle, comm);
    for (int rank = comm->local_size - 1; rank >= 0; rank--) {
        int job = 0;
        int job_rank = 0;
        MPIDIU_comm_rank_to_pid(comm, rank, &job_rank, &job);
        enum vmi_link_class distance =
            job == 0 ? vmi_roster_link_class(&vmi_ch4.job->roster, (uint32_t) job_rank)
                     : VMI_LINK_WAN;
        standing.spans_hosts |= distance != VMI_LINK_HOST;
        if (distance == VMI_LINK_HOST)
            standing.host_leader = rank;
        if (distance != VMI_LINK_WAN)
            standing.site_leader = rank;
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

/* Collective. Clears *doubts if this rank finds rank 0's file. True if any rank still has them. */
static bool put_to_proof(MPI_Comm comm, int rank, const char *path, enum proof proof, bool *doubts)
{
    struct evidence evidence = rank == 0 ? gather_evidence(path, proof) : (struct evidence){0};
    PMPI_Bcast(&evidence, sizeof evidence, MPI_BYTE, 0, comm);
    *doubts = *doubts && !agrees(path, &evidence);
    bool any_doubts = false;
    PMPI_Allreduce(doubts, &any_doubts, 1, MPI_C_BOOL, MPI_LOR, comm);
    if (rank == 0 && evidence.marker != 0) {
        char *name = marker_path(path, evidence.marker);
        unlink(name);
        free(name);
    }
    return any_doubts;
}

struct vmi_file_reach vmi_file_find_reach(MPI_Comm comm, const char *path, bool writes)
{
    const struct standing standing = find_standing(comm);
    int rank = 0;
    int size = 0;
    PMPI_Comm_rank(comm, &rank);
    PMPI_Comm_size(comm, &size);
    struct vmi_file_reach reach = {.is_direct = true,
                                   .leads_host = rank == standing.host_leader,
                                   .site = standing.site_leader};
    bool doubts = rank > 0 && reach.leads_host;
    reach.any_forwards =
        standing.spans_hosts &&
        put_to_proof(comm, rank, path, writes ? BY_MARKER_OR_TOUCH : BY_IDENTITY, &doubts);
    /* The file may be changing, or each host may number its inodes differently. */
    if (reach.any_forwards && !writes)
        reach.any_forwards = put_to_proof(comm, rank, path, BY_MARKER, &doubts);
    if (reach.any_forwards) {
        bool *all_doubts = vmi_allocate_zeroed((size_t) size, sizeof doubts);
        PMPI_Allgather(&doubts, 1, MPI_C_BOOL, all_doubts, 1, MPI_C_BOOL, comm);
        reach.is_direct = !all_doubts[standing.host_leader];
        free(all_doubts);
    }
    return reach;
}
