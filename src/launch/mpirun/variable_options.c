/* Options for the ranks' environment, and for the tunables that travel in it. */
#include "launch/mpirun/parser.h"

#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

static void add_setting(const struct parser *parser, struct vmi_words *settings)
{
    const char *name = parser->match.values[0], *value = parser->match.values[1];
    if (*name == '\0' || *name == '=')
        reject(parser, "the variable has no name");
    if (strchr(name, '=')) {
        vmi_words_put(settings, name);
    } else if (value || getenv(name)) {
        vmi_words_set(settings, name, value ? value : getenv(name));
    } else {
        remark(parser, "-x %s has no effect, since it is not set", name);
    }
}

static void set_inheritance(const struct parser *parser, bool all,
                            struct vmi_inheritance *inheritance)
{
    inheritance->kind = all ? VMI_INHERIT_ALL : VMI_INHERIT_LISTED;
    if (!parser->match.values[0]) {
        vmi_words_free(&inheritance->names);
        return;
    }
    char *list = vmi_text_copy(text_of(parser)), *rest = NULL;
    if (strchr(list, '='))
        reject(parser, "takes only names; give a value with -genv or -env");
    for (const char *name = strtok_r(list, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest))
        vmi_words_add(&inheritance->names, name);
    free(list);
}

bool apply_to_variables(struct parser *parser, struct vmi_program *program)
{
    struct arguments *arguments = parser->arguments;
    int id = parser->match.option->id;
    if (id == ENV || (id == EXPORT && parser->in_app_file))
        add_setting(parser, &program->settings);
    else if (id == GLOBAL_ENV || id == EXPORT)
        add_setting(parser, &arguments->settings);
    else if (id >= ENV_ALL && id <= ENV_LIST)
        set_inheritance(parser, id == ENV_ALL, &program->inheritance);
    else if (id >= GLOBAL_ENV_ALL && id <= GLOBAL_ENV_LIST)
        set_inheritance(parser, id == GLOBAL_ENV_ALL, &arguments->inheritance);
    else
        return false;
    return true;
}

void flag_tunable(struct parser *parser, const struct vmi_tunable *tunable, const char *value)
{
    struct vmi_error error;
    if (vmi_tunable_export(tunable, value, &error) != VMI_OK)
        vmi_usage_error(&parser->command, "%s", error.text);
    parser->flagged[tunable - vmi_tunables] = true;
    parser->flags[tunable - vmi_tunables] = value;
}

bool apply_to_tunables(struct parser *parser)
{
    static const char *const levels[] = {"1", "2", "3", "4"};
    int id = parser->match.option->id;
    if (id >= FIRST_TUNABLE)
        flag_tunable(parser, &vmi_tunables[id - FIRST_TUNABLE], parser->match.values[0]);
    else if (id >= VERBOSE_1 && id <= VERBOSE_4)
        flag_tunable(parser, vmi_tunable_find("verbose", NULL), levels[id - VERBOSE_1]);
    else
        return false;
    return true;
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
            vmi_usage_error(&parser->command, "%s: %s", variable.text, error.text);
    }
}

void load_tunables(struct parser *parser)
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
    vmi_status status = parser->is_of_site ? vmi_config_load_and_pass_on(&arguments->config, &error)
                                           : vmi_config_load_and_carry(&arguments->config, &error);
    if (status != VMI_OK)
        vmi_usage_error(&parser->command, "%s", error.text);
}
