/* What libfabric loads, and the fabric. */
#include "netmod/provider/state.h"

#include "util/log.h"
#include "util/memory.h"
#include "vmi_build.h"

#include <stdlib.h>

/* As in rdma/providers/fi_prov.h, which libfabric installs only from release 1.16. */
struct fi_provider {
    uint32_t version, fi_version;
    struct fi_context context;
    const char *name;
    int (*getinfo)(uint32_t version, const char *node, const char *service, uint64_t flags,
                   const struct fi_info *hints, struct fi_info **info);
    int (*fabric)(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context);
    void (*cleanup)(void);
};
__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);

/* Whether the caller may sleep on the object's descriptor. */
static int try_one(struct fid *object)
{
    if (object->fclass == FI_CLASS_EQ)
        return vmi_fi_event_queue_is_empty(object) ? 0 : -FI_EAGAIN;
    if (object->fclass != FI_CLASS_CQ && object->fclass != FI_CLASS_CNTR)
        return -FI_EINVAL;
    struct vmi_fi_queue *queue =
        object->fclass == FI_CLASS_CQ ? VMI_FI_OBJECT(queue, object) : NULL;
    struct vmi_fi_domain *domain = queue ? queue->domain : VMI_FI_OBJECT(counter, object)->domain;
    struct vmi_fi_signal *signal = queue ? &queue->signal : &VMI_FI_OBJECT(counter, object)->signal;
    if (signal->descriptor < 0)
        return -FI_EINVAL;
    vmi_fi_lock(domain);
    vmi_fi_progress(domain);
    bool has_news = signal->is_raised;
    vmi_fi_signal_set(signal, queue && queue->count > 0);
    if (!has_news)
        vmi_fi_hand_over(domain);
    vmi_fi_unlock(domain);
    return has_news ? -FI_EAGAIN : 0;
}

static int try_wait(struct fid_fabric *fabric VMI_UNUSED, struct fid **objects, int count)
{
    int result = 0;
    for (int i = 0; i < count && result == 0; i++)
        result = try_one(objects[i]);
    return result;
}

static int close_fabric(struct fid *handle)
{
    if (VMI_FI_OBJECT(fabric, handle)->users > 0)
        return -FI_EBUSY;
    free(handle);
    return 0;
}

static int open_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context)
{
    static struct fi_ops object_ops = VMI_FI_OPS(close_fabric, VMI_FI_NO_BIND, VMI_FI_NO_CONTROL);
    static struct fi_ops_fabric ops = {offsetof(struct fi_ops_fabric, trywait) + sizeof ops.trywait,
                                       .domain = vmi_fi_domain_open,
                                       VMI_FI_LACKS(fi_ops_fabric, passive_ep),
                                       .eq_open = vmi_fi_event_queue_open,
                                       VMI_FI_LACKS(fi_ops_fabric, wait_open),
                                       .trywait = try_wait};
    if (vmi_fi_unmet_part(&(struct fi_info){.fabric_attr = attributes}))
        return -FI_ENODATA;
    const struct vmi_fi_fabric made = {
        .handle = {{FI_CLASS_FABRIC, context, &object_ops}, &ops, attributes->api_version}};
    *fabric = vmi_duplicate(&made, sizeof made);
    return 0;
}

/* libfabric passes over a provider that is older than the version asked for. Its releases only add
 * what a caller has to ask for by name, so we serve whichever has loaded us, up to the last 2.x. */
struct fi_provider *fi_prov_ini(void)
{
    static struct fi_provider provider = {
        .name = VMI_FI_NAME, .getinfo = vmi_fi_get_info, .fabric = open_fabric};
    char *rest;
    unsigned long major = strtoul(PACKAGE_VERSION, &rest, 10), minor = strtoul(rest + 1, NULL, 10);
    provider.version = (uint32_t) FI_VERSION(major, minor);
    provider.fi_version = VMI_MIN(fi_version(), (uint32_t) FI_VERSION(2, UINT16_MAX));
    struct vmi_config config;
    bool is_valid = vmi_config_load(&config, &(struct vmi_error){""}) == VMI_OK;
    vmi_log_start("libfabric provider " VMI_FI_NAME, is_valid ? config.verbosity : 0);
    return &provider;
}
