/* Names of files and labels of lines, in which % and a letter stand for a fact about a rank:
 *
 *   %r  its number                    %g  its job, from 0       %h  its host
 *   %R  the same, padded with zeros   %G  its job, from 1       %p  its host's number
 *   %%  a percent sign
 */
#ifndef VMI_LAUNCH_PATTERN_H
#define VMI_LAUNCH_PATTERN_H

#include "util/status.h"

#include <stdbool.h>
#include <stdint.h>

struct vmi_pattern_facts {
    uint32_t rank, size, job, host_number;
    const char *host;
};

vmi_status vmi_pattern_check(const char *pattern, struct vmi_error *error);
bool vmi_pattern_names_rank(const char *pattern);
/* These two return a text for free. The second is the pattern that stands for just this text. */
char *vmi_pattern_expand(const char *pattern, const struct vmi_pattern_facts *facts);
char *vmi_pattern_quote(const char *text);

#endif
