/* Files that users write, read a line at a time, however an editor saved them. */
#ifndef VMI_LAUNCH_TEXT_FILE_H
#define VMI_LAUNCH_TEXT_FILE_H

#include "util/status.h"

#define VMI_BLANKS " \t\r\f\v"

/* May change the line, which has no ending. */
typedef vmi_status vmi_line_handler(void *context, char *line, unsigned number,
                                    struct vmi_error *error);

/* Stops at the first line that fails, and puts "PATH:LINE: " before its error. contents ends the
 * sentence "PATH is not a text file of ...". */
vmi_status vmi_text_file_read(const char *path, const char *contents, vmi_line_handler *handle,
                              void *context, struct vmi_error *error);

/* Text that was copied from a web page has no-break spaces. This makes them plain ones. */
void vmi_line_mend_spaces(char *line);

#endif
