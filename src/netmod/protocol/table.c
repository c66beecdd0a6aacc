#include "netmod/protocol/table.h"

#include "util/base.h"
#include "util/config/config.h"
#include "util/log.h"

/* Whether size is within the bound. If so, the row ends there at the latest. */
static bool is_within(struct vmi_protocol_row *row, size_t size, size_t bound)
{
    if (size <= bound)
        row->largest = VMI_MIN(row->largest, bound);
    return size <= bound;
}

static size_t own_eagerlen(enum vmi_manner manner, const struct vmi_limits *limits)
{
    size_t eagerlen = limits->eagerlen ? limits->eagerlen : VMI_USUAL_EAGERLEN;
    return VMI_MAX(eagerlen, manner == VMI_BLOCKING ? limits->blocking_eagerlen : 0);
}

static struct vmi_protocol_row row_from(size_t size, enum vmi_manner manner,
                                        const struct vmi_limits *limits, size_t eagerlen)
{
    struct vmi_protocol_row row = {SIZE_MAX, .rendezvous = VMI_STREAM};
    size_t frame =
        VMI_MIN(limits->body_limit, manner == VMI_SCATTERED ? VMI_SCRATCH_SIZE : SIZE_MAX);
    if (limits->envelope_ahead_from > 0)
        frame = VMI_MIN(frame, limits->envelope_ahead_from);
    row.is_eager =
        is_within(&row, size, eagerlen == VMI_AUTO_SIZE ? own_eagerlen(manner, limits) : eagerlen);
    row.eager = is_within(&row, size, frame) ? VMI_EAGER : VMI_EAGER_IN_FRAMES;
    if (manner == VMI_SCATTERED)
        return row;
    size_t exposes_from =
        VMI_MAX(limits->exposes_from, manner == VMI_BLOCKING ? limits->blocking_exposes_from : 0);
    if (limits->exposes_from > 0 && !is_within(&row, size, exposes_from - 1))
        row.rendezvous = limits->local_piece > 0 ? VMI_PUT_AND_GET : VMI_PUT;
    else if (limits->zero_copy_from > 0 && !is_within(&row, size, limits->zero_copy_from - 1))
        row.rendezvous = VMI_ZERO_COPY_STREAM;
    return row;
}

void vmi_protocol_table_make(struct vmi_protocol_table *table, const struct vmi_limits *limits,
                             size_t eagerlen)
{
    for (enum vmi_manner manner = 0; manner < VMI_MANNERS; manner++) {
        struct vmi_protocol_row *row = table->rows[manner];
        for (*row = row_from(0, manner, limits, eagerlen); row->largest < SIZE_MAX; row++)
            row[1] = row_from(row->largest + 1, manner, limits, eagerlen);
    }
}

static const char *usual_name(const struct vmi_protocol_row *row)
{
    static const char *const names[] = {"eager", "eager in frames", "stream", "zero-copy stream",
                                        "put",   "put and get"};
    return names[row->is_eager ? row->eager : row->rendezvous];
}

void vmi_protocol_table_log(const struct vmi_protocol_table *table, const char *link_name)
{
    static const char *const manners[] = {"blocking", "nonblocking", "scattered"};
    for (enum vmi_manner manner = 0; manner < VMI_MANNERS; manner++) {
        struct vmi_error line = {""};
        const struct vmi_protocol_row *row = table->rows[manner];
        for (; row->largest < SIZE_MAX; row++)
            if (usual_name(row) != usual_name(row + 1))
                vmi_error_set(&line, "%s%s up to %zu bytes, ", line.text, usual_name(row),
                              row->largest);
        vmi_log(VMI_LOG_STARTUP, "%s, %s sends: %sthen %s", link_name, manners[manner], line.text,
                usual_name(row));
    }
}
