/* Lines that stay at the bottom of a terminal while other output passes above them.
 *
 * The cursor rests at their start, so taking them away never erases what is above, whatever else
 * writes to the terminal. They are away for as long as a line of the output is open. */
#ifndef VMI_LAUNCH_STATUS_LINES_H
#define VMI_LAUNCH_STATUS_LINES_H

#include "util/wire.h"

/* Starts as all zeros. Each call appends to output what is to be written. */
struct vmi_status_lines {
    struct vmi_writer drawing;
    bool is_drawn, is_in_mid_line;
};

/* How many lines the terminal can keep; 0 if this is none that we may draw on. */
unsigned vmi_status_lines_room(int descriptor);
/* text is whole lines, of which at most room are kept. */
void vmi_status_lines_set(struct vmi_status_lines *status, const char *text, unsigned room,
                          struct vmi_writer *output);
/* For all other output. */
void vmi_status_lines_pass(struct vmi_status_lines *status, const void *bytes, size_t size,
                           struct vmi_writer *output);
/* After either, once there is no more for now. */
void vmi_status_lines_draw(struct vmi_status_lines *status, struct vmi_writer *output);

#endif
