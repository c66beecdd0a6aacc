/* Which protocol carries which size. Each link has a table, made from its limits and the
 * tunables. */
#ifndef VMI_NETMOD_PROTOCOL_TABLE_H
#define VMI_NETMOD_PROTOCOL_TABLE_H

#include "netmod/device/frame.h"
#include <stdbool.h>

enum vmi_protocol {
    VMI_EAGER, /* one frame */
    VMI_EAGER_IN_FRAMES,
    /* The others are rendezvous. */
    VMI_STREAM,           /* each chunk in frames */
    VMI_ZERO_COPY_STREAM, /* the same, straight from the sender's buffer */
    VMI_PUT,              /* the sender writes each chunk */
    VMI_PUT_AND_GET,      /* inside a host: both ranks copy chunks */
};

enum vmi_manner { VMI_BLOCKING, VMI_NONBLOCKING, VMI_SCATTERED, VMI_MANNERS };

/* A send may be made to take the protocol that is not its row's usual one. */
struct vmi_protocol_row {
    size_t largest;
    bool is_eager;
    uint8_t eager, rendezvous;
};

enum { VMI_PROTOCOL_ROWS = 5 };

struct vmi_protocol_table {
    struct vmi_protocol_row rows[VMI_MANNERS][VMI_PROTOCOL_ROWS];
};

/* The most that one frame takes of scattered data. */
enum { VMI_SCRATCH_SIZE = 256 * 1024 };

void vmi_protocol_table_make(struct vmi_protocol_table *table, const struct vmi_limits *limits,
                             size_t eagerlen);
/* Logs a line for each manner. */
void vmi_protocol_table_log(const struct vmi_protocol_table *table, const char *link_name);

static inline const struct vmi_protocol_row *
vmi_protocol_row(const struct vmi_protocol_table *table, enum vmi_manner manner, size_t size)
{
    const struct vmi_protocol_row *row = table->rows[manner];
    while (size > row->largest)
        row++;
    return row;
}

#endif
