/* What starts each line of a rank's output. */
#include "launch/mpirun/launcher.h"

#include "util/memory.h"

#include <stdlib.h>

void label_lines(const struct rank *rank, enum vmi_stream stream, struct vmi_line_source *source)
{
    const struct output_options *options = &launcher->arguments.output;
    const char *stream_tag = stream == VMI_STDOUT ? "<stdout>: " : "<stderr>: ";
    const char *own = options->label ? options->label : "";
    if (options->labels_rank && !options->label)
        own = rank->job->number > 0 ? "[%g:%r] " : "[%r] ";
    char *pattern = vmi_text_format("%s%s%s", options->tags ? "[%G,%r]" : "",
                                    options->tags || options->stamps ? stream_tag : "", own);
    const struct vmi_pattern_facts facts = rank_facts(rank);
    source->label = *pattern ? vmi_pattern_expand(pattern, &facts) : NULL;
    source->stamped = options->stamps;
    free(pattern);
}
