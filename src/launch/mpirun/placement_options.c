/* Options for where the ranks run. */
#include "launch/mpirun/parser.h"

#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

static void parse(const struct parser *parser,
                  vmi_status (*parse_into)(struct vmi_policy *, const char *, struct vmi_error *),
                  const char *text)
{
    struct vmi_error error;
    if (parse_into(&parser->arguments->policy, text, &error) != VMI_OK)
        reject(parser, error.text);
}

/* There is one policy, so a second would silently change the programs before it. */
static void check_same_for_all(const struct parser *parser, int id)
{
    if (parser->given[id] && parser->given_with[id] != parser->arguments->program_count &&
        strcasecmp(parser->given[id], parser->match.values[0]) != 0)
        reject(parser, "holds for the whole job; to place programs differently, use -rankfile");
}

static uint32_t universe_size_of(const struct parser *parser)
{
    const char *value = text_of(parser);
    if (strchr("+-0123456789", *value))
        return (uint32_t) count_of(parser, 0, VMI_RANK_LIMIT);
    return keyword_of(parser, value, "system infinite") == 0 ? 0 : UNIVERSE_WITHOUT_LIMIT;
}

static bool apply_old_name(const struct parser *parser, int id)
{
    static const char *const values[FIRST_TUNABLE] = {
        [ONE_PER_HOST] = "ppr:1:node", [MAP_BY_NODE] = "node",     [MAP_BY_SLOT] = "slot",
        [MAP_BY_CORE] = "core",        [MAP_BY_SOCKET] = "socket", [BIND_TO_CORE] = "core",
        [BIND_TO_SOCKET] = "socket",   [BIND_TO_NONE] = "none",
    };
    if (id >= FIRST_TUNABLE || !values[id])
        return false;
    parse(parser, id >= BIND_TO_CORE ? vmi_policy_parse_binding : vmi_policy_parse_map, values[id]);
    return true;
}

bool apply_to_placement(const struct parser *parser)
{
    struct arguments *arguments = parser->arguments;
    struct vmi_policy *policy = &arguments->policy;
    int id = parser->match.option->id;
    if (id >= MAP_BY && id <= RANK_FILE && id != RANKS_PER_HOST)
        check_same_for_all(parser, id);
    switch (id) {
    case MAP_BY:
        parse(parser, vmi_policy_parse_map, text_of(parser));
        break;
    case BIND_TO:
        parse(parser, vmi_policy_parse_binding, text_of(parser));
        break;
    case RANK_BY:
        parse(parser, vmi_policy_parse_order, text_of(parser));
        break;
    case RANKS_PER_HOST:
        arguments->ranks_per_host = (uint32_t) count_of(parser, 1, VMI_RANK_LIMIT);
        break;
    case RANKS_PER_PACKAGE:
        policy->map = (struct vmi_objects){VMI_LEVEL_PACKAGE, 1};
        policy->ranks_per_object = (uint32_t) count_of(parser, 1, VMI_RANK_LIMIT);
        break;
    case CPUS_PER_RANK:
        policy->cpus_per_rank = (uint32_t) count_of(parser, 1, VMI_RANK_LIMIT);
        break;
    case RANK_FILE:
        policy->rank_file = vmi_text_copy(text_of(parser));
        break;
    case THREADS_AS_CPUS:
        policy->threads_are_cpus = true;
        break;
    case REPORT_BINDINGS:
        policy->reports = true;
        break;
    case OVERSUBSCRIBE:
        policy->oversubscribes = true;
        break;
    case NO_OVERSUBSCRIBE:
        policy->keeps_to_slots = true;
        break;
    case NO_LOCAL:
        policy->avoids_own_host = true;
        break;
    case UNIVERSE_SIZE:
        arguments->universe_size = universe_size_of(parser);
        break;
    default:
        return apply_old_name(parser, id);
    }
    return true;
}

static const char *find_conflict(const struct parser *parser)
{
    const struct arguments *arguments = parser->arguments;
    const struct vmi_policy *policy = &arguments->policy;
    bool maps = policy->map.level != VMI_LEVEL_HOST || policy->spread != VMI_SPREAD_FILL ||
                policy->ranks_per_object || policy->cpus_per_rank || arguments->ranks_per_host;
    if (policy->rank_file && (maps || policy->order != VMI_ORDER_MAPPED || policy->avoids_own_host))
        return "a rank file places every rank; leave out -map-by, -rank-by, -ppn and -nolocal";
    if (policy->cpus_per_rank && policy->binding >= VMI_BIND_OBJECT &&
        (policy->bind.level < VMI_LEVEL_CORE || policy->bind.width > 1))
        return "PE=N binds each rank to N cores or hwthreads; leave out -bind-to";
    if ((parser->given[RANKS_PER_PACKAGE] || parser->given[ONE_PER_HOST]) &&
        policy->ranks_per_object == 0)
        return "-map-by would undo -npersocket or -pernode; write -map-by ppr:N:OBJECT";
    if (policy->oversubscribes && policy->keeps_to_slots)
        return "-oversubscribe and -nooversubscribe are both given";
    return NULL;
}

void finish_placement(const struct parser *parser)
{
    struct arguments *arguments = parser->arguments;
    const char *conflict = find_conflict(parser);
    if (conflict)
        vmi_usage_error(&parser->command, "%s", conflict);
    const char *text = getenv("MPIEXEC_UNIVERSE_SIZE");
    uint64_t size = arguments->universe_size;
    struct vmi_error error;
    if (!parser->given[UNIVERSE_SIZE] && text && *text &&
        vmi_parse_count(text, 1, VMI_RANK_LIMIT, &size, &error) != VMI_OK)
        vmi_usage_error(&parser->command, "MPIEXEC_UNIVERSE_SIZE: %s", error.text);
    arguments->universe_size = (uint32_t) size;
}
