/* Ranks are mapped to domains, such as packages, and each is then bound to one of its domain's
 * units, such as cores. Last, they are put in order. */
#include "launch/binding.h"

#include "launch/number_list.h"
#include "launch/rank_file.h"
#include "util/base.h"
#include "util/memory.h"

#include <inttypes.h>
#include <stdlib.h>

struct domain {
    struct vmi_cpusets units;
    uint32_t room, load; /* in ranks */
};

struct layout {
    struct vmi_objects map, unit;
    struct domain *domains;
    uint32_t count, room;
};

struct seat {
    uint32_t keys[2]; /* by which seats are put in order */
    hwloc_cpuset_t processors;
};

static bool is_cache(enum vmi_level level)
{
    return level >= VMI_LEVEL_L3 && level <= VMI_LEVEL_L1;
}

bool vmi_binding_needs_caches(const struct vmi_policy *policy)
{
    return is_cache(policy->map.level) || is_cache(policy->bind.level) ||
           is_cache(policy->order_level);
}

static vmi_status check_present(hwloc_topology_t topology, struct vmi_objects objects,
                                struct vmi_error *error)
{
    uint32_t count = vmi_topology_count(topology, objects.level, NULL);
    if (count == 0)
        return vmi_fail(error, VMI_INVALID, "hwloc finds no %s here to place ranks by",
                        vmi_level_name(objects.level));
    if (count < objects.width)
        return vmi_fail(error, VMI_INVALID, "a rank asks for %" PRIu32 " %ss, of only %" PRIu32,
                        objects.width, vmi_level_name(objects.level), count);
    return VMI_OK;
}

static void layout_free(struct layout *layout)
{
    for (uint32_t i = 0; i < layout->count; i++)
        vmi_cpusets_free(&layout->domains[i].units);
    free(layout->domains);
}

/* Of -map-by and -bind-to, each stands in for the other. */
static struct layout choose_levels(const struct vmi_policy *policy)
{
    struct layout layout = {.map = policy->map, .unit = policy->map};
    if (policy->cpus_per_rank > 0) {
        layout.unit = (struct vmi_objects){vmi_policy_cpu_level(policy), policy->cpus_per_rank};
        if (layout.map.level >= VMI_LEVEL_CORE && policy->ranks_per_object == 0)
            layout.map = (struct vmi_objects){VMI_LEVEL_HOST, 1};
    } else if (policy->binding == VMI_BIND_OBJECT) {
        layout.unit = policy->bind;
        if (layout.map.level == VMI_LEVEL_HOST && policy->ranks_per_object == 0)
            layout.map = policy->bind;
    }
    return layout;
}

/* Units that are larger than the domain are those of the whole host. */
static struct vmi_cpusets list_units(hwloc_topology_t topology, const struct vmi_policy *policy,
                                     struct vmi_objects unit, hwloc_const_cpuset_t domain)
{
    struct vmi_cpusets units = vmi_topology_list(topology, unit, domain);
    if (units.count > 0 || policy->cpus_per_rank > 0)
        return units;
    vmi_cpusets_free(&units);
    units = vmi_topology_list(topology, unit, NULL);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < units.count; i++)
        if (hwloc_bitmap_intersects(units.items[i], domain))
            units.items[kept++] = units.items[i];
        else
            hwloc_bitmap_free(units.items[i]);
    units.count = kept;
    return units;
}

static vmi_status layout_make(hwloc_topology_t topology, const struct vmi_policy *policy,
                              struct layout *layout, struct vmi_error *error)
{
    *layout = choose_levels(policy);
    if (check_present(topology, layout->map, error) != VMI_OK ||
        check_present(topology, layout->unit, error) != VMI_OK)
        return VMI_INVALID;
    struct vmi_cpusets sets = vmi_topology_list(topology, layout->map, NULL);
    layout->count = sets.count;
    layout->domains = vmi_allocate_zeroed(sets.count, sizeof *layout->domains);
    for (uint32_t i = 0; i < sets.count; i++) {
        struct domain *domain = &layout->domains[i];
        domain->units = list_units(topology, policy, layout->unit, sets.items[i]);
        domain->room = domain->units.count;
        if (layout->unit.width <= 1 && domain->room > 0)
            domain->room =
                vmi_topology_count(topology, vmi_policy_cpu_level(policy), sets.items[i]);
        layout->room += domain->room;
    }
    vmi_cpusets_free(&sets);
    if (layout->room > 0)
        return VMI_OK;
    return vmi_fail(error, VMI_INVALID, "no %s has %" PRIu32 " %ss for a rank",
                    vmi_level_name(layout->map.level), layout->unit.width,
                    vmi_level_name(layout->unit.level));
}

