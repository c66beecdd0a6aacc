#include "launch/policy.h"

#include "launch/hosts.h"
#include "launch/number_list.h"
#include "util/base.h"
#include "util/memory.h"
#include "util/options.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* As enum vmi_level, and then other names for two of them. */
#define LEVEL_WORDS "machine package numa l3cache l2cache l1cache core hwthread socket board"
enum { SOCKET = VMI_LEVELS, BOARD, AFTER_LEVELS };

const char *vmi_level_name(enum vmi_level level)
{
    static const char *const names[VMI_LEVELS] = {"host",     "package",  "NUMA node", "L3 cache",
                                                  "L2 cache", "L1 cache", "core",      "hwthread"};
    return names[level];
}

static enum vmi_level level_of(int word)
{
    if (word >= VMI_LEVELS)
        return word == SOCKET ? VMI_LEVEL_PACKAGE : VMI_LEVEL_HOST;
    return (enum vmi_level) word;
}

/* Takes the next of the fields that colons or commas separate. NULL after the last. */
static char *next_field(char **rest)
{
    return strsep(rest, ":,");
}

static vmi_status parse_count(const char *text, uint32_t *count, struct vmi_error *error)
{
    uint64_t value = 0;
    vmi_status status = vmi_parse_count(text ? text : "", 1, VMI_RANK_LIMIT, &value, error);
    *count = (uint32_t) value;
    return status;
}

static vmi_status parse_map_qualifier(struct vmi_policy *policy, char *field,
                                      struct vmi_error *error)
{
    enum { PE, PATH, SPAN, OVER, NOT_OVER, NOT_LOCAL, THREADS, CORES };
    if (isdigit((unsigned char) *field) && policy->map.level != VMI_LEVEL_HOST)
        return parse_count(field, &policy->map.width, error);
    const char *name = strsep(&field, "=");
    int word = vmi_parse_keyword(
        name, "pe file span oversubscribe nooversubscribe nolocal hwtcpus corecpus", error);
    if (word < 0)
        return VMI_INVALID;
    if ((word <= PATH) != (field && *field))
        return vmi_fail(error, VMI_INVALID, "%s %s", name,
                        word <= PATH ? "needs =VALUE" : "takes no value");
    if (word == PE)
        return parse_count(field, &policy->cpus_per_rank, error);
    if (word == PATH)
        policy->rank_file = vmi_text_copy(field);
    else if (word == SPAN)
        policy->spread = VMI_SPREAD_OBJECTS;
    else if (word == THREADS || word == CORES)
        policy->threads_are_cpus = word == THREADS;
    policy->oversubscribes |= word == OVER;
    policy->keeps_to_slots |= word == NOT_OVER;
    policy->avoids_own_host |= word == NOT_LOCAL;
    return VMI_OK;
}

/* What follows "ppr:". */
static vmi_status parse_pattern(struct vmi_policy *policy, char **rest, struct vmi_error *error)
{
    const char *count = next_field(rest), *object = next_field(rest);
    if (!object)
        return vmi_fail(error, VMI_INVALID, "write ppr:N:OBJECT, such as ppr:2:socket");
    int word = vmi_parse_keyword(object, LEVEL_WORDS " node", error);
    if (word < 0)
        return VMI_INVALID;
    policy->map.level = level_of(word);
    return parse_count(count, &policy->ranks_per_object, error);
}

static vmi_status parse_map(struct vmi_policy *policy, char *rest, struct vmi_error *error)
{
    enum { SLOT = AFTER_LEVELS, NODE, SEQUENCE, PATTERN, RANK_FILE };
    const char *first = next_field(&rest);
    /* Qualifiers may stand alone, as in ":oversubscribe". */
    int word = SLOT;
    if (*first || !rest) {
        word = vmi_parse_keyword(first, LEVEL_WORDS " slot node seq ppr rankfile", error);
        if (word < 0)
            return VMI_INVALID;
        /* A count from -npersocket or -pernode holds, if it is for the same objects. */
        if (policy->map.level != level_of(word))
            policy->ranks_per_object = 0;
        policy->map = (struct vmi_objects){level_of(word), 0};
        policy->spread = VMI_SPREAD_FILL;
    }
    if (word == NODE || word == SEQUENCE)
        policy->spread = word == NODE ? VMI_SPREAD_HOSTS : VMI_SPREAD_ENTRIES;
    const char *earlier_file = policy->rank_file;
    vmi_status status = word == PATTERN ? parse_pattern(policy, &rest, error) : VMI_OK;
    while (status == VMI_OK && rest)
        status = parse_map_qualifier(policy, next_field(&rest), error);
    if (status == VMI_OK && (word == RANK_FILE) != (policy->rank_file != earlier_file))
        return vmi_fail(error, VMI_INVALID, "write rankfile:file=PATH; give hosts with -hostfile");
    return status;
}

/* What follows "user:", such as 0+1,4-7. */
static vmi_status parse_processors(struct vmi_policy *policy, char *rest, struct vmi_error *error)
{
    policy->binding = VMI_BIND_PROCESSORS;
    hwloc_bitmap_t numbers = hwloc_bitmap_alloc();
    bool valid = rest != NULL;
    while (valid && rest) {
        char *list = strsep(&rest, ",");
        for (char *plus = list; (plus = strchr(plus, '+'));)
            *plus = ',';
        valid = vmi_number_list_parse(list, numbers);
        vmi_words_add(&policy->lists, list);
    }
    hwloc_bitmap_free(numbers);
    return valid ? VMI_OK
                 : vmi_fail(error, VMI_INVALID, "write each rank's processors, as in user:0+1,4-7");
}

