#include "launch/status_lines.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define ERASE_BELOW "\033[J"
#define CUT_LONG_LINES "\033[?7l"
#define WRAP_LONG_LINES "\033[?7h"
#define CURSOR_UP "\033[%uA"

static void write_plain(struct vmi_writer *writer, const char *text)
{
    vmi_write_raw(writer, text, strlen(text));
}

unsigned vmi_status_lines_room(int descriptor)
{
    enum { USUAL_ROWS = 24 };
    const char *terminal = getenv("TERM");
    struct winsize size;
    if (!terminal || !*terminal || strcmp(terminal, "dumb") == 0 ||
        tcgetpgrp(descriptor) != getpgrp() || ioctl(descriptor, TIOCGWINSZ, &size) != 0)
        return 0;
    return (size.ws_row ? size.ws_row : USUAL_ROWS) - 1U;
}

static void erase(struct vmi_status_lines *status, struct vmi_writer *output)
{
    if (status->is_drawn)
        write_plain(output, ERASE_BELOW);
    status->is_drawn = false;
}

void vmi_status_lines_set(struct vmi_status_lines *status, const char *text, unsigned room,
                          struct vmi_writer *output)
{
    erase(status, output);
    status->drawing.size = 0;
    unsigned count = 0;
    const char *end = text;
    for (; count < room && strchr(end, '\n'); count++)
        end = strchr(end, '\n') + 1;
    if (count == 0)
        return;
    char back[32];
    snprintf(back, sizeof back, WRAP_LONG_LINES CURSOR_UP "\r", count);
    write_plain(&status->drawing, CUT_LONG_LINES);
    vmi_write_raw(&status->drawing, text, (size_t) (end - text));
    write_plain(&status->drawing, back);
}

void vmi_status_lines_pass(struct vmi_status_lines *status, const void *bytes, size_t size,
                           struct vmi_writer *output)
{
    if (size == 0)
        return;
    erase(status, output);
    vmi_write_raw(output, bytes, size);
    status->is_in_mid_line = ((const char *) bytes)[size - 1] != '\n';
}

void vmi_status_lines_draw(struct vmi_status_lines *status, struct vmi_writer *output)
{
    if (status->is_drawn || status->is_in_mid_line || status->drawing.size == 0)
        return;
    vmi_write_raw(output, status->drawing.bytes, status->drawing.size);
    status->is_drawn = true;
}
