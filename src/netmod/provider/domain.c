/* The life of a domain. It reads the tunables, which its endpoints share. */
#include "netmod/provider/state.h"

#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

static int close_domain(struct fid *handle)
{
    struct vmi_fi_domain *domain = VMI_FI_OBJECT(domain, handle);
    if (domain->users > 0)
        return -FI_EBUSY;
    vmi_fi_progress_close(domain);
    vmi_list_for_each (node, &domain->spare_operations)
        free(VMI_CONTAINER_OF(node, struct vmi_fi_operation, in_context));
    vmi_match_table_free(&domain->regions);
    close(domain->wake_descriptor);
    domain->fabric->users--;
    free(domain);
    return 0;
}

/* With a flag, registration would have to report to the event queue. */
static int bind_domain(struct fid *handle VMI_UNUSED, struct fid *resource, uint64_t flags)
{
    return resource->fclass != FI_CLASS_EQ ? -FI_EINVAL : flags ? -FI_EBADFLAGS : 0;
}

static int load_config(struct vmi_config *config)
{
    struct vmi_error error;
    if (vmi_config_load(config, &error) != VMI_OK) {
        vmi_log(VMI_LOG_ALWAYS, "%s", error.text);
        return -FI_EINVAL;
    }
    return 0;
}

int vmi_fi_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context)
{
    static struct fi_ops object_ops = VMI_FI_OPS(close_domain, bind_domain, VMI_FI_NO_CONTROL);
    static struct fi_ops_domain ops = {offsetof(struct fi_ops_domain, query_collective),
                                       .av_open = vmi_fi_vector_open,
                                       .cq_open = vmi_fi_queue_open,
                                       .endpoint = vmi_fi_endpoint_open,
                                       .scalable_ep = vmi_fi_scalable_open,
                                       .cntr_open = vmi_fi_counter_open,
                                       VMI_FI_LACKS(fi_ops_domain, poll_open),
                                       VMI_FI_LACKS(fi_ops_domain, stx_ctx),
                                       VMI_FI_LACKS(fi_ops_domain, srx_ctx),
                                       .query_atomic = vmi_fi_query_atomic};
    const struct fi_domain_attr *wanted = info->domain_attr;
    if (!wanted || vmi_fi_unmet_part(&(struct fi_info){.domain_attr = info->domain_attr}))
        return -FI_EINVAL;
    /* A process may exit while our threads answer callers, and OpenSSL would free what they use. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    struct vmi_fi_domain *made = vmi_allocate_zeroed(1, sizeof *made);
    int result = load_config(&made->config);
    if (result == 0 && (made->wake_descriptor = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) < 0)
        result = -errno;
    if (result != 0) {
        free(made);
        return result;
    }
    made->handle =
        (struct fid_domain){{FI_CLASS_DOMAIN, context, &object_ops}, &ops, &vmi_fi_region_ops};
    made->is_locked = wanted->threading != FI_THREAD_DOMAIN;
    made->uses_virtual_addresses = wanted->mr_mode & (VMI_FI_MR_BASIC | FI_MR_VIRT_ADDR);
    made->chooses_keys = wanted->mr_mode & (VMI_FI_MR_BASIC | FI_MR_PROV_KEY);
    made->fabric = VMI_FI_OBJECT(fabric, fabric);
    made->fabric->users++;
    vmi_list_init(&made->endpoints);
    vmi_list_init(&made->spare_operations);
    vmi_match_table_init(&made->regions);
    vmi_fi_progress_open(made);
    if (wanted->data_progress == FI_PROGRESS_AUTO || made->config.progress_thread)
        result = vmi_fi_start_thread(made);
    if (result == 0)
        *domain = &made->handle;
    else
        close_domain(&made->handle.fid);
    return result;
}
