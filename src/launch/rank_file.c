#include "launch/rank_file.h"

#include "launch/number_list.h"
#include "launch/text_file.h"
#include "util/base.h"
#include "util/memory.h"
#include "util/options.h"

#include <stdlib.h>
#include <string.h>

/* Adds the objects near `within` that the list names. With no topology, there are none to add. */
static vmi_status add_objects(hwloc_topology_t topology, enum vmi_level level,
                              hwloc_const_cpuset_t within, const char *list,
                              hwloc_cpuset_t processors, struct vmi_error *error)
{
    struct vmi_cpusets objects = {0};
    if (topology)
        objects = vmi_topology_list(topology, (struct vmi_objects){level, 1}, within);
    hwloc_bitmap_t numbers = hwloc_bitmap_alloc_full();
    vmi_status status = VMI_OK;
    if (strcmp(list, "*") != 0 && !vmi_number_list_parse(list, numbers))
        status = vmi_fail(error, VMI_INVALID, "write CORES or PACKAGE:CORES, as in 0-3 or 1:0,2");
    else if (topology && hwloc_bitmap_last(numbers) >= (int) objects.count)
        status = vmi_fail(error, VMI_INVALID, "there is no %s %d", vmi_level_name(level),
                          hwloc_bitmap_last(numbers));
    for (uint32_t i = 0; i < objects.count; i++)
        if (hwloc_bitmap_isset(numbers, i))
            hwloc_bitmap_or(processors, processors, objects.items[i]);
    hwloc_bitmap_free(numbers);
    vmi_cpusets_free(&objects);
    return status;
}

static vmi_status add_group(hwloc_topology_t topology, enum vmi_level cpu_level, char *group,
                            hwloc_cpuset_t processors, struct vmi_error *error)
{
    const char *first = strsep(&group, ":");
    if (!group)
        return add_objects(topology, cpu_level, NULL, first, processors, error);
    hwloc_cpuset_t chosen = hwloc_bitmap_alloc();
    vmi_status status = add_objects(topology, VMI_LEVEL_PACKAGE, NULL, first, chosen, error);
    if (status == VMI_OK)
        status = add_objects(NULL, cpu_level, NULL, group, processors, error);
    struct vmi_cpusets packages = {0};
    if (topology)
        packages = vmi_topology_list(topology, (struct vmi_objects){VMI_LEVEL_PACKAGE, 1}, chosen);
    for (uint32_t i = 0; status == VMI_OK && i < packages.count; i++)
        status = add_objects(topology, cpu_level, packages.items[i], group, processors, error);
    vmi_cpusets_free(&packages);
    hwloc_bitmap_free(chosen);
    return status;
}

vmi_status vmi_slots_find(hwloc_topology_t topology, enum vmi_level cpu_level, const char *slots,
                          hwloc_cpuset_t processors, struct vmi_error *error)
{
    char *copy = vmi_text_copy(slots), *rest = copy;
    vmi_status status = VMI_OK;
    while (status == VMI_OK && rest)
        status = add_group(topology, cpu_level, strsep(&rest, ";"), processors, error);
    free(copy);
    if (status != VMI_OK)
        return vmi_fail(error, status, "slot=%.200s: %s", slots, error->text);
    return VMI_OK;
}

/* The lines as they come, since ranks may be in any order. */
struct reading {
    const struct vmi_hosts *known;
    struct vmi_rank_file lines;
    uint32_t *line_of_rank; /* an index into lines, plus 1; 0 for none */
    size_t rank_count;
};

static vmi_status add_host(struct reading *reading, char *name, struct vmi_error *error)
{
    if (strncasecmp(name, "+n", 2) != 0)
        return vmi_hosts_add_checked(&reading->lines.hosts, name, "1", error);
    uint64_t index = 0;
    size_t last = reading->known->count - 1;
    if (vmi_parse_count(name + 2, 0, last, &index, error) != VMI_OK)
        return vmi_fail(error, VMI_INVALID,
                        "%.100s is none of the job's hosts, of which the last is +n%zu", name,
                        last);
    vmi_hosts_add(&reading->lines.hosts, reading->known->entries[index].name, 1);
    return VMI_OK;
}

static vmi_status add_rank(struct reading *reading, const char *number, struct vmi_error *error)
{
    uint64_t rank = 0;
    if (vmi_parse_count(number, 0, VMI_RANK_LIMIT - 1, &rank, error) != VMI_OK)
        return vmi_fail(error, VMI_INVALID, "bad rank: %s", error->text);
    if (reading->line_of_rank[rank])
        return vmi_fail(error, VMI_INVALID, "rank %s already has a line", number);
    reading->line_of_rank[rank] = (uint32_t) reading->lines.slots.count + 1;
    reading->rank_count = VMI_MAX(reading->rank_count, rank + 1);
    return VMI_OK;
}

static bool is_word(const char *word, const char *words)
{
    return word && vmi_word_index(words, word, strlen(word), true) >= 0;
}

static vmi_status read_line(void *context, char *line, VMI_UNUSED unsigned number,
                            struct vmi_error *error)
{
    enum { RANK, NUMBER, HOST, SLOT, SLOTS, EXTRA, WORDS };
    struct reading *reading = context;
    line[strcspn(line, "#")] = '\0';
    char *words[WORDS], *rest = NULL;
    for (int i = 0; i < WORDS; i++)
        words[i] = strtok_r(i == 0 ? line : NULL, VMI_BLANKS "=", &rest);
    if (!words[RANK])
        return VMI_OK;
    if (!words[SLOTS] || words[EXTRA] || !is_word(words[RANK], "rank") ||
        !is_word(words[SLOT], "slot slots"))
        return vmi_fail(error, VMI_INVALID, "write rank N=HOST slot=CORES");
    if (add_rank(reading, words[NUMBER], error) != VMI_OK ||
        add_host(reading, words[HOST], error) != VMI_OK)
        return VMI_INVALID;
    vmi_words_add(&reading->lines.slots, words[SLOTS]);
    return vmi_slots_find(NULL, VMI_LEVEL_CORE, words[SLOTS], NULL, error);
}

vmi_status vmi_rank_file_load(const char *path, const struct vmi_hosts *known,
                              struct vmi_rank_file *file, struct vmi_error *error)
{
    struct reading reading = {
        .known = known,
        .line_of_rank = vmi_allocate_zeroed(VMI_RANK_LIMIT, sizeof *reading.line_of_rank),
    };
    vmi_status status = vmi_text_file_read(path, "ranks", read_line, &reading, error);
    size_t missing = 0;
    while (missing < reading.rank_count && reading.line_of_rank[missing])
        missing++;
    if (status == VMI_OK && (missing < reading.rank_count || missing == 0))
        status = vmi_fail(error, VMI_INVALID, "%s has no line for rank %zu", path, missing);
    for (size_t rank = 0; status == VMI_OK && rank < reading.rank_count; rank++) {
        uint32_t line = reading.line_of_rank[rank] - 1;
        vmi_hosts_add(&file->hosts, reading.lines.hosts.entries[line].name, 1);
        vmi_words_add(&file->slots, reading.lines.slots.items[line]);
    }
    vmi_hosts_free(&reading.lines.hosts);
    vmi_words_free(&reading.lines.slots);
    free(reading.line_of_rank);
    return status;
}
