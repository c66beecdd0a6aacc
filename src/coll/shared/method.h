/* What the files that run collectives on a shared area have in common. */
#ifndef VMI_COLL_SHARED_METHOD_H
#define VMI_COLL_SHARED_METHOD_H

#include "coll/plan/plan.h"
#include "coll/shared/area.h"
#include "coll/stream.h"

/* As in struct vmi_execution. */
struct vmi_shm_coll_call {
    struct vmi_shm_coll *area;
    const struct vmi_coll_call *call;
    const struct vmi_coll_stream *input, *output;
    const struct vmi_reducer *reducer;
};

typedef void vmi_shm_coll_method(const struct vmi_shm_coll_call *call);

/* The trees' use of the workspace, in parts as long as a slot. The first is for a view. */
enum { VMI_WORKSPACE_EVEN_LEVELS = 1, VMI_WORKSPACE_ODD_LEVELS, VMI_WORKSPACE_ROOM };
_Static_assert(VMI_SHM_COLL_CELLS_BYTES / VMI_SHM_COLL_SLOT_BYTES > VMI_WORKSPACE_ROOM, "they fit");

static inline char *vmi_shm_coll_workspace(const struct vmi_shm_coll *area, size_t part)
{
    return area->workspace + part * VMI_SHM_COLL_SLOT_BYTES;
}

static inline void vmi_shm_coll_post(struct vmi_shm_coll *area, const char *bytes, uint64_t length)
{
    vmi_distance_refill(&area->distance, vmi_shm_coll_own_slot(area, length), bytes, length);
    vmi_shm_coll_post_slot(area, length);
}

/* A stream's bytes in one piece: where they are, or else at the start of the workspace. */
static inline const char *vmi_shm_coll_view(const struct vmi_shm_coll *area,
                                            const struct vmi_coll_stream *stream, uint64_t offset,
                                            uint64_t length)
{
    const char *bytes = vmi_coll_stream_locate(stream, offset, length);
    if (VMI_LIKELY(bytes))
        return bytes;
    vmi_coll_stream_read(stream, offset, length, area->workspace);
    return area->workspace;
}

static inline void vmi_shm_coll_copy_own_block(const struct vmi_shm_coll_call *call, uint64_t input,
                                               uint64_t output, uint64_t length)
{
    if (!call->call->in_place)
        vmi_coll_stream_write(call->output, output, length,
                              vmi_shm_coll_view(call->area, call->input, input, length));
}

#endif
