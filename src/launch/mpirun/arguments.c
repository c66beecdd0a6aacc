#include "launch/mpirun/arguments.h"

#include "profile/service.h"
#include "util/base.h"
#include "util/config/tunables.h"
#include "util/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum option_id {
    RANKS,
    HOSTS,
    HOST_FILE,
    RANKS_PER_HOST,
    DIRECTORY,
    SEARCH_PATH,
    ENV,
    GLOBAL_ENV,
    EXPORT,
    BIND_TO,
    LABEL,
    REMOTE_SHELL,
    FORCE_SHELL,
    PRELOAD,
    SYNC_TIMEOUT,
    TIMEOUT,
    GRACE,
    VERBOSE_1,
    VERBOSE_2,
    VERBOSE_3,
    VERBOSE_4,
    DEBUGGER,
    TOTALVIEW,
    PROFILE_SERVER,
    GRID_SECRET,
    SITE,
    /* Each of these makes a grid job. */
    GRID_PROCS,
    GRID_CRM,
    GRID_KEY,
    GRID_ROOT,
    GRID_CHECK,
    ALLOCATOR,
    GATEWAY,
    GATEWAY_ADDRESS,
    FIRST_TUNABLE,
};

enum { DEFAULT_SYNC_TIMEOUT = 300, DEFAULT_GRACE = 3, SECONDS_LIMIT = INT32_MAX };

static const struct vmi_option own_options[] = {
    {"np n", "N", "Ranks to start (default: one for each core or slot)", RANKS},
    {"host hosts H", "A,B:2", "Hosts and their slots (default: this host, or Slurm's)", HOSTS},
    {"machinefile hostfile f", "FILE", "Take the hosts from a file", HOST_FILE},
    {"ppn npernode", "N", "Ranks on each host, in place of its slots", RANKS_PER_HOST},
    {"wdir wd", "DIR", "Working directory (default: this one)", DIRECTORY},
    {"path", "DIR:DIR", "Look for this program there, before PATH", SEARCH_PATH},
    {"env", "NAME VALUE", "Set a variable for this program", ENV},
    {"genv", "NAME VALUE", "Set a variable for every program", GLOBAL_ENV},
    {"x", "NAME[=VALUE]", "Set or pass on a variable for every program", EXPORT},
    {"bind-to", "auto|core|none", "Give each rank a share of the cores, one core, or all", BIND_TO},
    {"l prepend-rank", "", "Start each line of output with its rank", LABEL},
    {"rsh", "COMMAND", "Remote shell, run as COMMAND HOST WORDS... (default: ssh)", REMOTE_SHELL},
    {"force-shell", "", "Use the remote shell even inside Slurm", FORCE_SHELL},
    {"preload", "", "Put our MPI libraries ahead of those in the program's RPATH", PRELOAD},
    {"job-sync-timeout", "S", "Time for all ranks to start; 0 for ever (default: 300)",
     SYNC_TIMEOUT},
    {"timeout", "S", "End the job after this long (default: MPIEXEC_TIMEOUT)", TIMEOUT},
    {"grace", "S", "Time for ranks to end after SIGINT, SIGTERM or SIGHUP (default: 3)", GRACE},
    {"v", "", "Show start-up; -vv adds warnings, -vvv errors, and -vvvv debugging", VERBOSE_1},
    {"vv", "", NULL, VERBOSE_2},
    {"vvv", "", NULL, VERBOSE_3},
    {"vvvv", "", NULL, VERBOSE_4},
    {"debugger", "gdb|totalview", "Run under a debugger", DEBUGGER},
    {"tv", "", "The same as -debugger totalview", TOTALVIEW},
    {"profile-server", "HOST[:PORT]", "Send the profile to this vmiprofile", PROFILE_SERVER},
    {"grid-procs", "N", "Ranks of a grid job, at all its sites", GRID_PROCS},
    {"grid-crm", "HOST[:PORT]", "The CRM at which its subjobs meet (default port: 7777)", GRID_CRM},
    {"key", "NAME", "Its name, the same at every site", GRID_KEY},
    {"grid-secret", "FILE", "The shared secret (default: ~/.vmi/secret)", GRID_SECRET},
    {"site", "NAME", "This site's label (default: its first host)", SITE},
    {"grid-root", "", "This subjob holds rank 0", GRID_ROOT},
    {"grid-check", "", "Join and test the routes between the sites; run no program", GRID_CHECK},
    {"allocator-uri", "URI", "How ranks are dealt to sites: default, random or mincut", ALLOCATOR},
    {"gateway", "HOST[:PORT]", "Leave the site through this vmi_gateway", GATEWAY},
    {"gateway-address", "HOST:PORT", "Where other sites reach our gateway", GATEWAY_ADDRESS},
};

