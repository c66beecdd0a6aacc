/* Takes the command line apart into programs, and passes each option to the file that knows it. */
#include "launch/mpirun/parser.h"

#include "launch/app_file.h"
#include "profile/service.h"
#include "util/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_SYNC_TIMEOUT = 300, DEFAULT_GRACE = 3, SECONDS_LIMIT = INT32_MAX };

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

static char *absolute_directory(const struct parser *parser, const char *path)
{
    if (path && path[0] == '/')
        return vmi_text_copy(path);
    char *here = get_current_dir_name();
    if (!here)
        vmi_usage_error(&parser->command,
                        "cannot name the working directory: %s. Give -wdir a full path.",
                        strerror(errno));
    char *absolute = path ? vmi_text_format("%s/%s", here, path) : vmi_text_copy(here);
    free(here);
    return absolute;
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
        program->directory = absolute_directory(parser, text_of(parser));
        return true;
    case SEARCH_PATH:
        program->search_path = vmi_text_copy(text_of(parser));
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

static void add_mca_setting(struct parser *parser)
{
    const char *name = text_of(parser);
    if (strchr(name, '='))
        reject(parser, "write NAME VALUE, as two words");
    vmi_words_set(&parser->mca, name, parser->match.values[1]);
}

static void apply_to_job(struct parser *parser, struct arguments *arguments)
{
    switch (parser->match.option->id) {
    case APP_FILE:
        if (parser->app_file)
            reject(parser, "a job has only one such file");
        parser->app_file = text_of(parser);
        break;
    case MCA:
        add_mca_setting(parser);
        break;
    case QUIET:
        parser->quiet = true;
        break;
    case RUN_AS_ROOT:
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
    case GRID_FILE:
        reject(parser, "belongs on the command line, before the first program");
    case LOGIN:
    case LOGIN_SHELL:
    case SUBMIT:
        reject(parser, "is for a site of a grid file; name that file with -grid");
    case DEBUGGER:
        arguments->debugger = DEBUGGER_GDB + keyword_of(parser, text_of(parser), "gdb totalview");
        break;
    case TOTALVIEW:
        arguments->debugger = DEBUGGER_TOTALVIEW;
        break;
    case PROFILE_SERVER:
        arguments->profile_server = text_of(parser);
        break;
    default:
        apply_to_tunables(parser);
    }
}

static void apply_option(struct parser *parser)
{
    struct arguments *arguments = parser->arguments;
    struct vmi_program *program = &arguments->programs[arguments->program_count];
    if (!apply_to_program(parser, program) && !apply_to_variables(parser, program) &&
        !apply_to_placement(parser) && !apply_to_output(parser) && !apply_to_start(parser) &&
        !apply_to_grid(parser, &arguments->grid) && !apply_to_files(parser, &arguments->files))
        apply_to_job(parser, arguments);
    int id = parser->match.option->id;
    if (id < FIRST_TUNABLE) {
        parser->given[id] = parser->match.values[0] ? parser->match.values[0] : "";
        parser->given_with[id] = arguments->program_count;
    }
}

/* Makes room for the next program, whose options may come before it is known to exist. */
static void open_part(struct parser *parser)
{
    struct arguments *arguments = parser->arguments;
    uint32_t part = arguments->program_count;
    arguments->programs =
        vmi_reallocate(arguments->programs, part + 1, sizeof *arguments->programs);
    arguments->host_lists =
        vmi_reallocate(arguments->host_lists, part + 1, sizeof(struct vmi_hosts *));
    arguments->programs[part] = (struct vmi_program){.search_path = ""};
    arguments->host_lists[part] = part > 0 ? arguments->host_lists[part - 1] : NULL;
    parser->part_has_hosts = false;
}

static void close_part(struct parser *parser, const char *place)
{
    struct arguments *arguments = parser->arguments;
    uint32_t part = arguments->program_count++;
    struct vmi_program *program = &arguments->programs[part];
    if (program->command.count == 0 && arguments->grid.check)
        vmi_words_add(&program->command, "-grid-check");
    if (program->command.count == 0)
        vmi_usage_error(&parser->command, "no program is named%s. See %s -help.", place,
                        program_invocation_short_name);
    if (!program->directory)
        program->directory = part > 0 ? program[-1].directory : absolute_directory(parser, NULL);
    open_part(parser);
}

/* Reads parts with colons between them: options, a program, and its arguments. If the last has only
 * options, it stays open and this returns false. */
static bool parse_parts(struct parser *parser, int count, char **words)
{
    struct arguments *arguments = parser->arguments;
    for (parser->index = 0;; parser->index++) {
        const char *place = parser->index > 0 ? " after the colon" : "";
        while (mpirun_option_next(&parser->command, count, words, &parser->index, &parser->match))
            apply_option(parser);
        if (parser->index == count && !*place)
            return false;
        struct vmi_words *command = &arguments->programs[arguments->program_count].command;
        for (; parser->index < count && strcmp(words[parser->index], ":") != 0; parser->index++)
            vmi_words_add(command, words[parser->index]);
        close_part(parser, place);
        if (parser->index == count)
            return true;
    }
}

static void take_defaults(struct vmi_program *program, const struct vmi_program *defaults)
{
    struct vmi_words settings = {0};
    vmi_words_add_all(&settings, defaults->settings.items);
    for (size_t i = 0; i < program->settings.count; i++)
        vmi_words_put(&settings, program->settings.items[i]);
    vmi_words_free(&program->settings);
    program->settings = settings;
    if (program->count == 0)
        program->count = defaults->count;
    if (!*program->search_path)
        program->search_path = defaults->search_path;
    if (program->inheritance.kind == VMI_INHERIT_AS_JOB)
        program->inheritance = defaults->inheritance;
}

static void parse_app_file(struct parser *parser)
{
    const char *name = parser->command.name, *path = parser->app_file;
    if (parser->arguments->program_count > 0)
        vmi_usage_error(&parser->command, "%s has the programs, so the command line can name none",
                        path);
    /* Options keep pointers to its words. */
    static struct vmi_app_file file;
    struct vmi_error error;
    if (vmi_app_file_load(path, "program", &file, &error) != VMI_OK)
        vmi_usage_error(&parser->command, "%s", error.text);
    /* What the command line says of a program holds for every line that does not. */
    struct vmi_program *first = parser->arguments->programs, defaults = *first;
    *first = (struct vmi_program){.directory = defaults.directory, .search_path = ""};
    parser->in_app_file = true;
    parser->part_has_hosts = false; /* those of the first line replace the command line's */
    for (size_t i = 0; i < file.count; i++) {
        const struct vmi_app_line *line = &file.lines[i];
        char *place = vmi_text_format("%s: %s:%u", name, path, line->number);
        parser->command.name = place;
        size_t count = line->words.count;
        /* Some end each line with the colon that it stands for. */
        count -= strcmp(line->words.items[count - 1], ":") == 0;
        if (!parse_parts(parser, (int) count, line->words.items) && i + 1 == file.count)
            close_part(parser, "");
        parser->command.name = name;
        free(place);
    }
    for (uint32_t i = 0; i < parser->arguments->program_count; i++)
        take_defaults(&parser->arguments->programs[i], &defaults);
    vmi_words_free(&defaults.settings);
}

static uint64_t timeout_from_environment(const struct parser *parser)
{
    const char *text = getenv("MPIEXEC_TIMEOUT");
    uint64_t seconds = 0;
    struct vmi_error error;
    /* To MPICH's launcher, -1 means none. */
    if (text && *text && strcmp(text, "-1") != 0 &&
        vmi_parse_count(text, 0, SECONDS_LIMIT, &seconds, &error) != VMI_OK)
        vmi_usage_error(&parser->command, "MPIEXEC_TIMEOUT: %s", error.text);
    return seconds;
}

static void finish_job(const struct parser *parser)
{
    struct arguments *arguments = parser->arguments;
    struct vmi_error error;
    struct vmi_host_port server;
    if (arguments->timeout == UINT64_MAX)
        arguments->timeout = timeout_from_environment(parser);
    arguments->profile_server = vmi_profile_server(arguments->profile_server);
    if (arguments->profile_server &&
        vmi_host_port_parse(arguments->profile_server, 1, &server, &error) != VMI_OK)
        vmi_usage_error(&parser->command, "-profile-server: %s", error.text);
    arguments->grid.sync_timeout = arguments->sync_timeout;
    arguments->grid.config = &arguments->config;
    if (arguments->in_grid && vmi_subjob_validate(&arguments->grid, &error) != VMI_OK)
        vmi_usage_error(&parser->command, "%s", error.text);
}

void arguments_parse(const char *name, int argc, char **argv, bool is_of_site,
                     struct arguments *arguments)
{
    *arguments = (struct arguments){
        .timeout = UINT64_MAX,
        .sync_timeout = DEFAULT_SYNC_TIMEOUT,
        .grace = DEFAULT_GRACE,
    };
    struct parser parser = {
        .command.name = name,
        .command.usage =
            "[OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM [ARGUMENT...]]...",
        .command.summary =
            "Runs an MPI job on this host, on a cluster, across the sites of a grid, or as one "
            "site's part of a grid "
            "job. Each tunable is also an environment variable: -eagerlen is VMI_EAGERLEN.",
        .arguments = arguments,
        .is_of_site = is_of_site,
    };
    parser.command.options = mpirun_options(&parser.command.option_count);
    if (names_grid_file(&parser, argc - 1, argv + 1)) {
        parse_grid_file(&parser, argc - 1, argv + 1);
        finish_job(&parser);
        return;
    }
    open_part(&parser);
    bool has_program = parse_parts(&parser, argc - 1, argv + 1);
    if (parser.app_file)
        parse_app_file(&parser);
    else if (!has_program)
        close_part(&parser, "");
    apply_mca_settings(&parser);
    finish_placement(&parser);
    finish_start(&parser);
    load_tunables(&parser);
    finish_job(&parser);
    vmi_words_free(&parser.mca);
}
