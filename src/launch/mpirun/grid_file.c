/* -grid: makes a plan for each site, from the command line and then the site's line of the file.
 * Most options only pass through, and the site's mpirun judges their values. */
#include "launch/mpirun/parser.h"

#include "launch/app_file.h"
#include "launch/transfer/transfer.h"
#include "util/base.h"
#include "util/memory.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SECONDS_LIMIT = INT32_MAX };

/* The rest of our environment describes this machine, or is no business of the sites'. */
static const char *const passed_variables[] = {"VMI_*", "MPIEXEC_*", "MPIR_CVAR_*", "OMP_*"};

static bool next_option(struct parser *parser, int count, char **words)
{
    return mpirun_option_next(&parser->command, count, words, &parser->index, &parser->match);
}

static void split_command(const struct parser *parser, struct vmi_words *words)
{
    struct vmi_error error;
    vmi_words_free(words);
    if (vmi_command_split(text_of(parser), words, &error) != VMI_OK)
        reject(parser, error.text);
}

static bool has_word_starting(const struct vmi_words *words, const char *start)
{
    for (size_t i = 1; i < words->count; i++)
        if (strncmp(words->items[i], start, strlen(start)) == 0)
            return true;
    return false;
}

/* These would leave a job in the queue that we can neither talk to nor cancel. */
static void check_submit(const struct parser *parser, const struct vmi_words *submit)
{
    const char *program = basename(submit->items[0]);
    if (strcmp(program, "sbatch") == 0)
        reject(parser, "sbatch does not stay with its job. Use salloc, with the same options");
    if (vmi_word_index("bsub qsub", program, strlen(program), false) >= 0 &&
        !has_word_starting(submit, "-I"))
        reject(parser, "the command must stay with its job. Add -I");
}

static const char *login_of(const struct parser *parser)
{
    const char *login = text_of(parser);
    if (*login == '-' || strpbrk(login, " \t") || !vmi_grid_name_is_valid(login))
        reject(parser, "takes one destination, such as user@host. Put the remote shell's options "
                       "in its configuration, or in -login-shell");
    return login;
}

/* A login starts in the home directory. */
static const char *path_at_site(const struct parser *parser)
{
    const char *path = text_of(parser);
    return path[0] == '~' && (path[1] == '/' || !path[1]) ? vmi_text_format(".%s", path + 1) : path;
}

static void add_option(struct site_plan *site, const char *name, const char *value)
{
    vmi_words_add_all(&site->arguments, (char *[]){(char *) name, (char *) value, NULL});
}

/* As a setting for the ranks, since the site's mpirun needs its own PATH and the like. */
static bool pass_variable(struct site_plan *site, const char *option, const char *name)
{
    const char *value = strchr(name, '=') ? NULL : getenv(name);
    if (!value)
        return false;
    char *assignment = vmi_text_format("%s=%s", name, value);
    add_option(site, option, assignment);
    free(assignment);
    return true;
}

/* Returns whether that has taken the option's place. */
static bool pass_named_variables(const struct parser *parser, struct site_plan *site)
{
    int id = parser->match.option->id;
    if (id == GLOBAL_ENV_ALL || id == ENV_ALL)
        reject(parser,
               "each site has its own environment. Name the variables with -x or -genvlist");
    if (id != GLOBAL_ENV_LIST && id != ENV_LIST)
        return id == EXPORT && pass_variable(site, "-x", parser->match.values[0]);
    char *list = vmi_text_copy(text_of(parser)), *rest = NULL;
    for (const char *name = strtok_r(list, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest))
        pass_variable(site, id == ENV_LIST ? "-env" : "-genv", name);
    free(list);
    return false;
}

static void check_tunable(const struct parser *parser, struct site_plan *site)
{
    const struct vmi_tunable *tunable = &vmi_tunables[parser->match.option->id - FIRST_TUNABLE];
    struct vmi_error error;
    if (parser->match.values[0] &&
        vmi_tunable_assign(tunable, parser->match.values[0], VMI_ALL_CLASSES, &site->config,
                           &error) != VMI_OK)
        reject(parser, error.text);
}

