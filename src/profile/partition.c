#include "profile/partition.h"

#include "profile/bisection.h"
#include "util/base.h"
#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

/* Work counts vertices and edge ends. Limits on it, not on time, keep the answer repeatable. */
enum { LEAST_TRIES = 2, TRY_LIMIT = 32, TRIES_WORK = 2000000 };
enum { EXTRA_WORK = 4000000, EXTRA_PART_LIMIT = 32 };

/* Halving is quick, and right for equal parts. With unequal parts it can take two small groups of
 * ranks for one large group; peeling off the smallest part first cannot. */
enum strategy { HALVE, PEEL };

struct part {
    uint32_t size, number;
};

struct solver {
    const struct vmi_graph *graph;
    struct part *parts; /* smallest first */
    uint32_t part_count;
    bool pinned;
    unsigned tries;
    uint32_t *scratch, *members, *side_of, *part_of; /* one for each vertex */
};

/* members[first_member...] are to fill parts[first_part...]. */
struct task {
    uint32_t first_member, member_count, first_part, part_count;
};

void vmi_partition_in_blocks(const struct vmi_parts *parts, uint32_t *part_of)
{
    for (uint32_t part = 0; part < parts->count; part++)
        for (uint32_t i = 0; i < parts->sizes[part]; i++)
            *part_of++ = part;
}

uint32_t *vmi_partition_order(const uint32_t *part_of, uint32_t size, uint32_t part_count)
{
    uint32_t *next = vmi_allocate_zeroed((size_t) part_count + 1, sizeof *next);
    uint32_t *order = vmi_allocate_zeroed(size, sizeof *order);
    for (uint32_t vertex = 0; vertex < size; vertex++)
        next[part_of[vertex] + 1]++;
    for (uint32_t part = 0; part < part_count; part++)
        next[part + 1] += next[part];
    for (uint32_t vertex = 0; vertex < size; vertex++)
        order[next[part_of[vertex]]++] = vertex;
    free(next);
    return order;
}

/* Reorders the task's members so that those of its first few parts come first; returns how many. */
static uint32_t split(struct solver *solver, struct task task, uint32_t first_parts)
{
    uint32_t *members = solver->members + task.first_member;
    struct vmi_graph subset;
    struct vmi_bisection goal = {&subset, 0, VMI_UNPINNED};
    for (uint32_t i = 0; i < task.part_count; i++) {
        const struct part *part = &solver->parts[task.first_part + i];
        goal.first_size += i < first_parts ? part->size : 0;
        if (solver->pinned && part->number == 0)
            goal.pin = i >= first_parts;
    }
    vmi_graph_subset(solver->graph, members, task.member_count, solver->scratch, &subset);
    vmi_bisect(&goal, solver->tries, solver->side_of);
    vmi_graph_free(&subset);
    uint32_t *order = vmi_partition_order(solver->side_of, task.member_count, 2);
    for (uint32_t i = 0; i < task.member_count; i++)
        order[i] = members[order[i]];
    memcpy(members, order, task.member_count * sizeof *order);
    free(order);
    return goal.first_size;
}

static void divide(struct solver *solver, enum strategy strategy)
{
    for (uint32_t vertex = 0; vertex < solver->graph->size; vertex++)
        solver->members[vertex] = vertex;
    struct task *tasks = vmi_allocate_zeroed(solver->part_count, sizeof *tasks);
    tasks[0] = (struct task){0, solver->graph->size, 0, solver->part_count};
    for (uint32_t waiting = 1; waiting > 0;) {
        struct task task = tasks[--waiting];
        if (task.part_count == 1) {
            for (uint32_t i = 0; i < task.member_count; i++)
                solver->part_of[solver->members[task.first_member + i]] =
                    solver->parts[task.first_part].number;
            continue;
        }
        uint32_t parts = strategy == PEEL ? 1 : task.part_count / 2;
        uint32_t members = split(solver, task, parts);
        tasks[waiting++] = (struct task){task.first_member, members, task.first_part, parts};
        tasks[waiting++] = (struct task){task.first_member + members, task.member_count - members,
                                         task.first_part + parts, task.part_count - parts};
    }
    free(tasks);
}

static void refine_pair(struct solver *solver, uint32_t first, uint32_t second)
{
    struct vmi_graph subset;
    struct vmi_bisection goal = {&subset, 0, solver->pinned && first == 0 ? 0 : VMI_UNPINNED};
    uint32_t count = 0;
    for (uint32_t vertex = 0; vertex < solver->graph->size; vertex++) {
        uint32_t part = solver->part_of[vertex];
        if (part != first && part != second)
            continue;
        goal.first_size += part == first;
        solver->side_of[count] = part == second;
        solver->members[count++] = vertex;
    }
    vmi_graph_subset(solver->graph, solver->members, count, solver->scratch, &subset);
    vmi_bisection_refine(&goal, solver->side_of);
    vmi_graph_free(&subset);
    for (uint32_t i = 0; i < count; i++)
        solver->part_of[solver->members[i]] = solver->side_of[i] ? second : first;
}

static uint64_t work_of(const struct vmi_graph *graph)
{
    return graph->size + graph->first[graph->size];
}

