#include "util/options.h"

#include "util/base.h"
#include "vmi_build.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { USAGE_EXIT = 2, HELP_COLUMN = 32, HELP_WIDTH = 100 };

static const struct vmi_option common_options[] = {
    {"help h ?", "", "Show this text", 0},
    {"version", "", "Show the version", 0},
};

static const char *next_word(const char *words)
{
    words += strcspn(words, " ");
    return words + strspn(words, " ");
}

int vmi_word_index(const char *words, const char *word, size_t length, bool any_case)
{
    for (int index = 0; *words; words = next_word(words), index++)
        if (strcspn(words, " ") == length &&
            (any_case ? strncasecmp : strncmp)(words, word, length) == 0)
            return index;
    return -1;
}

static size_t edit_distance(const char *given, const char *known)
{
    size_t row[VMI_NAME_SIZE], known_length = strlen(known);
    for (size_t column = 0; column <= known_length; column++)
        row[column] = column;
    for (; *given; given++) {
        size_t diagonal = row[0]++;
        for (size_t column = 1; column <= known_length; column++) {
            bool same =
                tolower((unsigned char) *given) == tolower((unsigned char) known[column - 1]);
            size_t best = VMI_MIN(VMI_MIN(row[column], row[column - 1]) + 1, diagonal + !same);
            diagonal = row[column];
            row[column] = best;
        }
    }
    return row[known_length];
}

void vmi_nearest_consider(struct vmi_nearest *nearest, const char *given, const char *words)
{
    for (; *words; words = next_word(words)) {
        char word[VMI_NAME_SIZE];
        snprintf(word, sizeof word, "%.*s", (int) strcspn(words, " "), words);
        /* An abbreviation is nearer than anything but a slip of one letter. */
        bool abbreviated = strlen(given) >= 3 && strncasecmp(given, word, strlen(given)) == 0;
        size_t distance = 2 * edit_distance(given, word);
        if (abbreviated)
            distance = VMI_MIN(distance, 3);
        if (!nearest->name[0] || distance < nearest->distance) {
            nearest->distance = distance;
            memcpy(nearest->name, word, sizeof word);
        }
    }
}

int vmi_parse_keyword(const char *word, const char *words, struct vmi_error *error)
{
    size_t length = strlen(word);
    int found = vmi_word_index(words, word, length, true), index = 0, fitting = 0;
    if (found >= 0)
        return found;
    for (const char *known = words; *known && length > 0; known = next_word(known), index++)
        if (length < strcspn(known, " ") && strncasecmp(known, word, length) == 0) {
            found = index;
            fitting++;
        }
    if (fitting == 1)
        return found;
    struct vmi_nearest nearest = {0};
    vmi_nearest_consider(&nearest, word, words);
    vmi_error_set(error, "\"%.200s\" is not one of: %s; the nearest is %s", word, words,
                  nearest.name);
    return -1;
}

void vmi_usage_error(const struct vmi_command *command, const char *format, ...)
{
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s: %s\n", command->name, message);
    exit(USAGE_EXIT);
}

