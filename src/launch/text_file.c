#include "launch/text_file.h"

#include "util/text.h"

#include <errno.h>
#include <string.h>

#define NO_BREAK_SPACE "\xC2\xA0"

enum { FILE_LIMIT = 64 << 20 };

void vmi_line_mend_spaces(char *line)
{
    for (char *space = line; (space = strstr(space, NO_BREAK_SPACE));)
        space[0] = space[1] = ' ';
}

static vmi_status read_text(const char *path, const char *contents, struct vmi_writer *text,
                            struct vmi_error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return vmi_fail(error, VMI_NOT_FOUND, "cannot read %s: %s", path, strerror(errno));
    int failure = vmi_text_read(file, FILE_LIMIT, "UTF-8", text);
    fclose(file);
    if (failure && failure != EFBIG)
        return vmi_fail(error, VMI_FAILED, "cannot read %s: %s", path, strerror(failure));
    if (failure || strlen((char *) text->bytes) != text->size)
        return vmi_fail(error, VMI_INVALID, "%s is not a text file of %s", path, contents);
    return VMI_OK;
}

vmi_status vmi_text_file_read(const char *path, const char *contents, vmi_line_handler *handle,
                              void *context, struct vmi_error *error)
{
    struct vmi_writer text = {0};
    vmi_status status = read_text(path, contents, &text, error);
    char *rest = (char *) text.bytes;
    for (unsigned number = 1; status == VMI_OK && *rest; number++) {
        char *line = rest, *end = line + strcspn(line, "\r\n");
        rest = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
        *end = '\0';
        vmi_line_mend_spaces(line);
        if (handle(context, line, number, error) != VMI_OK)
            status = vmi_fail(error, VMI_INVALID, "%s:%u: %s", path, number, error->text);
    }
    vmi_writer_free(&text);
    return status;
}