/* Returns whether the site's mpirun is to get the option. */
static bool apply_to_site(const struct parser *parser, struct site_plan *site)
{
    switch (parser->match.option->id) {
    case LOGIN:
        site->login = login_of(parser);
        return false;
    case LOGIN_SHELL:
        split_command(parser, &site->login_shell);
        return false;
    case REMOTE_SHELL:
        site->remote_shell = text_of(parser);
        return true;
    case SUBMIT:
        split_command(parser, &site->submit);
        check_submit(parser, &site->submit);
        return false;
    case SITE:
        site->name = text_of(parser);
        if (!vmi_grid_name_is_valid(site->name))
            reject(parser, "takes a name of 1 to 255 printable characters");
        return false;
    case DIRECTORY:
        site->directory = text_of(parser);
        site->remote_directory = path_at_site(parser);
        return false;
    case PREFIX:
        site->prefix = path_at_site(parser);
        return false;
    case GATEWAY:
        site->has_standing_gateway = true;
        return true;
    case GRID_FILE:
    case PROFILE_SERVER:
        return false;
    default:
        return !pass_named_variables(parser, site) && !apply_to_files(parser, &site->files);
    }
}

static void check_place(const struct parser *parser, bool is_on_line)
{
    int id = parser->match.option->id;
    if (id == GRID_PROCS || id == GRID_CRM)
        reject(parser, "cannot go with -grid, which counts the ranks and runs a CRM of its own");
    if (id == DEBUGGER || id == TOTALVIEW)
        reject(parser, "cannot go with -grid. Start that site yourself, with -grid-crm");
    if (!is_on_line && (id == LOGIN || id == SITE || id == GRID_ROOT))
        reject(parser, "is for one site, so it belongs on its line of the grid file");
    if (is_on_line && (id == HOSTS || id == HOST_FILE) &&
        (parser->given[HOSTS] || parser->given[HOST_FILE]))
        reject(parser, "the command line already names the hosts of every site");
    if (is_on_line && (id == GRID_FILE || id == GRID_CHECK || id == GRID_KEY || id == ALLOCATOR ||
                       id == PROFILE_SERVER || id == SYNC_TIMEOUT || id == WATCH))
        reject(parser, "is for the whole job, so it belongs on the command line");
}

static void take_options(struct parser *parser, struct site_plan *site, int count, char **words,
                         bool is_on_line)
{
    for (parser->index = 0; next_option(parser, count, words);) {
        check_place(parser, is_on_line);
        bool is_tunable = parser->match.option->id >= FIRST_TUNABLE;
        if (is_tunable && is_on_line)
            check_tunable(parser, site);
        /* The command line's tunables travel as variables, with any specfile. */
        if (is_tunable ? is_on_line : apply_to_site(parser, site))
            mpirun_option_write(&parser->match, &site->arguments);
    }
}

static void name_site(const struct parser *parser, struct grid_plan *plan, struct site_plan *site)
{
    bool is_given = site->name != NULL;
    const char *user_end = site->login ? strrchr(site->login, '@') : NULL;
    if (!is_given)
        site->name = user_end ? user_end + 1 : site->login ? site->login : vmi_host_own_name();
    for (const struct site_plan *other = plan->sites; other < site; other++) {
        if (strcmp(other->name, site->name) != 0)
            continue;
        if (is_given)
            vmi_usage_error(&parser->command, "%s already names a site \"%s\"", other->place,
                            site->name);
        site->name = vmi_text_format("%.240s#%u", site->name, (unsigned) (site - plan->sites) + 1);
    }
}

/* The options of the programs after the first. Those that only we could act on come too late. */
static void take_programs(struct parser *parser, struct site_plan *site, int count, char **words)
{
    vmi_words_add(&site->arguments, "--");
    for (parser->index = 0; parser->index < count;) {
        const char *word = words[parser->index++];
        vmi_words_add(&site->arguments, word);
        if (strcmp(word, ":") != 0)
            continue;
        while (next_option(parser, count, words)) {
            int id = parser->match.option->id;
            if (id > UNIVERSE_SIZE && id < FIRST_TUNABLE)
                reject(parser, "with -grid, it goes before the first program");
            if (!pass_named_variables(parser, site))
                mpirun_option_write(&parser->match, &site->arguments);
        }
        vmi_words_add(&site->arguments, "--");
    }
}

