#include "netmod/link/fabric.h"

#include "netmod/link/bond.h"
#include "util/base.h"
#include "util/memory.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* UCX reads these as it loads. Left alone, it takes over the application's signals, and patches
 * the C library's mmap for a second registration cache beneath ours. It would also blame the user
 * for those of our settings that no transport reads. */
static const struct {
    const char *name, *value;
} quiet_ucx[] = {{"UCX_ERROR_SIGNALS", ""},
                 {"UCX_DEBUG_SIGNO", "0"},
                 {"UCX_MEM_EVENTS", "n"},
                 {"UCX_WARN_UNUSED_ENV_VARS", "n"}};

static bool has_rdma_adapter(void)
{
    glob_t adapters = {0};
    bool found = glob("/dev/infiniband/uverbs*", GLOB_NOSORT, NULL, &adapters) == 0;
    globfree(&adapters);
    return found;
}

/* Beside the library that holds this code, wherever the tree now is. */
static char *path_of_module(const char *name)
{
    Dl_info self;
    char *library = dladdr(quiet_ucx, &self) ? realpath(self.dli_fname, NULL) : NULL;
    if (library)
        *strrchr(library, '/') = '\0';
    char *path = vmi_text_format("%s/" PACKAGE "/%s.so", library ? library : "", name);
    free(library);
    return path;
}

/* The user's own settings win. Nothing is ever unloaded: these libraries leave threads behind. */
static void *load_quietly(const char *path)
{
    bool lent[VMI_COUNT_OF(quiet_ucx)];
    for (size_t i = 0; i < VMI_COUNT_OF(quiet_ucx); i++)
        lent[i] = !getenv(quiet_ucx[i].name) && !setenv(quiet_ucx[i].name, quiet_ucx[i].value, 0);
    void *library = dlopen(path, RTLD_NOW);
    for (size_t i = 0; i < VMI_COUNT_OF(quiet_ucx); i++)
        if (lent[i])
            unsetenv(quiet_ucx[i].name);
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
    void *library =
        setup->device->kind == VMI_DEVICE_UCX ? load_quietly(path) : dlopen(path, RTLD_NOW);
    const struct vmi_module *module = library ? dlsym(library, "vmi_module") : NULL;
    if (!module)
        return vmi_fail(error, VMI_UNSUPPORTED, "its module does not load: %s", dlerror());
    if (strcmp(module->version, PACKAGE_VERSION) != 0)
        return vmi_fail(error, VMI_UNSUPPORTED, "%s is of version %.31s, not " PACKAGE_VERSION,
                        path, module->version);
    char rank[32];
    (void) snprintf(rank, sizeof rank, "rank %u", setup->roster->rank);
    module->log_start(rank, setup->config->verbosity);
    module->log_on_fatal(pass_on_fatal);
    *loaded = module;
    return VMI_OK;
}

vmi_status vmi_fabric_open(const struct vmi_device_setup *setup, bool required,
                           struct vmi_device **device, struct vmi_error *error)
{
    struct vmi_device_config config = *setup->device;
    if (!required && !*config.transports) {
        if (!has_rdma_adapter())
            return vmi_fail(error, VMI_UNSUPPORTED, "this host has no RDMA adapter");
        /* UCX is worth taking for a fabric, but not for its own TCP. */
        if (!getenv("UCX_TLS"))
            strcpy(config.transports, "ib");
    }
    struct vmi_device_setup narrowed = *setup;
    narrowed.device = &config;

    const struct vmi_module *module = NULL;
    char *path = path_of_module(vmi_device_kind_name(config.kind));
    vmi_status status = load_file(path, setup, &module, error);
    free(path);
    if (status != VMI_OK)
        return status;
    if (config.kind == VMI_DEVICE_VERBS && config.rail_count > 1)
        return vmi_bond_open(&narrowed, module->open, device, error);
    return module->open(&narrowed, 0, device, error);
}
