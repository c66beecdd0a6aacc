/* Joins the output of many sources into one stream in which their lines never mix.
 *
 * A source's bytes are held until their line is whole. Only a prompt, a huge line, or the last
 * bytes of a source go out without a newline. The line is then open, and the other sources wait for
 * it; if they have to wait too long, it is ended for them. */
#ifndef VMI_LAUNCH_LINES_H
#define VMI_LAUNCH_LINES_H

#include "util/list.h"
#include "util/wire.h"

enum {
    VMI_LINES_TICK_MILLISECONDS = 100,
    VMI_LINES_PATIENCE_TICKS = 30,
    VMI_LINES_HUGE = 16 << 20,
};

struct vmi_line_source {
    char *label;  /* starts each line, unless NULL */
    bool stamped; /* before the label comes the time at which the line is shown */
    bool prompts; /* a tick may show its unfinished line */
    /* The rest is private, and starts as zeros. */
    bool ended;
    struct vmi_writer held;
    size_t whole; /* how many of the held bytes are whole lines */
    struct vmi_list node;
};

struct vmi_lines {
    void (*emit)(void *context, const void *bytes, size_t size);
    void *context;
    struct vmi_line_source *open; /* whose line is open */
    struct vmi_list waiting;      /* sources with something to show */
    unsigned ticks_waited;
};

void vmi_lines_init(struct vmi_lines *lines,
                    void (*emit)(void *context, const void *bytes, size_t size), void *context);

void vmi_lines_feed(struct vmi_lines *lines, struct vmi_line_source *source, const void *bytes,
                    size_t size);
void vmi_lines_end(struct vmi_lines *lines, struct vmi_line_source *source);

/* Whether it has ended, and may be freed. */
bool vmi_lines_are_done_with(const struct vmi_lines *lines, const struct vmi_line_source *source);
/* Ends an open line now, if others wait for it. */
void vmi_lines_interrupt(struct vmi_lines *lines);
bool vmi_lines_need_tick(const struct vmi_lines *lines);
void vmi_lines_tick(struct vmi_lines *lines);

#endif
