#include "coll/shared/fold.h"

struct folding {
    const struct vmi_pieces *branches;
    const struct vmi_reducer *reducer;
    uint64_t length;
    const struct vmi_group_operand *next;
};

/* Of the next so many ranks. Returns target, or the only operand. */
static const char *fold(struct folding *folding, uint32_t ranks, char *target, char *room)
{
    const struct vmi_group_operand *operand = folding->next;
    if (operand->ranks == ranks) {
        const struct vmi_pieces *pieces = &folding->branches[operand->branch];
        folding->next++;
        return pieces->bytes + operand->index * pieces->stride;
    }
    const char *left = fold(folding, ranks / 2, target, room);
    const char *right = fold(folding, ranks - ranks / 2, room, room + folding->length);
    folding->reducer->apply(folding->reducer, left, right, target, folding->length);
    return target;
}

void vmi_group_fold(const struct vmi_group *group, const struct vmi_pieces *branches,
                    const struct vmi_reducer *reducer, uint64_t length, char *room, char *results,
                    uint64_t result_stride)
{
    struct folding folding = {branches, reducer, length, group->operands};
    for (uint32_t piece = 0; length > 0 && piece < group->piece_count; piece++) {
        char *target = results + piece * result_stride;
        const char *result = fold(&folding, group->piece_ranks[piece], target, room);
        if (result != target)
            memcpy(target, result, length);
    }
}
