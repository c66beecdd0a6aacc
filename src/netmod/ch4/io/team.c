#include "netmod/ch4/io/team.h"

#include "util/memory.h"

/* A file system or a link takes blocks of this size well enough from each rank. */
#define LARGE_BLOCK (64 * VMI_KIB)
/* A gathered read waits a round trip for each round, so it must want this share of the bytes. */
enum { SPARSEST_READ = 16 };

enum { WANTS_TO_GATHER = 1, CANNOT_GATHER = 2 };

struct intention {
    uint64_t flags, size;
    struct vmi_piece span;
};

struct vmi_file_team *vmi_file_team_create(ADIO_File romio, MPI_Comm comm, bool leads_host)
{
    struct vmi_file_team *team = vmi_allocate_zeroed(1, sizeof *team);
    team->comm = comm;
    PMPI_Comm_size(team->comm, &team->size);
    bool *leads = vmi_allocate_zeroed((size_t) team->size, sizeof *leads);
    PMPI_Allgather(&leads_host, 1, MPI_C_BOOL, leads, 1, MPI_C_BOOL, team->comm);
    int most = VMI_MIN(romio->hints->cb_nodes, VMI_FILE_MOST_GATHERERS);
    int own_rank = 0;
    PMPI_Comm_rank(team->comm, &own_rank);
    for (int rank = 0; rank < team->size && team->gatherer_count < most; rank++)
        if (leads[rank]) {
            team->gatherers[team->gatherer_count++] = rank;
            team->is_gatherer |= rank == own_rank;
        }
    free(leads);
    return team;
}

void vmi_file_team_free(struct vmi_file_team *team)
{
    PMPI_Comm_free(&team->comm);
    free(team);
}

static bool has_small_blocks(MPI_Datatype tile)
{
    int is_contiguous = 0;
    MPI_Count size = 0;
    ADIOI_Datatype_iscontig(tile, &is_contiguous);
    PMPI_Type_size_x(tile, &size);
    return !is_contiguous && size < ADIOI_Flatten_and_find(tile)->count * (MPI_Count) LARGE_BLOCK;
}

static struct intention intention_of(ADIO_File romio, bool writes,
                                     const struct vmi_file_access *access)
{
    struct intention own = {.size = access->left, .span = access->span};
    int hint = writes ? romio->hints->cb_write : romio->hints->cb_read;
    if (hint == ADIOI_HINT_ENABLE || has_small_blocks(romio->filetype) ||
        (writes && !vmi_file_of(romio)->is_direct))
        own.flags |= WANTS_TO_GATHER;
    if (hint == ADIOI_HINT_DISABLE || romio->atomicity || romio->view_overlaps ||
        own.span.offset > INT64_MAX || own.span.size > INT64_MAX - own.span.offset)
        own.flags |= CANNOT_GATHER;
    return own;
}

static bool is_worthwhile(const struct intention *all, int count, bool writes, bool is_direct)
{
    uint64_t flags = 0;
    uint64_t size = 0;
    uint64_t start = UINT64_MAX;
    uint64_t end = 0;
    for (const struct intention *one = all; one < all + count; one++) {
        flags |= one->flags;
        size += one->size;
        if (one->size > 0) {
            start = VMI_MIN(start, one->span.offset);
            end = VMI_MAX(end, one->span.offset + one->span.size);
        }
    }
    if (count == 1 || size == 0 || flags & CANNOT_GATHER)
        return false;
    /* Bytes that several ranks read then cross the link once. */
    if (!is_direct && size > end - start)
        return true;
    return flags & WANTS_TO_GATHER &&
           (writes || is_direct || size >= (end - start) / SPARSEST_READ);
}

uint64_t *vmi_file_team_plan(ADIO_File romio, enum vmi_file_operation operation,
                             const struct vmi_file_access *access)
{
    const struct vmi_file *file = vmi_file_of(romio);
    int count = file->team->size;
    bool writes = operation == VMI_FILE_WRITE;
    const struct intention own = intention_of(romio, writes, access);
    struct intention *all = vmi_allocate_zeroed((size_t) count, sizeof own);
    PMPI_Allgather(&own, sizeof own, MPI_BYTE, all, sizeof own, MPI_BYTE, file->team->comm);
    uint64_t *starts = NULL;
    if (is_worthwhile(all, count, writes, file->is_direct))
        starts = vmi_allocate_zeroed((size_t) count, sizeof *starts);
    for (int rank = 0; starts && rank < count; rank++)
        starts[rank] = all[rank].size > 0 ? all[rank].span.offset : UINT64_MAX;
    free(all);
    return starts;
}