static void print_wrapped(const char *text, int column, int indent)
{
    for (const char *word = text; *word; word = next_word(word)) {
        int length = (int) strcspn(word, " ");
        if (word != text && column + 1 + length > HELP_WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        else if (word != text)
            column += printf(" ");
        column += printf("%.*s", length, word);
    }
    putchar('\n');
}

static void print_option(const struct vmi_option *option)
{
    int column = 0;
    for (const char *name = option->names; *name; name = next_word(name))
        column += printf("%s-%.*s", column ? ", " : "  ", (int) strcspn(name, " "), name);
    if (*option->arguments)
        column += printf(" %s", option->arguments);
    if (column > HELP_COLUMN - 2)
        column = printf("\n") - 1;
    printf("%*s", HELP_COLUMN - column, "");
    print_wrapped(option->help, HELP_COLUMN, HELP_COLUMN);
}

static void print_help(const struct vmi_command *command)
{
    printf("Usage: %s %s\n", command->name, command->usage);
    print_wrapped(command->summary, 0, 0);
    putchar('\n');
    for (size_t i = 0; i < command->option_count; i++)
        if (command->options[i].help)
            print_option(&command->options[i]);
    struct vmi_option help = common_options[0];
    help.names = "help";
    print_option(&help);
    print_option(&common_options[1]);
}

static const struct vmi_option *find(const struct vmi_option *options, size_t count,
                                     const char *name, size_t length)
{
    for (size_t i = 0; i < count; i++)
        if (vmi_word_index(options[i].names, name, length, false) >= 0)
            return &options[i];
    return NULL;
}

static _Noreturn void serve_common_option(const struct vmi_command *command, const char *name,
                                          size_t length)
{
    const struct vmi_option *common =
        find(common_options, VMI_COUNT_OF(common_options), name, length);
    if (common) {
        if (common == &common_options[0])
            print_help(command);
        else
            printf("%s (%s) %s\n", command->name, PACKAGE_NAME, PACKAGE_VERSION);
        exit(fflush(stdout) == 0 ? 0 : 1);
    }
    char given[256];
    snprintf(given, sizeof given, "%.*s", (int) length, name);
    struct vmi_nearest nearest = {0};
    for (size_t i = 0; i < command->option_count; i++)
        vmi_nearest_consider(&nearest, given, command->options[i].names);
    vmi_nearest_consider(&nearest, given, "help version");
    vmi_usage_error(command, "unknown option -%s; the nearest is -%s. See %.*s -help.", given,
                    nearest.name, (int) strcspn(command->name, ":"), command->name);
}

bool vmi_options_next(const struct vmi_command *command, int argc, char *const *argv, int *index,
                      struct vmi_option_match *match)
{
    if (*index >= argc || argv[*index][0] != '-' || argv[*index][1] == '\0')
        return false;
    const char *name = argv[(*index)++] + 1;
    if (strcmp(name, "-") == 0)
        return false;
    name += *name == '-';
    int length = (int) strcspn(name, "=");
    const struct vmi_option *option =
        find(command->options, command->option_count, name, (size_t) length);
    if (!option)
        serve_common_option(command, name, (size_t) length);

    *match = (struct vmi_option_match){.option = option, .is_attached = name[length] != '\0'};
    const char *attached = name[length] ? name + length + 1 : NULL;
    if (attached && !*option->arguments)
        vmi_usage_error(command, "-%.*s takes no value", length, name);
    size_t count = 0;
    for (const char *word = option->arguments; *word && count < VMI_COUNT_OF(match->values);
         word = next_word(word), count++) {
        if (count == 0 && attached)
            match->values[count] = attached;
        else if (*index < argc)
            match->values[count] = argv[(*index)++];
        else
            vmi_usage_error(command, "-%.*s needs %s", length, name, option->arguments);
    }
    return true;
}

/* Returns what follows the digits, or NULL if there are none or too many. */
static const char *read_digits(const char *text, uint64_t *value)
{
    text += strspn(text, " \t+");
    if (!isdigit((unsigned char) *text))
        return NULL;
    for (*value = 0; isdigit((unsigned char) *text); text++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *text - '0', value))
            return NULL;
    return text;
}

static bool is_blank(const char *text)
{
    return text[strspn(text, " \t\r\n")] == '\0';
}

vmi_status vmi_parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *count,
                           struct vmi_error *error)
{
    uint64_t value = 0;
    const char *rest = read_digits(text, &value);
    if (!rest || !is_blank(rest) || value < least || value > most)
        return vmi_fail(error, VMI_INVALID,
                        "\"%.200s\" is not a whole number from %" PRIu64 " to %" PRIu64, text,
                        least, most);
    *count = value;
    return VMI_OK;
}

static const char size_units[] = "KMGT";

struct vmi_size_text vmi_size_text(uint64_t bytes)
{
    struct vmi_size_text size;
    size_t unit = 0;
    for (; bytes && bytes % VMI_KIB == 0 && size_units[unit]; unit++)
        bytes /= VMI_KIB;
    char suffix[2] = "";
    if (unit)
        suffix[0] = size_units[unit - 1];
    snprintf(size.text, sizeof size.text, "%" PRIu64 "%s", bytes, suffix);
    return size;
}

static bool read_size(const char *text, uint64_t *bytes)
{
    text = read_digits(text, bytes);
    if (!text)
        return false;
    text += strspn(text, " ");
    const char *unit = *text ? strchr(size_units, toupper((unsigned char) *text)) : NULL;
    if (unit) {
        text += strncasecmp(text + 1, "ib", 2) == 0 || strcasecmp(text + 1, "i") == 0 ? 2 : 1;
        if (__builtin_mul_overflow(*bytes, VMI_KIB << (10 * (unit - size_units)), bytes))
            return false;
    }
    return is_blank(text + (toupper((unsigned char) *text) == 'B'));
}

vmi_status vmi_parse_size(const char *text, uint64_t least, uint64_t most, uint64_t *bytes,
                          struct vmi_error *error)
{
    uint64_t value = 0;
    if (!read_size(text, &value) || value < least || value > most)
        return vmi_fail(error, VMI_INVALID,
                        "\"%.200s\" is not a size from %s to %s; write it as 16384, 16k or 1M",
                        text, vmi_size_text(least).text, vmi_size_text(most).text);
    *bytes = value;
    return VMI_OK;
}
