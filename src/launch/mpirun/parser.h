/* What the files that read mpirun's command line share. Each calls only those before it here. */
#ifndef VMI_LAUNCH_MPIRUN_PARSER_H
#define VMI_LAUNCH_MPIRUN_PARSER_H

#include "launch/mpirun/arguments.h"
#include "launch/mpirun/option_table.h"
#include "util/config/tunables.h"

struct parser {
    struct vmi_command command; /* its name also says where in a file we are */
    struct arguments *arguments;
    int index;
    struct vmi_option_match match;
    const char *app_file;
    bool in_app_file, part_has_hosts, quiet;
    bool is_of_site; /* the words come from mpirun -grid */
    /* The last value of each option that was given, and the program that it came with. */
    const char *given[FIRST_TUNABLE];
    uint32_t given_with[FIRST_TUNABLE];
    /* Flags beat -genv wherever they stand, so they are exported last. */
    bool flagged[VMI_TUNABLES];
    const char *flags[VMI_TUNABLES];
    struct vmi_words mca; /* NAME=VALUE */
    int launcher;
    const char *mca_shell, *mca_shell_options;
};

/* parser.c: about the option at hand. */
_Noreturn void reject(const struct parser *parser, const char *reason);
/* One line about what is accepted and has no effect. */
void remark(const struct parser *parser, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
uint64_t count_of(const struct parser *parser, uint64_t least, uint64_t most);
int keyword_of(const struct parser *parser, const char *word, const char *words);
/* Never blank. */
const char *text_of(const struct parser *parser);

/* Each apply_ function returns false for an option that is not its own. */

/* variable_options.c */
bool apply_to_variables(struct parser *parser, struct vmi_program *program);
void flag_tunable(struct parser *parser, const struct vmi_tunable *tunable, const char *value);
bool apply_to_tunables(struct parser *parser);
void load_tunables(struct parser *parser);

/* placement_options.c */
bool apply_to_placement(const struct parser *parser);
void finish_placement(const struct parser *parser);

/* output_options.c */
bool apply_to_output(const struct parser *parser);

/* start_options.c */
/* -rsh may be a path, or a command with options and quotes of its own. */
void add_shell_command(struct vmi_words *words, const char *command);
bool apply_to_start(struct parser *parser);
void finish_start(const struct parser *parser);

/* mca.c */
/* After all other options, which beat these settings. */
void apply_mca_settings(struct parser *parser);

/* file_options.c */
bool apply_to_files(const struct parser *parser, struct file_options *files);

/* grid_file.c */
bool names_grid_file(struct parser *parser, int count, char **words);
void parse_grid_file(struct parser *parser, int count, char **words);

#endif
