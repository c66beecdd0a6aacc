/* Specfiles: XML that chooses devices and tunables for each link class. doc/tunables.md has the
 * schema. */
#ifndef VMI_UTIL_CONFIG_SPECFILE_H
#define VMI_UTIL_CONFIG_SPECFILE_H

#include "util/config/config.h"

/* The files of specfiles/, compiled in. A row without a name ends the list. */
struct vmi_named_specfile {
    const char *name, *text;
};
extern const struct vmi_named_specfile vmi_named_specfiles[];

/* Changes only what the file mentions. file_name is for errors. */
vmi_status vmi_specfile_parse(const char *file_name, const void *bytes, size_t size,
                              struct vmi_config *config, struct vmi_error *error);

#endif
