#include "util/config/config.h"

#include "util/base.h"
#include "util/config/specfile.h"
#include "util/config/tunables.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/text.h"
#include "util/wire.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The file in hexadecimal, a colon, and the name it was read by. */
static const char carried_variable[] = "VMI_SPECFILE_BYTES";
/* Twice this must fit the kernel's limit on one variable. */
enum { SPECFILE_LIMIT = 48 * 1024 };

static const char *named_text(const char *name)
{
    for (const struct vmi_named_specfile *named = vmi_named_specfiles; named->name; named++)
        if (strcasecmp(named->name, name) == 0)
            return named->text;
    return NULL;
}

static vmi_status fail_to_find(const char *name, struct vmi_error *error)
{
    struct vmi_nearest nearest = {0};
    struct vmi_error names = {""};
    for (const struct vmi_named_specfile *named = vmi_named_specfiles; named->name; named++) {
        vmi_nearest_consider(&nearest, name, named->name);
        vmi_error_set(&names, "%s %s", names.text, named->name);
    }
    return vmi_fail(error, VMI_NOT_FOUND,
                    "-specfile: \"%.400s\" is neither a file nor a known name; the nearest is %s. "
                    "The names are:%s",
                    name, nearest.name, names.text);
}

static vmi_status read_file(const char *name, struct vmi_writer *bytes, struct vmi_error *error)
{
    FILE *file = fopen(name, "rbe");
    if (!file && errno == ENOENT)
        return fail_to_find(name, error);
    if (!file)
        return vmi_fail(error, VMI_INVALID, "-specfile: cannot open %s: %s", name, strerror(errno));
    bytes->capacity = SPECFILE_LIMIT + 1;
    bytes->bytes = vmi_allocate(bytes->capacity);
    bytes->size = fread(bytes->bytes, 1, bytes->capacity, file);
    int cause = ferror(file) ? errno : 0;
    fclose(file);
    if (cause)
        return vmi_fail(error, VMI_INVALID, "-specfile: cannot read %s: %s", name, strerror(cause));
    if (bytes->size > SPECFILE_LIMIT)
        return vmi_fail(error, VMI_INVALID, "-specfile: %s is larger than %s", name,
                        vmi_size_text(SPECFILE_LIMIT).text);
    return VMI_OK;
}

/* environment is NULL for this process's own. */
static const char *look_up(const struct vmi_words *environment, const char *name)
{
    return environment ? vmi_words_get(environment, name) : getenv(name);
}

static bool read_carried(const char *carried, const char *name, struct vmi_writer *bytes)
{
    const char *colon = carried ? strchr(carried, ':') : NULL;
    if (!colon || strcmp(colon + 1, name) != 0)
        return false;
    for (; carried + 1 < colon; carried += 2) {
        const char pair[] = {carried[0], carried[1], '\0'};
        vmi_write_u8(bytes, (uint8_t) strtoul(pair, NULL, 16));
    }
    return true;
}

static void carry(const char *name, const struct vmi_writer *bytes)
{
    char *digits = vmi_allocate_zeroed(bytes->size + 1, 2);
    vmi_hex(bytes->bytes, bytes->size, digits);
    char *value = vmi_text_format("%s:%s", digits, name);
    if (setenv(carried_variable, value, 1) != 0)
        vmi_fatal("cannot set %s: %s", carried_variable, strerror(errno));
    free(value);
    free(digits);
}

static vmi_status apply_specfile(const char *name, const char *carried, bool to_carry,
                                 struct vmi_config *config, struct vmi_error *error)
{
    const char *text = named_text(name);
    if (text)
        return vmi_specfile_parse(name, text, strlen(text), config, error);
    struct vmi_writer bytes = {0};
    vmi_status status = VMI_OK;
    if (!read_carried(carried, name, &bytes))
        status = read_file(name, &bytes, error);
    if (status == VMI_OK)
        status = vmi_specfile_parse(name, bytes.bytes, bytes.size, config, error);
    if (status == VMI_OK && to_carry)
        carry(name, &bytes);
    vmi_writer_free(&bytes);
    return status;
}