static vmi_status parse_binding(struct vmi_policy *policy, char *rest, struct vmi_error *error)
{
    enum { AUTO = AFTER_LEVELS, NONE, USER };
    int word = vmi_parse_keyword(next_field(&rest), LEVEL_WORDS " auto none user", error);
    if (word < 0)
        return VMI_INVALID;
    vmi_words_free(&policy->lists);
    policy->bind = (struct vmi_objects){level_of(word), 0};
    if (word == USER)
        return parse_processors(policy, rest, error);
    policy->binding = word == NONE ? VMI_BIND_NONE : VMI_BIND_OBJECT;
    if (word == AUTO)
        policy->binding = VMI_BIND_AUTO;
    while (rest) {
        enum { OVERLOAD, NO_OVERLOAD, IF_SUPPORTED, REPORT };
        const char *field = next_field(&rest);
        if (isdigit((unsigned char) *field) && word < AFTER_LEVELS) {
            if (parse_count(field, &policy->bind.width, error) != VMI_OK)
                return VMI_INVALID;
            continue;
        }
        int qualifier =
            vmi_parse_keyword(field, "overload-allowed no-overload if-supported report", error);
        if (qualifier < 0)
            return VMI_INVALID;
        if (qualifier <= NO_OVERLOAD)
            policy->overloads = qualifier == OVERLOAD;
        policy->binding_is_optional |= qualifier == IF_SUPPORTED;
        policy->reports |= qualifier == REPORT;
    }
    return VMI_OK;
}

static vmi_status parse_copy(vmi_status (*parse)(struct vmi_policy *, char *, struct vmi_error *),
                             struct vmi_policy *policy, const char *text, struct vmi_error *error)
{
    char *copy = vmi_text_copy(text);
    vmi_status status = parse(policy, copy, error);
    free(copy);
    return status;
}

vmi_status vmi_policy_parse_map(struct vmi_policy *policy, const char *text,
                                struct vmi_error *error)
{
    return parse_copy(parse_map, policy, text, error);
}

vmi_status vmi_policy_parse_binding(struct vmi_policy *policy, const char *text,
                                    struct vmi_error *error)
{
    return parse_copy(parse_binding, policy, text, error);
}

vmi_status vmi_policy_parse_order(struct vmi_policy *policy, const char *text,
                                  struct vmi_error *error)
{
    int word = vmi_parse_keyword(text, LEVEL_WORDS " slot node fill span", error);
    if (word < 0)
        return VMI_INVALID;
    policy->order_level = level_of(word);
    if (word >= AFTER_LEVELS)
        policy->order = VMI_ORDER_SLOT + (word - AFTER_LEVELS);
    else
        policy->order = policy->order_level >= VMI_LEVEL_CORE ? VMI_ORDER_FILL : VMI_ORDER_OBJECT;
    return VMI_OK;
}

enum vmi_level vmi_policy_cpu_level(const struct vmi_policy *policy)
{
    bool counts_threads = policy->threads_are_cpus || policy->map.level == VMI_LEVEL_THREAD ||
                          policy->bind.level == VMI_LEVEL_THREAD;
    return counts_threads ? VMI_LEVEL_THREAD : VMI_LEVEL_CORE;
}

bool vmi_policy_needs_survey(const struct vmi_policy *policy)
{
    bool counts_objects = policy->ranks_per_object > 0 && policy->map.level != VMI_LEVEL_HOST;
    return counts_objects || policy->cpus_per_rank > 0 || policy->spread == VMI_SPREAD_OBJECTS ||
           policy->order == VMI_ORDER_SPAN;
}

static void write_objects(struct vmi_writer *writer, struct vmi_objects objects)
{
    vmi_write_u8(writer, objects.level);
    vmi_write_u32(writer, objects.width);
}

void vmi_policy_write(struct vmi_writer *writer, const struct vmi_policy *policy)
{
    write_objects(writer, policy->map);
    vmi_write_u32(writer, policy->ranks_per_object);
    vmi_write_u32(writer, policy->cpus_per_rank);
    vmi_write_u8(writer, policy->threads_are_cpus);
    vmi_write_u8(writer, policy->oversubscribes);
    vmi_write_u8(writer, policy->binding);
    write_objects(writer, policy->bind);
    vmi_words_write(writer, &policy->lists);
    vmi_write_u8(writer, policy->overloads);
    vmi_write_u8(writer, policy->binding_is_optional);
    vmi_write_u8(writer, policy->reports);
    vmi_write_u8(writer, policy->order);
    vmi_write_u8(writer, policy->order_level);
}

static enum vmi_level read_level(struct vmi_reader *reader)
{
    uint8_t level = vmi_read_u8(reader);
    reader->failed |= level >= VMI_LEVELS;
    return level;
}

struct vmi_policy vmi_policy_read(struct vmi_reader *reader)
{
    struct vmi_policy policy = {0};
    policy.map.level = read_level(reader);
    policy.map.width = vmi_read_u32(reader);
    policy.ranks_per_object = vmi_read_u32(reader);
    policy.cpus_per_rank = vmi_read_u32(reader);
    policy.threads_are_cpus = vmi_read_u8(reader);
    policy.oversubscribes = vmi_read_u8(reader);
    policy.binding = vmi_read_u8(reader);
    policy.bind.level = read_level(reader);
    policy.bind.width = vmi_read_u32(reader);
    policy.lists = vmi_words_read(reader);
    policy.overloads = vmi_read_u8(reader);
    policy.binding_is_optional = vmi_read_u8(reader);
    policy.reports = vmi_read_u8(reader);
    policy.order = vmi_read_u8(reader);
    policy.order_level = read_level(reader);
    reader->failed |= policy.binding >= VMI_BIND_PROCESSORS && policy.lists.count == 0;
    return policy;
}
