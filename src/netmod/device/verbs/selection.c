#include "netmod/device/verbs/selection.h"

#include "util/base.h"

#include <string.h>

/* InfiniBand wins a tie with RoCE. */
static unsigned merit_of(const struct vmi_verbs_candidate *candidate)
{
    return 2 * candidate->gigabits + candidate->is_infiniband;
}

/* libibverbs lists adapters in no fixed order, and their names follow the order of probing. */
static bool comes_before(const struct vmi_verbs_candidate *one,
                         const struct vmi_verbs_candidate *other)
{
    if (merit_of(one) != merit_of(other))
        return merit_of(one) > merit_of(other);
    int order = strcmp(one->pci_address, other->pci_address);
    if (order == 0)
        order = strverscmp(one->adapter->name, other->adapter->name);
    return order != 0 ? order < 0 : one->port < other->port;
}

void vmi_verbs_candidates_add(struct vmi_verbs_candidates *candidates,
                              struct vmi_verbs_candidate candidate)
{
    if (candidates->count == VMI_VERBS_CANDIDATE_LIMIT)
        return;
    unsigned place = candidates->count++;
    for (; place > 0 && comes_before(&candidate, &candidates->all[place - 1]); place--)
        candidates->all[place] = candidates->all[place - 1];
    candidates->all[place] = candidate;
}

bool vmi_verbs_candidate_fits(const struct vmi_verbs_candidate *candidate,
                              const struct vmi_rail_config *wanted)
{
    return (wanted->port < 0 || wanted->port == candidate->port) &&
           (!*wanted->adapter || strcmp(wanted->adapter, candidate->adapter->name) == 0);
}

/* The ranks of a NUMA node may be a block, or every second or fourth. A remainder would give the
 * latter only some of the ports; that of the sum of the digits serves both. */
static unsigned turn_of(unsigned local_rank, unsigned ports)
{
    unsigned sum = 0;
    for (; ports > 1 && local_rank > 0; local_rank /= ports)
        sum += local_rank % ports;
    return sum % ports;
}

/* Sets of candidates have a bit for each. */
static unsigned first_of(uint64_t set)
{
    return (unsigned) __builtin_ctzll(set);
}

static unsigned size_of(uint64_t set)
{
    return (unsigned) __builtin_popcountll(set);
}

static unsigned spread(const struct vmi_verbs_candidates *candidates, uint64_t available,
                       unsigned rail_count, unsigned local_rank)
{
    uint64_t equal = 0, near = 0;
    for (unsigned i = 0; i < candidates->count; i++) {
        equal |= (uint64_t) (merit_of(&candidates->all[i]) ==
                             merit_of(&candidates->all[first_of(available)]))
                 << i;
        near |= (uint64_t) candidates->all[i].is_near << i;
    }
    if (size_of(equal) <= rail_count) /* each rank uses them all */
        return first_of(available);
    available &= equal;
    if (available & near)
        available &= near;
    for (unsigned turn = turn_of(local_rank, size_of(available)); turn > 0; turn--)
        available &= available - 1;
    return first_of(available);
}

/* Rails that name an adapter choose first. Two of those may share a port, with different GIDs. */
const struct vmi_verbs_candidate *vmi_verbs_deal(const struct vmi_verbs_candidates *candidates,
                                                 const struct vmi_rail_config *rails,
                                                 unsigned rail_count, unsigned rail, int local_rank)
{
    const struct vmi_rail_config *takers[VMI_VERBS_CANDIDATE_LIMIT] = {0};
    for (unsigned turn = 0; turn < 2 * rail_count; turn++) {
        const struct vmi_rail_config *wanted = &rails[turn < rail_count ? turn : turn - rail_count];
        bool is_named = *wanted->adapter;
        if (is_named != (turn < rail_count))
            continue;
        uint64_t available = 0;
        for (unsigned i = 0; i < candidates->count; i++)
            if (vmi_verbs_candidate_fits(&candidates->all[i], wanted) &&
                (!takers[i] || (is_named && takers[i]->gid != wanted->gid)))
                available |= UINT64_C(1) << i;
        if (!available)
            continue;
        unsigned chosen = is_named || local_rank == VMI_VERBS_WHOLE_HOST
                              ? first_of(available)
                              : spread(candidates, available, rail_count, (unsigned) local_rank);
        if (wanted == &rails[rail])
            return &candidates->all[chosen];
        takers[chosen] = wanted;
    }
    return NULL;
}

/* Two limited members of a partition cannot talk to each other. */
int vmi_verbs_common_partition(const struct vmi_verbs_partitions *ours,
                               const struct vmi_verbs_partitions *theirs, bool we_lead)
{
    const struct vmi_verbs_partitions *leaders = we_lead ? ours : theirs;
    const struct vmi_verbs_partitions *followers = we_lead ? theirs : ours;
    int chosen = -1, most_full = 0;
    for (int i = 0; i < leaders->count; i++)
        for (int j = 0; j < followers->count; j++) {
            uint16_t one = leaders->keys[i], other = followers->keys[j];
            int full = (one >= VMI_VERBS_FULL_MEMBER) + (other >= VMI_VERBS_FULL_MEMBER);
            if ((one ^ other) % VMI_VERBS_FULL_MEMBER == 0 && full > most_full) {
                most_full = full;
                chosen = we_lead ? i : j;
            }
        }
    return chosen;
}
