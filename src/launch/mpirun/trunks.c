/* Tells each daemon of a grid job how to reach the others, while the ranks start. */
#include "launch/mpirun/launcher.h"

#include "util/memory.h"

#include <stdlib.h>

/* Each slot is filled once, and never with nothing. */
struct collection {
    struct vmi_writer *slots;
    uint32_t filled;
};

static struct collection of_hosts, of_sites;

/* Once all are filled, appends them in order, and returns true. */
static bool collect(struct collection *collection, uint32_t count, uint32_t index,
                    struct vmi_reader bytes, struct vmi_writer *all)
{
    if (!collection->slots)
        collection->slots = vmi_allocate_zeroed(count, sizeof *collection->slots);
    if (index >= count || collection->slots[index].size > 0)
        return false;
    vmi_write_raw(&collection->slots[index], bytes.bytes, bytes.size);
    if (++collection->filled < count)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        vmi_write_raw(all, collection->slots[i].bytes, collection->slots[i].size);
        vmi_writer_free(&collection->slots[i]);
    }
    return true;
}

void trunks_on_told(struct vmi_reader message)
{
    const struct job *job = first_job();
    uint32_t site = vmi_read_u32(&message);
    struct vmi_writer all = {0};
    if (!grid_roster() || !collect(&of_sites, grid_roster()->site_count, site, message, &all))
        return;
    for (uint32_t part = 0; part < job->part_count; part++) {
        struct vmi_writer copy = {0};
        vmi_write_raw(&copy, all.bytes, all.size);
        daemon_send(job->parts[part].daemon, VMI_CONTROL_ADDRESSES, &copy);
    }
    vmi_writer_free(&all);
}

void trunks_on_address(uint32_t part, struct vmi_reader address)
{
    struct vmi_writer blob = {0}, message = {0};
    vmi_write_blob(&blob, address.bytes, address.size);
    vmi_write_u32(&message, VMI_CONTROL_ADDRESSES);
    vmi_write_u32(&message, grid_site());
    if (collect(&of_hosts, first_job()->part_count, part, vmi_reader_of(blob.bytes, blob.size),
                &message)) {
        trunks_on_told(
            vmi_reader_of(message.bytes + sizeof(uint32_t), message.size - sizeof(uint32_t)));
        grid_tell(&message);
    }
    vmi_writer_free(&message);
    vmi_writer_free(&blob);
}
