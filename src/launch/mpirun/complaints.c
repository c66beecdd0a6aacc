/* What a remote shell, or a program that it starts, says on its standard error. */
#include "launch/mpirun/launcher.h"

#include "util/log.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { COMPLAINT_LIMIT = 700 };

char *complaints_quote(const uint8_t *bytes, size_t size)
{
    static const char indent[] = "\n        ";
    struct vmi_writer text = {0};
    bool starts_line = true;
    for (size_t i = size > COMPLAINT_LIMIT ? size - COMPLAINT_LIMIT : 0; i < size; i++) {
        if (iscntrl(bytes[i])) {
            starts_line |= bytes[i] == '\n';
            continue;
        }
        vmi_write_raw(&text, indent, starts_line ? strlen(indent) : 0);
        vmi_write_u8(&text, bytes[i]);
        starts_line = false;
    }
    vmi_write_u8(&text, '\0');
    return (char *) text.bytes;
}

int complaints_open(void)
{
    int descriptor = memfd_create("complaints", MFD_CLOEXEC);
    if (descriptor < 0)
        vmi_fatal("cannot make a file in memory: %s", vmi_cause_of(errno).text);
    return descriptor;
}

char *complaints_close(int descriptor)
{
    uint8_t bytes[COMPLAINT_LIMIT];
    off_t start = lseek(descriptor, 0, SEEK_END) - COMPLAINT_LIMIT;
    ssize_t size = pread(descriptor, bytes, sizeof bytes, start > 0 ? start : 0);
    close(descriptor);
    return complaints_quote(bytes, size > 0 ? (size_t) size : 0);
}
