/* The table of tunables. One row gives a tunable its field, flag, environment variable, range
 * check, help line and manual entry. */
#ifndef VMI_UTIL_CONFIG_TUNABLES_H
#define VMI_UTIL_CONFIG_TUNABLES_H

#include "util/config/config.h"
#include "util/options.h"

enum vmi_tunable_type {
    VMI_TUNABLE_SIZE,  /* words, if any, stands for VMI_AUTO_SIZE */
    VMI_TUNABLE_COUNT, /* words, if any, is another way to write 0 */
    VMI_TUNABLE_SWITCH,
    VMI_TUNABLE_CHOICE, /* the field holds an index into words */
    VMI_TUNABLE_INTERFACE,
    VMI_TUNABLE_PORTS,
    VMI_TUNABLE_SPECFILE,
};

struct vmi_tunable {
    const char *name, *aliases;
    const char *argument, *help;
    enum vmi_tunable_type type;
    bool per_class; /* offset is into vmi_link_config, not vmi_config */
    size_t offset, size;
    uint64_t least, most;
    const char *words;
    uint64_t defaults[VMI_LINK_CLASSES]; /* the first alone, unless per_class */
};

enum { VMI_TUNABLES = 28 };
extern const struct vmi_tunable vmi_tunables[VMI_TUNABLES];

/* By name or alias, in any letter case, with - or _. If there is none, the error names the
 * nearest. */
const struct vmi_tunable *vmi_tunable_find(const char *name, struct vmi_error *error);

struct vmi_tunable_text {
    char text[VMI_CONFIG_TEXT];
};
/* "VMI_SHORT_RDMA_CREDITS" */
struct vmi_tunable_text vmi_tunable_variable(const struct vmi_tunable *tunable);
/* The value as a user would type it. link_class matters only where per_class is set. */
struct vmi_tunable_text vmi_tunable_text(const struct vmi_tunable *tunable,
                                         const struct vmi_config *config,
                                         enum vmi_link_class link_class);
/* The same for all classes: one value, or "host/site/wan" where they differ. */
struct vmi_tunable_text vmi_tunable_summary(const struct vmi_tunable *tunable,
                                            const struct vmi_config *config);
/* For the types up to VMI_TUNABLE_CHOICE. */
uint64_t vmi_tunable_number(const struct vmi_tunable *tunable, const struct vmi_config *config,
                            enum vmi_link_class link_class);

/* Sets a tunable for the link classes whose bits are set. The caller adds its name to the error. */
enum { VMI_ALL_CLASSES = (1 << VMI_LINK_CLASSES) - 1 };
vmi_status vmi_tunable_assign(const struct vmi_tunable *tunable, const char *value,
                              unsigned classes, struct vmi_config *config, struct vmi_error *error);
void vmi_tunables_reset(struct vmi_config *config);
/* Whether text has the form of -iface. */
vmi_status vmi_interface_check(const char *text, struct vmi_error *error);

/* For mpirun: writes VMI_TUNABLES rows, whose ids are first_id plus the index in vmi_tunables. */
void vmi_tunable_options(int first_id, struct vmi_option *options);
/* Checks a flag's value (NULL for a switch) and puts it in this process's environment. The error
 * names the flag. -v to -vvvv are the row "verbose". */
vmi_status vmi_tunable_export(const struct vmi_tunable *tunable, const char *value,
                              struct vmi_error *error);

#endif
