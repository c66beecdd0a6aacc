/* The table of a name service: texts by name. It starts as all zeros. */
#ifndef VMI_UTIL_NAMES_H
#define VMI_UTIL_NAMES_H

#include <stdbool.h>

struct vmi_names {
    struct vmi_name *first;
};

/* False if the name is taken. */
bool vmi_names_add(struct vmi_names *names, const char *name, const char *value);
/* NULL if there is no such name. */
const char *vmi_names_find(struct vmi_names *names, const char *name);
bool vmi_names_remove(struct vmi_names *names, const char *name);

#endif
