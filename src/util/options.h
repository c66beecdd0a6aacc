/* Command lines, the same for every tool: one dash or two, "-name value" or "-name=value". */
#ifndef VMI_UTIL_OPTIONS_H
#define VMI_UTIL_OPTIONS_H

#include "util/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct vmi_option {
    const char *names;     /* without dashes, aliases after the first: "np n" */
    const char *arguments; /* a word for each value: "N", "NAME VALUE", or "" for a switch */
    const char *help;      /* NULL keeps the option out of -help */
    int id;                /* the tool's own */
};

struct vmi_command {
    const char *name;    /* it may go on with ": FILE:LINE", for messages */
    const char *usage;   /* what follows the name in the usage line */
    const char *summary; /* a sentence or two */
    const struct vmi_option *options;
    size_t option_count;
};

struct vmi_option_match {
    const struct vmi_option *option;
    const char *values[2];
    bool is_attached; /* the first value followed "=" */
};

/* Reads the option at argv[*index] and moves past it. False at the end, at a word that is no
 * option, or just past "--". Serves -help and -version itself, and exits with 0. An unknown option
 * or a missing value exits with 2, naming the nearest known option. */
bool vmi_options_next(const struct vmi_command *command, int argc, char *const *argv, int *index,
                      struct vmi_option_match *match);

/* Prints "NAME: message" and exits with 2. */
_Noreturn void vmi_usage_error(const struct vmi_command *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The error says what was given and what is accepted; the caller adds the option's name. */
vmi_status vmi_parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *count,
                           struct vmi_error *error);
/* 16384, 16k, 16K, 16KB, 16KiB, 1M, 2g: all powers of two. */
vmi_status vmi_parse_size(const char *text, uint64_t least, uint64_t most, uint64_t *bytes,
                          struct vmi_error *error);

/* The shortest exact form that vmi_parse_size reads back. */
struct vmi_size_text {
    char text[24];
};
struct vmi_size_text vmi_size_text(uint64_t bytes);

/* Where word stands among words, which spaces separate; or -1. */
int vmi_word_index(const char *words, const char *word, size_t length, bool any_case);

/* The same for a word that a user typed: in any letter case, and cut short if it stays unique. On
 * -1, the error names the nearest. */
int vmi_parse_keyword(const char *word, const char *words, struct vmi_error *error);

/* The known name most like a misspelt one. Starts as zeros; show it each list of words. */
enum { VMI_NAME_SIZE = 64 };
struct vmi_nearest {
    char name[VMI_NAME_SIZE];
    size_t distance;
};
void vmi_nearest_consider(struct vmi_nearest *nearest, const char *given, const char *words);

#endif
