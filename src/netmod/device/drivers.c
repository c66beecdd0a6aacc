#include "netmod/device/drivers.h"

#include "netmod/device/bond/bond.h"
#include "netmod/device/module.h"
#include "netmod/device/trunk/trunk.h"
#include "util/base.h"
#include "util/memory.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DECLARE_DRIVER(NAME, name, form, traits) extern const struct vmi_driver vmi_##name##_driver;
VMI_DEVICES(DECLARE_DRIVER)
#define DRIVER_BUILT_IN(driver) &(driver),
#define DRIVER_MODULE(driver) NULL,
#define DRIVER(NAME, name, form, traits) DRIVER_##form(vmi_##name##_driver)
/* Null for a module. */
static const struct vmi_driver *const drivers[] = {VMI_DEVICES(DRIVER)};

/* UCX reads these as it loads. Left alone, it takes over the application's signals, and patches
 * the C library's mmap for a second registration cache beneath ours. It would also blame the user
 * for those of our settings that no transport reads. The last is for a library that libfabric may
 * bring, which takes the signals too. */
static const struct {
    const char *name, *value;
} quiet_settings[] = {{"UCX_ERROR_SIGNALS", ""},
                      {"UCX_DEBUG_SIGNO", "0"},
                      {"UCX_MEM_EVENTS", "n"},
                      {"UCX_WARN_UNUSED_ENV_VARS", "n"},
                      {"IPATH_NO_BACKTRACE", "1"}};

static bool has_file(const char *pattern)
{
    glob_t files = {0};
    bool found = glob(pattern, GLOB_NOSORT, NULL, &files) == 0;
    globfree(&files);
    return found;
}

/* UCX and libfabric are worth taking for a fabric, but not for their own TCP. */
static vmi_status narrow_to_fabrics(struct vmi_device_config *config, struct vmi_error *error)
{
    if (config->kind == VMI_DEVICE_OFI) {
        strcpy(config->transports, VMI_OFI_FABRICS);
        if (has_file("/dev/cxi[0-9]*") || has_file("/dev/hfi1_[0-9]*") ||
            has_file("/sys/bus/pci/drivers/efa/*:*"))
            return VMI_OK;
        return vmi_fail(error, VMI_UNSUPPORTED,
                        "this host has no EFA, Slingshot or Omni-Path adapter");
    }
    if (!has_file("/dev/infiniband/uverbs*"))
        return vmi_fail(error, VMI_UNSUPPORTED, "this host has no RDMA adapter");
    if (!getenv("UCX_TLS"))
        strcpy(config->transports, "ib");
    return VMI_OK;
}

/* Beside the library that holds this code, wherever the tree now is. */
static char *path_of_module(const char *name)
{
    Dl_info self;
    char *library = dladdr(quiet_settings, &self) ? realpath(self.dli_fname, NULL) : NULL;
    if (library)
        *strrchr(library, '/') = '\0';
    char *path = vmi_text_format("%s/" PACKAGE "/%s.so", library ? library : "", name);
    free(library);
    return path;
}

/* The user's own settings win. Nothing is ever unloaded: these libraries leave threads behind. */
static void *load_quietly(const char *path, const struct vmi_process_hooks *process)
{
    for (size_t i = 0; i < VMI_COUNT_OF(quiet_settings); i++)
        if (!getenv(quiet_settings[i].name))
            process->set_variable(quiet_settings[i].name, quiet_settings[i].value);
    void *library = dlopen(path, RTLD_NOW);
    process->restore_variables();
    return library;
}

static void pass_on_fatal(const char *message)
{
    vmi_fatal("%s", message);
}

static vmi_status load_file(const char *path, const struct vmi_device_setup *setup,
                            const struct vmi_module **loaded, struct vmi_error *error)
{
    const char *name = vmi_device_kind_name(setup->device->kind);
    if (access(path, F_OK) != 0)
        return vmi_fail(error, VMI_UNSUPPORTED,
                        "this installation has no %s; build it with configure --with-%s", path,
                        name);
    void *library = load_quietly(path, setup->context.process);
    const struct vmi_module *module = library ? dlsym(library, "vmi_module") : NULL;
    if (!module)
        return vmi_fail(error, VMI_UNSUPPORTED, "its module does not load: %s", dlerror());
    if (strcmp(module->version, PACKAGE_VERSION) != 0)
        return vmi_fail(error, VMI_UNSUPPORTED, "%s is of version %.31s, not " PACKAGE_VERSION,
                        path, module->version);
    char rank[32];
    (void) snprintf(rank, sizeof rank, "rank %u", setup->context.roster->rank);
    module->log_start(rank, setup->context.config->verbosity);
    module->log_on_fatal(pass_on_fatal);
    *loaded = module;
    return VMI_OK;
}

static vmi_status open_module(const struct vmi_device_setup *setup, bool required,
                              struct vmi_device **device, struct vmi_error *error)
{
    struct vmi_device_config config = *setup->device;
    if (!required && !*config.transports && narrow_to_fabrics(&config, error) != VMI_OK)
        return VMI_UNSUPPORTED;
    struct vmi_device_setup narrowed = *setup;
    narrowed.device = &config;

    const struct vmi_module *module = NULL;
    char *path = path_of_module(vmi_device_kind_name(config.kind));
    vmi_status status = load_file(path, setup, &module, error);
    free(path);
    if (status != VMI_OK)
        return status;
    if (vmi_device_has(config.kind, VMI_DEVICE_IS_BONDED) && config.rail_count > 1)
        return vmi_bond_open(&narrowed, module->open, device, error);
    return module->open(&narrowed, 0, NULL, device, error);
}

static vmi_status wrap(vmi_status status, struct vmi_device *const *device,
                       const struct vmi_device_setup *setup)
{
    if (status == VMI_OK && vmi_wrap_device)
        vmi_wrap_device(*device, setup);
    return status;
}

vmi_status vmi_device_open(const struct vmi_device_setup *setup, bool is_required,
                           struct vmi_writer *address, struct vmi_device **device,
                           struct vmi_error *error)
{
    enum vmi_device_kind kind = setup->device->kind;
    return wrap(!drivers[kind] ? open_module(setup, is_required, device, error)
                               : drivers[kind]->open(setup, 0, address, device, error),
                device, setup);
}

vmi_status vmi_device_open_for_guests(const struct vmi_device_setup *setup,
                                      struct vmi_device **device, struct vmi_error *error)
{
    const struct vmi_driver *driver = drivers[setup->device->kind];
    if (!driver || !driver->open_for_guests)
        return vmi_fail(error, VMI_UNSUPPORTED, "it does not serve other jobs");
    return wrap(driver->open_for_guests(setup, 0, NULL, device, error), device, setup);
}

vmi_status vmi_device_open_for_other_sites(const struct vmi_device_setup *setup,
                                           struct vmi_device **device, struct vmi_error *error)
{
    return wrap(vmi_trunk_device_open(setup, device, error), device, setup);
}
