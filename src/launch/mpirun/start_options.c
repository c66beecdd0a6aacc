/* Options for how the daemons are started. */
#include "launch/mpirun/parser.h"

#include "util/memory.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SSH, RSH, LSF, GRID_ENGINE, SLURM, FORK };

bool apply_to_start(struct parser *parser)
{
    struct start_options *start = &parser->arguments->start;
    int id = parser->match.option->id;
    if (id < REMOTE_SHELL || id > PREFIX)
        return false;
    if (id == FORCE_SHELL) {
        start->choice = START_ALWAYS_BY_SHELL;
        return true;
    }
    const char *value = text_of(parser);
    if (id == LAUNCHER) {
        parser->launcher = keyword_of(parser, value, "ssh rsh lsf sge slurm fork");
        start->choice = START_ALWAYS_BY_SHELL;
        if (parser->launcher >= SLURM)
            start->choice = parser->launcher == SLURM ? START_ALWAYS_BY_SRUN : START_ALWAYS_HERE;
    } else if (id == PREFIX) {
        if (*value != '/')
            reject(parser, "needs a full path, since it is used on other hosts");
        start->prefix = value;
    }
    return true;
}

void add_shell_command(struct vmi_words *words, const char *command)
{
    if (strpbrk(command, " \t") && access(command, X_OK) != 0) {
        char *script = vmi_text_format("exec %s \"$@\"", command);
        vmi_words_add_all(words, (char *[]){"/bin/sh", "-c", script, "sh", NULL});
        free(script);
    } else {
        vmi_words_add(words, command);
    }
}

/* Open MPI splits its settings at blanks, and has other agents to try after a colon. */
static void add_split(struct vmi_words *words, const char *text)
{
    char *copy = vmi_text_copy(text ? text : ""), *rest = NULL;
    for (const char *word = strtok_r(copy, " \t", &rest); word && strcmp(word, ":") != 0;
         word = strtok_r(NULL, " \t", &rest))
        vmi_words_add(words, word);
    free(copy);
}

void finish_start(const struct parser *parser)
{
    static const char *const programs[] = {"ssh", "rsh", "blaunch", "qrsh", "ssh", "ssh"};
    struct start_options *start = &parser->arguments->start;
    const char *program = parser->given[LAUNCHER_PROGRAM], *command = parser->given[REMOTE_SHELL];
    start->srun = "srun";
    if (program && parser->launcher == SLURM) {
        start->srun = program;
        program = NULL;
    } else if (program && (command || parser->launcher == FORK)) {
        vmi_usage_error(&parser->command, "-launcher-exec cannot go with -rsh or -launcher fork");
    } else if (program) {
        start->choice = START_ALWAYS_BY_SHELL;
    }
    if (command)
        add_shell_command(&start->shell, command);
    else if (!program && !parser->given[LAUNCHER])
        add_split(&start->shell, parser->mca_shell);
    if (start->shell.count == 0)
        vmi_words_add(&start->shell, program ? program : programs[parser->launcher]);
    start->shell_name = command ? command : start->shell.items[0];
    if (parser->launcher == GRID_ENGINE)
        vmi_words_add(&start->shell, "-inherit");
    add_split(&start->shell, parser->mca_shell_options);
}