vmi_status vmi_binding_survey(hwloc_topology_t topology, const struct vmi_policy *policy,
                              struct vmi_survey *survey, struct vmi_error *error)
{
    struct layout layout;
    vmi_status status = layout_make(topology, policy, &layout, error);
    *survey = (struct vmi_survey){layout.count, layout.room};
    layout_free(&layout);
    return status;
}

/* Domains take turns, and one that is full waits until all are. */
static uint32_t next_domain(const struct layout *layout, const struct vmi_policy *policy,
                            uint32_t rank, uint32_t previous)
{
    if (policy->ranks_per_object > 0)
        return rank / policy->ranks_per_object % layout->count;
    uint64_t laps = rank / layout->room + 1;
    uint32_t next = rank == 0 ? 0 : (previous + 1) % layout->count;
    while (layout->domains[next].load >= laps * layout->domains[next].room)
        next = (next + 1) % layout->count;
    return next;
}

static int compare_seats(const void *left, const void *right)
{
    const uint32_t *first = ((const struct seat *) left)->keys;
    const uint32_t *second = ((const struct seat *) right)->keys;
    size_t key = first[0] == second[0];
    return (first[key] > second[key]) - (first[key] < second[key]);
}

/* Frees the seats. */
static void sort_by_seats(struct vmi_cpusets *sets, struct seat *seats)
{
    qsort(seats, sets->count, sizeof *seats, compare_seats);
    for (uint32_t rank = 0; rank < sets->count; rank++)
        sets->items[rank] = seats[rank].processors;
    free(seats);
}

/* For -rank-by OBJECT: the first set in each object, then the second in each, and so on. */
static void order_by_objects(hwloc_topology_t topology, enum vmi_level level,
                             struct vmi_cpusets *sets)
{
    struct vmi_cpusets objects = vmi_topology_list(topology, (struct vmi_objects){level, 1}, NULL);
    uint32_t *loads = vmi_allocate_zeroed(objects.count + 1, sizeof *loads);
    struct seat *seats = vmi_allocate_zeroed(sets->count, sizeof *seats);
    for (uint32_t rank = 0; rank < sets->count; rank++) {
        uint32_t home = 0;
        while (home < objects.count &&
               !hwloc_bitmap_intersects(objects.items[home], sets->items[rank]))
            home++;
        seats[rank] = (struct seat){{loads[home]++, home}, sets->items[rank]};
    }
    sort_by_seats(sets, seats);
    free(loads);
    vmi_cpusets_free(&objects);
}

/* Returns whether some domain got more ranks than it has room for. */
static bool seat_ranks(const struct vmi_policy *policy, struct layout *layout,
                       struct vmi_cpusets *sets)
{
    struct seat *seats = vmi_allocate_zeroed(sets->count, sizeof *seats);
    bool crowded = false;
    for (uint32_t rank = 0, index = 0; rank < sets->count; rank++) {
        index = next_domain(layout, policy, rank, index);
        struct domain *domain = &layout->domains[index];
        uint32_t turn = domain->load++;
        crowded |= turn >= domain->room;
        if (domain->units.count > 0)
            hwloc_bitmap_copy(sets->items[rank], domain->units.items[turn % domain->units.count]);
        seats[rank] = (struct seat){{0, rank}, sets->items[rank]};
        if (policy->order == VMI_ORDER_FILL || policy->order == VMI_ORDER_SPAN)
            seats[rank].keys[0] = policy->order == VMI_ORDER_FILL ? index : turn;
    }
    sort_by_seats(sets, seats);
    return crowded;
}

