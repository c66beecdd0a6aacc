/* -stage and -collect. */
#include "launch/mpirun/parser.h"

#include "launch/transfer/transfer.h"

#include <stdlib.h>

bool apply_to_files(const struct parser *parser, struct file_options *files)
{
    int id = parser->match.option->id;
    struct vmi_error error;
    if (id == STAGE) {
        if (vmi_stage_check(text_of(parser), &files->staged, &error) != VMI_OK)
            reject(parser, error.text);
        vmi_words_add(&files->staged, text_of(parser));
    } else if (id == COLLECT) {
        char *pattern = vmi_collect_pattern(text_of(parser));
        if (!pattern)
            reject(parser, "takes a pattern inside the working directory, with no / at its start "
                           "and no ..");
        vmi_words_add(&files->patterns, pattern);
        free(pattern);
    }
    return id == STAGE || id == COLLECT;
}
