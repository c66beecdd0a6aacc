#include "util/names.h"

#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

struct vmi_name {
    struct vmi_name *next;
    char *name, *value;
};

static struct vmi_name **place_of(struct vmi_names *names, const char *name)
{
    struct vmi_name **place = &names->first;
    while (*place && strcmp((*place)->name, name) != 0)
        place = &(*place)->next;
    return place;
}

bool vmi_names_add(struct vmi_names *names, const char *name, const char *value)
{
    struct vmi_name **place = place_of(names, name);
    if (*place)
        return false;
    struct vmi_name entry = {NULL, vmi_text_copy(name), vmi_text_copy(value)};
    *place = vmi_duplicate(&entry, sizeof entry);
    return true;
}

const char *vmi_names_find(struct vmi_names *names, const char *name)
{
    const struct vmi_name *entry = *place_of(names, name);
    return entry ? entry->value : NULL;
}

bool vmi_names_remove(struct vmi_names *names, const char *name)
{
    struct vmi_name **place = place_of(names, name);
    struct vmi_name *entry = *place;
    if (!entry)
        return false;
    *place = entry->next;
    free(entry->name);
    free(entry->value);
    free(entry);
    return true;
}
