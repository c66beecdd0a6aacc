/* The files of -configfile, -app and -grid, whose lines are parts of a command line. Words are
 * split and quoted as by a shell, but nothing in them is expanded or run. */
#ifndef VMI_LAUNCH_APP_FILE_H
#define VMI_LAUNCH_APP_FILE_H

#include "util/status.h"
#include "util/words.h"

struct vmi_app_line {
    unsigned number;
    struct vmi_words words; /* one at least */
};

/* Starts as all zeros. */
struct vmi_app_file {
    struct vmi_app_line *lines;
    size_t count;
};

/* The error names the file and the line. subject is what a line stands for, such as "program". */
vmi_status vmi_app_file_load(const char *path, const char *subject, struct vmi_app_file *file,
                             struct vmi_error *error);
/* Adds the words of a command that is written in the same way. It has one at least. */
vmi_status vmi_command_split(const char *command, struct vmi_words *words, struct vmi_error *error);

#endif