static struct vmi_option options[VMI_COUNT_OF(own_options) + VMI_TUNABLES];

static struct vmi_command command = {
    .usage = "[OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM [ARGUMENT...]]...",
    .summary = "Runs an MPI job on this host, on a cluster, or as one site's part of a grid job. "
               "Each tunable is also an environment variable: -eagerlen is VMI_EAGERLEN.",
};

struct parser {
    struct arguments *arguments;
    int index;
    struct vmi_option_match match;
    bool part_has_hosts;
    /* Flags beat -genv wherever they stand, so they are exported last. */
    bool flagged[VMI_TUNABLES];
    const char *flags[VMI_TUNABLES];
};

static _Noreturn void reject(const struct parser *parser, const char *reason)
{
    const char *names = parser->match.option->names;
    vmi_usage_error(&command, "-%.*s: %s", (int) strcspn(names, " "), names, reason);
}

static uint64_t count_of(const struct parser *parser, uint64_t least, uint64_t most)
{
    uint64_t count = 0;
    struct vmi_error error;
    if (vmi_parse_count(parser->match.values[0], least, most, &count, &error) != VMI_OK)
        reject(parser, error.text);
    return count;
}

static int choice_of(const struct parser *parser, const char *words)
{
    const char *value = parser->match.values[0];
    int index = vmi_word_index(words, value, strlen(value), true);
    if (index < 0)
        reject(parser,
               vmi_text_format("\"%s\" is not one of %s", value, parser->match.option->arguments));
    return index;
}

static const char *text_of(const struct parser *parser)
{
    const char *value = parser->match.values[0];
    if (value[strspn(value, " \t")] == '\0')
        reject(parser, vmi_text_format("needs %s", parser->match.option->arguments));
    return value;
}

static void add_hosts(struct parser *parser,
                      vmi_status (*add)(struct vmi_hosts *, const char *, struct vmi_error *))
{
    struct arguments *arguments = parser->arguments;
    struct vmi_hosts **list = &arguments->host_lists[arguments->program_count];
    if (!parser->part_has_hosts)
        *list = vmi_allocate_zeroed(1, sizeof **list);
    parser->part_has_hosts = true;
    struct vmi_error error;
    if (add(*list, parser->match.values[0], &error) != VMI_OK)
        reject(parser, error.text);
}

static void add_setting(struct parser *parser, struct vmi_words *settings)
{
    const char *name = parser->match.values[0], *value = parser->match.values[1];
    if (*name == '\0' || *name == '=')
        reject(parser, "the variable has no name");
    if (strchr(name, '=')) {
        /* "-env A=B" is one word short, so give back the word that was taken for its value. */
        parser->index -= value != NULL;
        vmi_words_put(settings, name);
    } else if (value || getenv(name)) {
        vmi_words_set(settings, name, value ? value : getenv(name));
    } else {
        reject(parser, vmi_text_format("%s is not set; write -x %s=VALUE", name, name));
    }
}

static char *absolute_directory(const char *path)
{
    if (path && path[0] == '/')
        return vmi_text_copy(path);
    char *here = get_current_dir_name();
    if (!here)
        vmi_usage_error(&command, "cannot name the working directory: %s. Give -wdir a full path.",
                        strerror(errno));
    char *absolute = path ? vmi_text_format("%s/%s", here, path) : vmi_text_copy(here);
    free(here);
    return absolute;
}

static void flag_tunable(struct parser *parser, const struct vmi_tunable *tunable,
                         const char *value)
{
    struct vmi_error error;
    if (vmi_tunable_export(tunable, value, &error) != VMI_OK)
        vmi_usage_error(&command, "%s", error.text);
    parser->flagged[tunable - vmi_tunables] = true;
    parser->flags[tunable - vmi_tunables] = value;
}

static bool apply_to_program(struct parser *parser, struct vmi_program *program)
{
    switch (parser->match.option->id) {
    case RANKS:
        program->count = (uint32_t) count_of(parser, 1, VMI_RANK_LIMIT);
        return true;
    case HOSTS:
        add_hosts(parser, vmi_hosts_parse);
        return true;
    case HOST_FILE:
        add_hosts(parser, vmi_hosts_load);
        return true;
    case DIRECTORY:
        program->directory = absolute_directory(text_of(parser));
        return true;
    case SEARCH_PATH:
        program->search_path = vmi_text_copy(text_of(parser));
        return true;
    case ENV:
        add_setting(parser, &program->settings);
        return true;
    default:
        return false;
    }
}

