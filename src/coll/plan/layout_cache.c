#include "coll/plan/layout_cache.h"

#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

enum { BUCKETS = 1021 };

struct vmi_layout_users {
    struct vmi_layout_users *next;
    struct vmi_layout *layout;
    uint64_t count;
    struct vmi_place places[];
};

static struct vmi_layout_users *buckets[BUCKETS];

/* The link that leads to the entry for these places, or else ends their bucket. */
static struct vmi_layout_users **find(const struct vmi_place *places, uint32_t size)
{
    uint64_t hash = size;
    for (uint32_t rank = 0; rank < size; rank++)
        hash = (hash * 31 + places[rank].site) * 1000003 + places[rank].host;
    struct vmi_layout_users **link = &buckets[hash % BUCKETS];
    while (*link && ((*link)->layout->size != size ||
                     memcmp((*link)->places, places, size * sizeof *places) != 0))
        link = &(*link)->next;
    return link;
}

const struct vmi_layout *vmi_layout_share(const struct vmi_place *places, uint32_t size)
{
    struct vmi_layout_users **link = find(places, size), *users = *link;
    if (!users) {
        *link = users = vmi_allocate_zeroed(1, sizeof *users + size * sizeof *places);
        memcpy(users->places, places, size * sizeof *places);
        users->layout = vmi_layout_create(places, size);
        users->layout->users = users;
    }
    users->count++;
    return users->layout;
}

void vmi_layout_release(const struct vmi_layout *layout)
{
    struct vmi_layout_users *users = layout->users;
    if (--users->count > 0)
        return;
    *find(users->places, layout->size) = users->next;
    vmi_layout_destroy(users->layout);
    free(users);
}