static void finish_site(struct site_plan *site)
{
    if (site->login_shell.count == 0)
        add_shell_command(&site->login_shell, site->remote_shell ? site->remote_shell : "ssh");
    if (site->prefix && !site->login)
        add_option(site, "-prefix", site->prefix);
    for (size_t i = 0; i < site->files.staged.count; i++) {
        char *name = vmi_staged_name(site->files.staged.items[i]);
        add_option(site, "-stage", name);
        free(name);
    }
    for (size_t i = 0; i < site->files.patterns.count; i++)
        add_option(site, "-collect", site->files.patterns.items[i]);
    for (char **variable = environ; *variable; variable++)
        for (size_t i = 0; i < VMI_COUNT_OF(passed_variables); i++)
            if (fnmatch(passed_variables[i], *variable, 0) == 0)
                vmi_words_put(&site->variables, *variable);
}

static void plan_site(struct parser *parser, const struct vmi_app_line *line, int count,
                      char **words)
{
    struct grid_plan *plan = parser->arguments->plan;
    struct site_plan *site = &plan->sites[plan->site_count++];
    site->place = vmi_text_format("%s:%u", parser->given[GRID_FILE], line->number);
    site->config = parser->arguments->config;
    take_options(parser, site, count, words, false);
    int first_program = parser->index;
    const char *name = parser->command.name;
    char *place = vmi_text_format("%s: %s", name, site->place);
    parser->command.name = place;
    take_options(parser, site, (int) line->words.count, line->words.items, true);
    if ((size_t) parser->index < line->words.count)
        vmi_usage_error(&parser->command,
                        "\"%s\" is no option. A line has only options, such as -login HOST, and a "
                        "value with spaces needs quotes.",
                        line->words.items[parser->index]);
    if (plan->site_count > VMI_GRID_SITE_LIMIT)
        vmi_usage_error(&parser->command, "a job has at most %d sites", VMI_GRID_SITE_LIMIT);
    name_site(parser, plan, site);
    finish_site(site);
    parser->command.name = name;
    take_programs(parser, site, count - first_program, words + first_program);
    free(place);
}

/* What the front itself needs of the command line. */
static void apply_to_front(struct parser *parser)
{
    struct arguments *arguments = parser->arguments;
    int id = parser->match.option->id;
    if (id < FIRST_TUNABLE)
        parser->given[id] = parser->match.values[0] ? text_of(parser) : "";
    if (id == SYNC_TIMEOUT)
        arguments->sync_timeout = count_of(parser, 0, SECONDS_LIMIT);
    arguments->output.watches |= id == WATCH;
    if (id == TIMEOUT)
        arguments->timeout = count_of(parser, 0, SECONDS_LIMIT);
    parser->quiet |= id == QUIET;
    apply_to_tunables(parser);
}

bool names_grid_file(struct parser *parser, int count, char **words)
{
    for (parser->index = 0; next_option(parser, count, words);)
        if (parser->match.option->id == GRID_FILE)
            return true;
    return false;
}

void parse_grid_file(struct parser *parser, int count, char **words)
{
    struct arguments *arguments = parser->arguments;
    struct grid_plan *plan = arguments->plan = vmi_allocate_zeroed(1, sizeof *plan);
    arguments->sync_timeout = 0; /* a queue takes what it takes */
    for (parser->index = 0; next_option(parser, count, words);)
        apply_to_front(parser);
    for (int i = parser->index; i < count && strcmp(words[i], ":") != 0; i++)
        vmi_words_add(&plan->command, words[i]);
    arguments->grid.check = parser->given[GRID_CHECK] != NULL;
    if (plan->command.count == 0 && !arguments->grid.check && !parser->given[APP_FILE])
        vmi_usage_error(&parser->command, "no program is named. See %s -help.",
                        parser->command.name);
    arguments->grid.allocator_uri = parser->given[ALLOCATOR];
    arguments->grid.secret_file = parser->given[GRID_SECRET];
    arguments->profile_server = parser->given[PROFILE_SERVER];
    load_tunables(parser);
    if (!parser->given[COLLECT] && (parser->given[OUTPUT_PATTERN] || parser->given[ERROR_PATTERN] ||
                                    parser->given[OUTPUT_FOLDER]))
        remark(parser, "each site writes its own output files; -collect brings them here");

    static struct vmi_app_file file; /* the plans point to its words */
    struct vmi_error error;
    if (vmi_app_file_load(parser->given[GRID_FILE], "site", &file, &error) != VMI_OK)
        vmi_usage_error(&parser->command, "%s", error.text);
    plan->sites = vmi_allocate_zeroed(VMI_MIN(file.count, (size_t) VMI_GRID_SITE_LIMIT + 1),
                                      sizeof *plan->sites);
    for (size_t i = 0; i < file.count; i++)
        plan_site(parser, &file.lines[i], count, words);
}
