/* Open MPI's -mca settings. Each that has an equivalent becomes one of our options. */
#include "launch/mpirun/parser.h"

#include "util/base.h"
#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

static bool is_among(const char *word, const char *words)
{
    return vmi_word_index(words, word, strlen(word), true) >= 0;
}

/* Whether a list such as "self,tcp" has one of the words. */
static bool lists(const char *list, const char *words)
{
    for (; *list; list += strspn(list, ",")) {
        size_t length = strcspn(list, ",");
        if (vmi_word_index(words, list, length, true) >= 0)
            return true;
        list += length;
    }
    return false;
}

static bool set_tunable(struct parser *parser, const char *name, const char *value)
{
    const struct vmi_tunable *tunable = vmi_tunable_find(name, NULL);
    if (parser->flagged[tunable - vmi_tunables])
        return false;
    flag_tunable(parser, tunable, value);
    return true;
}

static bool set_interface(struct parser *parser, const char *list)
{
    char *first = vmi_text_format("%.*s", (int) strcspn(list, ","), list);
    if (!set_tunable(parser, "iface", first)) {
        free(first);
        return false;
    }
    if (strchr(list, ','))
        remark(parser, "of the interfaces %s, only %s is used", list, first);
    return true;
}

static bool set_ports(struct parser *parser, const char *lowest)
{
    const char *range = vmi_words_get(&parser->mca, "btl_tcp_port_range_v4");
    uint64_t low = 0, count = UINT16_MAX;
    struct vmi_error error;
    if (vmi_parse_count(lowest, 1, UINT16_MAX, &low, &error) != VMI_OK ||
        (range && vmi_parse_count(range, 1, UINT16_MAX, &count, &error) != VMI_OK))
        reject(parser, vmi_text_format("bad TCP ports: %s", error.text));
    unsigned high = (unsigned) VMI_MIN(low + count - 1, (uint64_t) UINT16_MAX);
    return set_tunable(parser, "port-range", vmi_text_format("%u:%u", (unsigned) low, high));
}

/* A list of what to leave out says too little of what to use. */
static bool set_transports(struct parser *parser, const char *list)
{
    const char *layer = vmi_words_get(&parser->mca, "pml");
    if (*list == '^' || !lists(list, "tcp") || lists(list, "openib uct ofi usnic") ||
        (layer && is_among(layer, "ucx")))
        return false;
    return set_tunable(parser, "specfile", lists(list, "sm vader smcuda") ? "tcp" : "tcp-only");
}

static bool is_given_by_any_name(const struct parser *parser, int id)
{
    bool is_given = parser->given[id] || (id == MAP_BY && parser->given[RANKS_PER_PACKAGE]);
    for (int old = ONE_PER_HOST; old <= BIND_TO_NONE; old++)
        is_given |= parser->given[old] && id == (old >= BIND_TO_CORE ? BIND_TO : MAP_BY);
    return is_given;
}

static bool set_option(struct parser *parser, int id, const char *value)
{
    if (is_given_by_any_name(parser, id))
        return false;
    const struct vmi_option option = {"mca", "a value", NULL, id};
    const struct vmi_option_match setting = parser->match;
    parser->match = (struct vmi_option_match){.option = &option, .values = {value}};
    apply_to_placement(parser);
    parser->match = setting;
    return true;
}

static bool apply_placement(struct parser *parser, const char *name, const char *value)
{
    static const struct {
        const char *names;
        int id;
    } equivalents[] = {
        {"rmaps_base_mapping_policy rmaps_default_mapping_policy", MAP_BY},
        {"rmaps_base_ranking_policy rmaps_default_ranking_policy", RANK_BY},
        {"hwloc_base_binding_policy hwloc_default_binding_policy", BIND_TO},
        {"hwloc_base_use_hwthreads_as_cpus", THREADS_AS_CPUS},
        {"hwloc_base_report_bindings", REPORT_BINDINGS},
        {"rmaps_base_oversubscribe", OVERSUBSCRIBE},
    };
    for (size_t i = 0; i < VMI_COUNT_OF(equivalents); i++) {
        if (!is_among(name, equivalents[i].names))
            continue;
        bool is_off = equivalents[i].id >= THREADS_AS_CPUS && is_among(value, "0 false no");
        return is_off || set_option(parser, equivalents[i].id, value);
    }
    return false;
}

static bool apply_start(struct parser *parser, const char *name, const char *value)
{
    struct start_options *start = &parser->arguments->start;
    if (is_among(name, "plm_rsh_agent plm_ssh_agent orte_rsh_agent")) {
        parser->mca_shell = value;
        return !parser->given[REMOTE_SHELL] && !parser->given[LAUNCHER] &&
               !parser->given[LAUNCHER_PROGRAM];
    }
    if (is_among(name, "plm_rsh_args plm_ssh_args"))
        parser->mca_shell_options = value;
    else if (is_among(name, "plm") && is_among(value, "rsh ssh ^slurm") && !parser->given[LAUNCHER])
        start->choice = START_ALWAYS_BY_SHELL;
    else
        return false;
    return true;
}

static bool apply_setting(struct parser *parser, const char *name, const char *value)
{
    if (is_among(name, "btl_tcp_if_include"))
        return set_interface(parser, value);
    if (is_among(name, "btl_tcp_port_min_v4"))
        return set_ports(parser, value);
    if (is_among(name, "btl_tcp_port_range_v4"))
        return vmi_words_get(&parser->mca, "btl_tcp_port_min_v4") != NULL;
    if (is_among(name, "btl"))
        return set_transports(parser, value);
    if (is_among(name, "pml"))
        return is_among(value, "ucx") && set_tunable(parser, "specfile", "ucx");
    if (is_among(name, "btl_vader_single_copy_mechanism btl_sm_single_copy_mechanism"))
        return is_among(value, "none") && set_tunable(parser, "disable-single-copy", NULL);
    return apply_placement(parser, name, value) || apply_start(parser, name, value);
}

void apply_mca_settings(struct parser *parser)
{
    static const struct vmi_option option = {"mca", "NAME VALUE", NULL, MCA};
    parser->match = (struct vmi_option_match){.option = &option};
    for (size_t i = 0; i < parser->mca.count; i++) {
        const char *setting = parser->mca.items[i], *value = strchr(setting, '=') + 1;
        char *name = vmi_text_format("%.*s", (int) (value - 1 - setting), setting);
        if (!apply_setting(parser, name, value))
            remark(parser, "-mca %s %s has no effect here", name, value);
        free(name);
    }
}