static bool apply_to_grid(const struct parser *parser, struct vmi_subjob_request *grid)
{
    const char **texts[FIRST_TUNABLE] = {
        [GRID_SECRET] = &grid->secret_file,
        [SITE] = &grid->site,
        [GRID_CRM] = &grid->crm,
        [GRID_KEY] = &grid->key,
        [ALLOCATOR] = &grid->allocator_uri,
        [GATEWAY] = &grid->gateway,
        [GATEWAY_ADDRESS] = &grid->gateway_address,
    };
    int id = parser->match.option->id;
    if (id < GRID_SECRET || id >= FIRST_TUNABLE)
        return false;
    if (texts[id])
        *texts[id] = text_of(parser);
    if (id == GRID_PROCS)
        grid->total_ranks = (uint32_t) count_of(parser, 1, VMI_RANK_LIMIT);
    grid->root |= id == GRID_ROOT;
    grid->check |= id == GRID_CHECK;
    parser->arguments->in_grid |= id >= GRID_PROCS;
    return true;
}

static void apply_to_job(struct parser *parser, struct arguments *arguments)
{
    static const char *const levels[] = {"1", "2", "3", "4"};
    int id = parser->match.option->id;
    switch (id) {
    case RANKS_PER_HOST:
        arguments->ranks_per_host = (uint32_t) count_of(parser, 1, VMI_RANK_LIMIT);
        break;
    case GLOBAL_ENV:
    case EXPORT:
        add_setting(parser, &arguments->settings);
        break;
    case BIND_TO:
        arguments->binding = choice_of(parser, "auto core none");
        break;
    case LABEL:
        arguments->label_lines = true;
        break;
    case REMOTE_SHELL:
        arguments->remote_shell = text_of(parser);
        break;
    case FORCE_SHELL:
        arguments->force_shell = true;
        break;
    case PRELOAD:
        arguments->preload = true;
        break;
    case SYNC_TIMEOUT:
        arguments->sync_timeout = count_of(parser, 0, SECONDS_LIMIT);
        break;
    case TIMEOUT:
        arguments->timeout = count_of(parser, 0, SECONDS_LIMIT);
        break;
    case GRACE:
        arguments->grace = count_of(parser, 0, SECONDS_LIMIT);
        break;
    case VERBOSE_1:
    case VERBOSE_2:
    case VERBOSE_3:
    case VERBOSE_4:
        flag_tunable(parser, vmi_tunable_find("verbose", NULL), levels[id - VERBOSE_1]);
        break;
    case DEBUGGER:
        arguments->debugger = DEBUGGER_GDB + choice_of(parser, "gdb totalview");
        break;
    case TOTALVIEW:
        arguments->debugger = DEBUGGER_TOTALVIEW;
        break;
    case PROFILE_SERVER:
        arguments->profile_server = text_of(parser);
        break;
    default:
        flag_tunable(parser, &vmi_tunables[id - FIRST_TUNABLE], parser->match.values[0]);
    }
}

/* Reads options, a program and its arguments, up to a colon or the end. */
static void parse_part(struct parser *parser, int argc, char **argv)
{
    struct arguments *arguments = parser->arguments;
    uint32_t part = arguments->program_count;
    struct vmi_program *program = &arguments->programs[part];
    program->search_path = "";
    parser->part_has_hosts = false;
    if (part > 0)
        arguments->host_lists[part] = arguments->host_lists[part - 1];
    while (vmi_options_next(&command, argc, argv, &parser->index, &parser->match))
        if (!apply_to_program(parser, program) && !apply_to_grid(parser, &arguments->grid))
            apply_to_job(parser, arguments);
    for (; parser->index < argc && strcmp(argv[parser->index], ":") != 0; parser->index++)
        vmi_words_add(&program->command, argv[parser->index]);
    if (program->command.count == 0 && arguments->grid.check)
        vmi_words_add(&program->command, "-grid-check");
    if (program->command.count == 0)
        vmi_usage_error(&command, "no program is named%s. See %s -help.",
                        part > 0 ? " after the colon" : "", command.name);
    if (!program->directory)
        program->directory = part > 0 ? program[-1].directory : absolute_directory(NULL);
    arguments->program_count++;
}