static void unbind(struct vmi_cpusets *sets)
{
    for (uint32_t i = 0; i < sets->count; i++)
        hwloc_bitmap_zero(sets->items[i]);
}

static vmi_status bind_to_units(hwloc_topology_t topology, const struct vmi_policy *policy,
                                struct vmi_cpusets *sets, struct vmi_error *error)
{
    struct layout layout;
    vmi_status status = layout_make(topology, policy, &layout, error);
    if (status == VMI_OK && seat_ranks(policy, &layout, sets) && !policy->overloads) {
        if (policy->cpus_per_rank > 0 && !policy->oversubscribes)
            status =
                vmi_fail(error, VMI_INVALID,
                         "with PE=%" PRIu32 " there are too few %ss for %" PRIu32
                         " ranks. Start fewer, or add -bind-to core:overload-allowed",
                         policy->cpus_per_rank, vmi_level_name(layout.unit.level), sets->count);
        else if (layout.unit.level >= VMI_LEVEL_CORE)
            unbind(sets);
    }
    layout_free(&layout);
    return status;
}

static void share_cores(hwloc_topology_t topology, struct vmi_cpusets *sets)
{
    bool has_enough = sets->count <= vmi_topology_count(topology, VMI_LEVEL_CORE, NULL);
    struct vmi_cpusets units = vmi_topology_list(
        topology, (struct vmi_objects){has_enough ? VMI_LEVEL_CORE : VMI_LEVEL_THREAD, 1}, NULL);
    for (uint64_t rank = 0; sets->count <= units.count && rank < sets->count; rank++)
        for (uint64_t unit = rank * units.count / sets->count;
             unit < (rank + 1) * units.count / sets->count; unit++)
            hwloc_bitmap_or(sets->items[rank], sets->items[rank], units.items[unit]);
    vmi_cpusets_free(&units);
}

static vmi_status bind_to_lists(hwloc_topology_t topology, const struct vmi_policy *policy,
                                struct vmi_cpusets *sets, struct vmi_error *error)
{
    for (uint32_t rank = 0; rank < sets->count; rank++) {
        const char *list = policy->lists.items[rank % policy->lists.count];
        hwloc_cpuset_t set = sets->items[rank];
        if (policy->binding == VMI_BIND_SLOTS) {
            if (vmi_slots_find(topology, vmi_policy_cpu_level(policy), list, set, error) != VMI_OK)
                return VMI_INVALID;
        } else if (!vmi_number_list_parse(list, set) ||
                   !hwloc_bitmap_isincluded(set, hwloc_topology_get_topology_cpuset(topology))) {
            return vmi_fail(error, VMI_INVALID, "-bind-to user: the job has no processor %s here",
                            list);
        }
    }
    return VMI_OK;
}

vmi_status vmi_binding_choose(hwloc_topology_t topology, const struct vmi_policy *policy,
                              uint32_t ranks, struct vmi_cpusets *sets, struct vmi_error *error)
{
    *sets = (struct vmi_cpusets){vmi_allocate_zeroed(ranks, sizeof(hwloc_cpuset_t)), ranks};
    for (uint32_t i = 0; i < ranks; i++)
        sets->items[i] = hwloc_bitmap_alloc();
    vmi_status status = VMI_OK;
    if (policy->binding == VMI_BIND_NONE)
        return VMI_OK;
    if (policy->binding >= VMI_BIND_PROCESSORS)
        status = bind_to_lists(topology, policy, sets, error);
    else if (policy->binding == VMI_BIND_OBJECT || policy->map.level != VMI_LEVEL_HOST ||
             policy->cpus_per_rank > 0)
        status = bind_to_units(topology, policy, sets, error);
    else
        share_cores(topology, sets);
    if (status == VMI_OK && policy->order == VMI_ORDER_OBJECT) {
        status = check_present(topology, (struct vmi_objects){policy->order_level, 1}, error);
        order_by_objects(topology, policy->order_level, sets);
    }
    if (status == VMI_OK || !policy->binding_is_optional)
        return status;
    unbind(sets);
    return VMI_OK;
}
