/* Memory regions. Registering one only enters it in the domain's table, by its key. */
#include "netmod/provider/state.h"

#include "net/key.h"
#include "util/memory.h"

#include <stdlib.h>

static int close_region(struct fid *handle)
{
    struct vmi_fi_region *region = VMI_FI_OBJECT(region, handle);
    struct vmi_fi_domain *domain = region->domain;
    vmi_fi_lock(domain);
    vmi_match_table_remove(&domain->regions, &region->by_key);
    vmi_fi_revoke(region);
    domain->users--;
    vmi_fi_unlock(domain);
    free(region);
    return 0;
}

/* A region belongs to its whole domain, and is ready at once. */
static int bind_region(struct fid *handle VMI_UNUSED, struct fid *resource,
                       uint64_t flags VMI_UNUSED)
{
    return resource->fclass == FI_CLASS_CNTR ? -FI_ENOSYS : -FI_EINVAL;
}

static int control(struct fid *handle VMI_UNUSED, int command, void *argument VMI_UNUSED)
{
    return command == FI_ENABLE || command == FI_REFRESH ? 0 : -FI_ENOSYS;
}

static int enter(struct vmi_fi_region *region, uint64_t key)
{
    struct vmi_fi_domain *domain = region->domain;
    bool is_taken;
    do {
        if (domain->chooses_keys)
            vmi_random(&key, sizeof key);
        /* One that no peer may reach needs no key of its own, and is filed where none looks. */
        region->by_key.key = (struct vmi_match_key){
            .bits = key, .pattern = !(region->access & VMI_FI_REMOTE_RIGHTS)};
        is_taken =
            region->access & VMI_FI_REMOTE_RIGHTS &&
            (key == FI_KEY_NOTAVAIL || vmi_match_table_first(&domain->regions, region->by_key.key));
    } while (is_taken && domain->chooses_keys);
    if (is_taken)
        return -FI_ENOKEY;
    region->handle.key = key;
    vmi_match_table_append(&domain->regions, &region->by_key);
    domain->users++;
    return 0;
}

static int register_pieces(struct fid *handle, const struct iovec *pieces, size_t count,
                           uint64_t access, uint64_t offset, uint64_t key, uint64_t flags,
                           struct fid_mr **region, void *context)
{
    static struct fi_ops object_ops = VMI_FI_OPS(close_region, bind_region, control);
    struct vmi_fi_domain *domain = VMI_FI_OBJECT(domain, handle);
    const struct iovec memory = count > 0 ? *pieces : (struct iovec){0};
    uintptr_t start = (uintptr_t) memory.iov_base;
    if (flags)
        return -FI_EBADFLAGS;
    if (count > 1 || offset != 0 || memory.iov_len > UINTPTR_MAX - start)
        return -FI_EINVAL;
    struct vmi_fi_region *made = vmi_allocate(sizeof *made);
    *made = (struct vmi_fi_region){.handle.fid = {FI_CLASS_MR, context, &object_ops},
                                   .domain = domain,
                                   .start = start,
                                   .size = memory.iov_len,
                                   .first_address = domain->uses_virtual_addresses ? start : 0,
                                   .access = access};
    vmi_fi_lock(domain);
    int result = enter(made, key);
    vmi_fi_unlock(domain);
    if (result == 0)
        *region = &made->handle;
    else
        free(made);
    return result;
}

static int register_buffer(struct fid *handle, const void *bytes, size_t size, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **region,
                           void *context)
{
    return register_pieces(handle, &(struct iovec){(void *) bytes, size}, 1, access, offset, key,
                           flags, region, context);
}

static int register_described(struct fid *handle, const struct fi_mr_attr *attributes,
                              uint64_t flags, struct fid_mr **region)
{
    /* Older callers' attributes end before this field. */
    if (VMI_FI_OBJECT(domain, handle)->fabric->handle.api_version >= FI_VERSION(1, 5) &&
        attributes->auth_key_size > 0)
        return -FI_EINVAL;
    return register_pieces(handle, attributes->mr_iov, attributes->iov_count, attributes->access,
                           attributes->offset, attributes->requested_key, flags, region,
                           attributes->context);
}

struct fi_ops_mr vmi_fi_region_ops = {sizeof vmi_fi_region_ops, register_buffer, register_pieces,
                                      register_described};