/* mpirun has to see the tunables that its ranks will. */
static void adopt_tunables(struct vmi_words *settings)
{
    for (size_t i = settings->count; i-- > 0;) {
        if (strncmp(settings->items[i], "VMI_", strlen("VMI_")) != 0)
            continue;
        char *assignment = vmi_text_copy(settings->items[i]);
        vmi_words_unset(settings, assignment);
        putenv(assignment);
    }
}

/* One of several programs may have tunables of its own, but not against a flag. */
static void check_own_tunables(const struct parser *parser, struct vmi_words *settings)
{
    for (size_t i = 0; i < VMI_TUNABLES; i++) {
        const struct vmi_tunable_text variable = vmi_tunable_variable(&vmi_tunables[i]);
        if (parser->flagged[i])
            vmi_words_unset(settings, variable.text);
        const char *value = vmi_words_get(settings, variable.text);
        struct vmi_config scratch;
        struct vmi_error error;
        if (value && *value &&
            vmi_tunable_assign(&vmi_tunables[i], value, VMI_ALL_CLASSES, &scratch, &error) !=
                VMI_OK)
            vmi_usage_error(&command, "%s: %s", variable.text, error.text);
    }
}

static void load_tunables(struct parser *parser)
{
    struct arguments *arguments = parser->arguments;
    adopt_tunables(&arguments->settings);
    if (arguments->program_count == 1)
        adopt_tunables(&arguments->programs->settings);
    for (uint32_t part = 0; part < arguments->program_count; part++)
        check_own_tunables(parser, &arguments->programs[part].settings);
    for (size_t i = 0; i < VMI_TUNABLES; i++)
        if (parser->flagged[i])
            flag_tunable(parser, &vmi_tunables[i], parser->flags[i]);
    struct vmi_error error;
    if (vmi_config_load_and_carry(&arguments->config, &error) != VMI_OK)
        vmi_usage_error(&command, "%s", error.text);
}

static uint64_t timeout_from_environment(void)
{
    const char *text = getenv("MPIEXEC_TIMEOUT");
    uint64_t seconds = 0;
    struct vmi_error error;
    /* To MPICH's launcher, -1 means none. */
    if (text && *text && strcmp(text, "-1") != 0 &&
        vmi_parse_count(text, 0, SECONDS_LIMIT, &seconds, &error) != VMI_OK)
        vmi_usage_error(&command, "MPIEXEC_TIMEOUT: %s", error.text);
    return seconds;
}

static void check_services(struct arguments *arguments)
{
    struct vmi_error error;
    struct vmi_host_port server;
    arguments->profile_server = vmi_profile_server(arguments->profile_server);
    if (arguments->profile_server &&
        vmi_host_port_parse(arguments->profile_server, 1, &server, &error) != VMI_OK)
        vmi_usage_error(&command, "-profile-server: %s", error.text);
    arguments->grid.sync_timeout = arguments->sync_timeout;
    arguments->grid.config = &arguments->config;
    if (arguments->in_grid && vmi_subjob_validate(&arguments->grid, &error) != VMI_OK)
        vmi_usage_error(&command, "%s", error.text);
}

const struct vmi_option *arguments_options(size_t *count)
{
    memcpy(options, own_options, sizeof own_options);
    vmi_tunable_options(FIRST_TUNABLE, options + VMI_COUNT_OF(own_options));
    *count = VMI_COUNT_OF(options);
    return options;
}

void arguments_parse(const char *name, int argc, char **argv, struct arguments *arguments)
{
    command.name = name;
    command.options = arguments_options(&command.option_count);
    *arguments = (struct arguments){
        .programs = vmi_allocate_zeroed((size_t) argc, sizeof *arguments->programs),
        .host_lists = vmi_allocate_zeroed((size_t) argc, sizeof(struct vmi_hosts *)),
        .remote_shell = "ssh",
        .timeout = UINT64_MAX,
        .sync_timeout = DEFAULT_SYNC_TIMEOUT,
        .grace = DEFAULT_GRACE,
    };
    struct parser parser = {.arguments = arguments};
    do {
        parser.index++; /* past our own name, or a colon */
        parse_part(&parser, argc, argv);
    } while (parser.index < argc);
    if (arguments->timeout == UINT64_MAX)
        arguments->timeout = timeout_from_environment();
    load_tunables(&parser);
    check_services(arguments);
}
