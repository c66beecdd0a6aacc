/* Options for where the ranks' output goes, and how its lines start. */
#include "launch/mpirun/parser.h"

#include "launch/pattern.h"
#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

static const char *pattern_of(const struct parser *parser)
{
    struct vmi_error error;
    if (vmi_pattern_check(text_of(parser), &error) != VMI_OK)
        reject(parser, error.text);
    return text_of(parser);
}

/* Takes ":word" off the end of the text, if it is there. */
static bool take_qualifier(char *text, const char *word)
{
    char *colon = strrchr(text, ':');
    if (!colon || strcasecmp(colon + 1, word) != 0)
        return false;
    *colon = '\0';
    return true;
}

/* Open MPI's layouts. The name may end in :nojobid and :nocopy. */
static void copy_to_files(const struct parser *parser, const char *name, bool is_folder)
{
    struct output_options *output = &parser->arguments->output;
    char *base = vmi_pattern_quote(name);
    bool copies = !take_qualifier(base, "nocopy");
    bool names_job = !take_qualifier(base, "nojobid");
    copies &= !take_qualifier(base, "nocopy");
    if (!*base)
        reject(parser, "the name is empty");
    for (int stream = 0; stream < VMI_STREAMS; stream++) {
        const char *ending = stream == VMI_STDOUT ? "out" : "err";
        output->files[stream] =
            is_folder ? vmi_text_format("%s%s/rank.%%R/std%s", base, names_job ? "/%G" : "", ending)
                      : vmi_text_format("%s%s.%%R.%s", base, names_job ? ".%G" : "", ending);
        output->copies[stream] = copies;
    }
    free(base);
}

static void apply_directives(const struct parser *parser, struct output_options *output)
{
    enum { FOLDER, FILES, TAG, STAMP, MERGE };
    char *list = vmi_text_copy(text_of(parser));
    for (char *rest = list; rest;) {
        char *value = strsep(&rest, ",");
        const char *name = strsep(&value, "=");
        int word =
            keyword_of(parser, name, "directory filename tag timestamp merge-stderr-to-stdout");
        if ((word <= FILES) != (value != NULL))
            reject(parser, "dir and file take =NAME, and the others no value");
        if (value)
            copy_to_files(parser, value, word == FOLDER);
        output->tags |= word == TAG;
        output->stamps |= word == STAMP;
        output->merges |= word == MERGE;
    }
    free(list);
}

bool apply_to_output(const struct parser *parser)
{
    struct output_options *output = &parser->arguments->output;
    int id = parser->match.option->id;
    if (id == LABEL_PATTERN) {
        output->label = pattern_of(parser);
    } else if (id == OUTPUT_PATTERN || id == ERROR_PATTERN) {
        enum vmi_stream stream = id == OUTPUT_PATTERN ? VMI_STDOUT : VMI_STDERR;
        output->files[stream] = pattern_of(parser);
        output->copies[stream] = false;
    } else if (id == OUTPUT_FOLDER) {
        copy_to_files(parser, text_of(parser), true);
    } else if (id == OUTPUT_DIRECTIVES) {
        apply_directives(parser, output);
    }
    output->labels_rank |= id == LABEL;
    output->tags |= id == TAG_OUTPUT;
    output->stamps |= id == STAMP_OUTPUT;
    output->merges |= id == MERGE_OUTPUT;
    if (output->merges && (id == ERROR_PATTERN || parser->given[ERROR_PATTERN]))
        reject(parser, "standard error cannot be merged, and also go to -errfile-pattern");
    output->watches |= id == WATCH;
    output->lists_exit_codes |= id == ALL_EXIT_CODES;
    return id >= LABEL && id <= ALL_EXIT_CODES;
}
