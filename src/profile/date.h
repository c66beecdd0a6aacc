/* Dates as people write them. Without a zone, they are in local time. */
#ifndef VMI_PROFILE_DATE_H
#define VMI_PROFILE_DATE_H

#include "util/status.h"

#include <stdint.h>
#include <time.h>

/* All the time that a text names: a day, a month, a minute... until is just past its end. */
struct vmi_period {
    time_t from, until;
};

/* A text that can mean two dates is refused, and the error gives both. */
vmi_status vmi_date_parse(const char *text, time_t now, struct vmi_period *period,
                          struct vmi_error *error);

/* ISO 8601 in local time, with its offset. */
struct vmi_date_text {
    char text[40];
};
struct vmi_date_text vmi_date_text(int64_t microseconds);

#endif