static uint64_t solve(struct solver *solver, uint32_t *best)
{
    uint32_t count = solver->part_count;
    bool has_time =
        count > 2 && count <= EXTRA_PART_LIMIT && work_of(solver->graph) * count <= EXTRA_WORK;
    bool unequal = solver->parts[0].size != solver->parts[count - 1].size;
    uint64_t best_cut = UINT64_MAX;
    for (enum strategy strategy = HALVE; strategy <= (has_time && unequal ? PEEL : HALVE);
         strategy++) {
        divide(solver, strategy);
        for (uint32_t first = 0; has_time && first < count; first++)
            for (uint32_t second = first + 1; second < count; second++)
                refine_pair(solver, first, second);
        uint64_t cut = vmi_graph_cut(solver->graph, solver->part_of);
        if (cut < best_cut) {
            best_cut = cut;
            memcpy(best, solver->part_of, solver->graph->size * sizeof *best);
        }
    }
    return best_cut;
}

static int compare_parts(const void *left, const void *right)
{
    const struct part *first = left, *second = right;
    if (first->size != second->size)
        return first->size < second->size ? -1 : 1;
    return first->number < second->number ? -1 : first->number > second->number;
}

static uint64_t search(const struct vmi_graph *graph, const struct vmi_parts *parts, bool pinned,
                       uint32_t *part_of)
{
    size_t size = graph->size;
    uint32_t *arrays = vmi_allocate_zeroed(4 * size, sizeof *arrays);
    uint64_t tries = TRIES_WORK / (work_of(graph) * parts->count);
    struct solver solver = {
        .graph = graph,
        .parts = vmi_allocate_zeroed(parts->count, sizeof *solver.parts),
        .part_count = parts->count,
        .pinned = pinned,
        .tries = (unsigned) VMI_MIN(VMI_MAX(tries, LEAST_TRIES), TRY_LIMIT),
        .scratch = arrays,
        .members = arrays + size,
        .side_of = arrays + 2 * size,
        .part_of = arrays + 3 * size,
    };
    for (uint32_t part = 0; part < parts->count; part++)
        solver.parts[part] = (struct part){parts->sizes[part], part};
    qsort(solver.parts, parts->count, sizeof *solver.parts, compare_parts);
    uint64_t cut = solve(&solver, part_of);
    free(solver.parts);
    free(arrays);
    return cut;
}

/* Parts of one size can trade names for nothing. */
static void rename_to_put_zero_first(const struct vmi_parts *parts, uint32_t size,
                                     uint32_t *part_of)
{
    uint32_t holder = part_of[0];
    if (parts->sizes[holder] != parts->sizes[0])
        return;
    for (uint32_t vertex = 0; vertex < size; vertex++)
        if (part_of[vertex] == holder || part_of[vertex] == 0)
            part_of[vertex] = holder - part_of[vertex];
}

uint64_t vmi_partition(const struct vmi_graph *graph, const struct vmi_parts *parts,
                       uint32_t *part_of)
{
    vmi_partition_in_blocks(parts, part_of);
    uint64_t block_cut = vmi_graph_cut(graph, part_of);
    if (block_cut == 0 || parts->count == graph->size)
        return block_cut;
    uint64_t cut = search(graph, parts, false, part_of);
    rename_to_put_zero_first(parts, graph->size, part_of);
    if (parts->first_holds_zero && part_of[0] != 0)
        cut = search(graph, parts, true, part_of);
    if (cut < block_cut)
        return cut;
    vmi_partition_in_blocks(parts, part_of);
    return block_cut;
}

void vmi_placement_review(const struct vmi_profile *profile, struct vmi_placement *placement)
{
    uint32_t size = profile->job.size, used = 0;
    uint32_t *sizes = vmi_allocate_zeroed(profile->site_count, sizeof *sizes);
    uint32_t *site_of_part = vmi_allocate_zeroed(profile->site_count, sizeof *site_of_part);
    uint32_t *now = vmi_allocate_zeroed(size, sizeof *now);
    uint32_t *best = vmi_allocate_zeroed(size, sizeof *best);
    for (uint32_t rank = 0; rank < size; rank++) {
        now[rank] = vmi_profile_site_of(profile, rank);
        sizes[now[rank]]++;
    }
    for (uint32_t site = 0; site < profile->site_count; site++)
        if (sizes[site]) {
            site_of_part[used] = site;
            sizes[used++] = sizes[site];
        }
    struct vmi_graph graph;
    vmi_graph_of_profile(&graph, profile);
    uint64_t cut = vmi_graph_cut(&graph, now);
    uint64_t best_cut = vmi_partition(&graph, &(struct vmi_parts){sizes, used, false}, best);
    for (uint32_t rank = 0; rank < size; rank++)
        best[rank] = best_cut < cut ? site_of_part[best[rank]] : now[rank];
    *placement = (struct vmi_placement){now, best, cut, VMI_MIN(cut, best_cut)};
    vmi_graph_free(&graph);
    free(site_of_part);
    free(sizes);
}

void vmi_placement_free(struct vmi_placement *placement)
{
    free(placement->site_of_rank);
    free(placement->best_site_of_rank);
}