static vmi_status apply_environment(const struct vmi_words *environment, struct vmi_config *config,
                                    struct vmi_error *error)
{
    for (const struct vmi_tunable *row = vmi_tunables; row < vmi_tunables + VMI_TUNABLES; row++) {
        struct vmi_tunable_text variable = vmi_tunable_variable(row);
        const char *value = look_up(environment, variable.text);
        struct vmi_error cause;
        if (value && *value &&
            vmi_tunable_assign(row, value, VMI_ALL_CLASSES, config, &cause) != VMI_OK)
            return vmi_fail(error, VMI_INVALID, "%s: %s", variable.text, cause.text);
    }
    return VMI_OK;
}

static vmi_status load(const struct vmi_words *environment, bool to_carry,
                       struct vmi_config *config, struct vmi_error *error)
{
    const char *name = look_up(environment, "VMI_SPECFILE");
    vmi_tunables_reset(config);
    /* A link class that the user's file leaves out keeps the devices of auto. */
    vmi_status status = apply_specfile("auto", NULL, false, config, error);
    if (status == VMI_OK && name && *name)
        status =
            apply_specfile(name, look_up(environment, carried_variable), to_carry, config, error);
    if (status == VMI_OK)
        status = apply_environment(environment, config, error);
    struct vmi_link_config *wan = &config->links[VMI_LINK_WAN];
    wan->eagerlen =
        VMI_MAX(vmi_size_at_least(config->links[VMI_LINK_SITE].eagerlen), config->wan_eagerlen);
    return status;
}

vmi_status vmi_config_load(struct vmi_config *config, struct vmi_error *error)
{
    return load(NULL, false, config, error);
}

vmi_status vmi_config_load_from(const struct vmi_words *environment, struct vmi_config *config,
                                struct vmi_error *error)
{
    return load(environment, false, config, error);
}

vmi_status vmi_config_load_and_pass_on(struct vmi_config *config, struct vmi_error *error)
{
    return load(NULL, true, config, error);
}

vmi_status vmi_config_load_and_carry(struct vmi_config *config, struct vmi_error *error)
{
    unsetenv(carried_variable);
    return vmi_config_load_and_pass_on(config, error);
}

char *vmi_config_describe(const struct vmi_config *config)
{
    char *text = vmi_text_copy("");
    for (const struct vmi_tunable *row = vmi_tunables; row < vmi_tunables + VMI_TUNABLES; row++) {
        char *longer = vmi_text_format("%s%s%s=%s", text, *text ? " " : "", row->name,
                                       vmi_tunable_summary(row, config).text);
        free(text);
        text = longer;
    }
    return text;
}

void vmi_config_log(const struct vmi_config *config)
{
    if (!vmi_log_enabled(VMI_LOG_STARTUP))
        return;
    if (*config->specfile_note)
        vmi_log(VMI_LOG_STARTUP, "specfile %s: %s", config->specfile, config->specfile_note);
    struct vmi_error devices = {"devices, best first:"};
    for (enum vmi_link_class link_class = 0; link_class < VMI_LINK_CLASSES; link_class++) {
        const struct vmi_link_config *link = &config->links[link_class];
        vmi_error_set(&devices, "%s %s=", devices.text, vmi_link_class_name(link_class));
        for (unsigned i = 0; i < link->device_count; i++)
            vmi_error_set(&devices, "%s%s%s", devices.text, i ? "," : "",
                          vmi_device_kind_name(link->devices[i].kind));
    }
    vmi_log(VMI_LOG_STARTUP, "%s", devices.text);
    char *tunables = vmi_config_describe(config);
    vmi_log(VMI_LOG_STARTUP, "tunables (host/site/wan where they differ): %s", tunables);
    free(tunables);
}
