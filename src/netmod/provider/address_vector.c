/* Address vectors. An address is the core's for a guest, padded with zeros. Inserting one costs no
 * traffic. */
#include "netmod/provider/state.h"

#include "netmod/connect/contact.h"
#include "util/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static bool parse(const void *address, struct vmi_contact *contact)
{
    struct vmi_reader reader = vmi_reader_of(address, VMI_FI_ADDRESS_SIZE);
    return vmi_contact_read(&reader, contact, NULL) == VMI_OK && contact->rank == 0 &&
           contact->port == 0;
}

/* The lowest that is free. */
static size_t take_index(struct vmi_fi_vector *vector)
{
    size_t index = vector->none_free_below;
    while (index < vector->count && vector->addresses[index])
        index++;
    if (index == vector->capacity) {
        vector->capacity = VMI_MAX(2 * vector->capacity, 16);
        vector->addresses =
            vmi_reallocate(vector->addresses, vector->capacity, sizeof(struct vmi_fi_address *));
    }
    vector->count += index == vector->count;
    vector->none_free_below = index + 1;
    return index;
}

static fi_addr_t insert_one(struct vmi_fi_vector *vector, const void *bytes)
{
    struct vmi_contact contact;
    if (!parse(bytes, &contact))
        return FI_ADDR_NOTAVAIL;
    struct vmi_fi_address *address = vmi_allocate(sizeof *address);
    *address = (struct vmi_fi_address){.by_job.key.bits = contact.job, .index = take_index(vector)};
    memcpy(address->bytes, bytes, sizeof address->bytes);
    vmi_match_table_append(&vector->by_job, &address->by_job);
    vector->addresses[address->index] = address;
    return address->index;
}

static int insert(struct fid_av *handle, const void *addresses, size_t count, fi_addr_t *indexes,
                  uint64_t flags, void *errors)
{
    struct vmi_fi_vector *vector = VMI_FI_OBJECT(vector, handle);
    if (flags & ~(FI_MORE | FI_SYNC_ERR))
        return -FI_EBADFLAGS;
    if ((count > 0 && !addresses) || (flags & FI_SYNC_ERR && !errors))
        return -FI_EINVAL;
    int inserted = 0;
    vmi_fi_lock(vector->domain);
    for (size_t i = 0; i < count; i++) {
        fi_addr_t index = insert_one(vector, (const uint8_t *) addresses + i * VMI_FI_ADDRESS_SIZE);
        inserted += index != FI_ADDR_NOTAVAIL;
        if (indexes)
            indexes[i] = index;
        if (flags & FI_SYNC_ERR)
            ((int *) errors)[i] = index == FI_ADDR_NOTAVAIL ? FI_EINVAL : 0;
    }
    vmi_fi_unlock(vector->domain);
    return inserted;
}

static struct vmi_fi_address *find(const struct vmi_fi_vector *vector, fi_addr_t handle)
{
    uint64_t index = vmi_fi_index_of(vector, handle);
    return index < vector->count ? vector->addresses[index] : NULL;
}

/* The link stays, since the peer may still send. */
static void remove_one(struct vmi_fi_vector *vector, struct vmi_fi_address *address)
{
    size_t index = address->index;
    vmi_list_for_each (node, &vector->domain->endpoints) {
        struct vmi_fi_endpoint *endpoint =
            VMI_CONTAINER_OF(node, struct vmi_fi_endpoint, in_domain);
        if (endpoint->vector != vector || index >= endpoint->peer_count || !endpoint->peers[index])
            continue;
        vmi_fi_peer_release(endpoint->peers[index]);
        endpoint->peers[index] = NULL;
    }
    vmi_match_table_remove(&vector->by_job, &address->by_job);
    vector->addresses[index] = NULL;
    vector->none_free_below = VMI_MIN(vector->none_free_below, index);
    free(address);
}

static int remove_addresses(struct fid_av *handle, fi_addr_t *indexes, size_t count, uint64_t flags)
{
    struct vmi_fi_vector *vector = VMI_FI_OBJECT(vector, handle);
    if (flags)
        return -FI_EBADFLAGS;
    int result = 0;
    vmi_fi_lock(vector->domain);
    for (size_t i = 0; i < count; i++) {
        struct vmi_fi_address *address = find(vector, indexes[i]);
        if (address)
            remove_one(vector, address);
        else
            result = -FI_EINVAL;
    }
    vmi_fi_unlock(vector->domain);
    return result;
}

static int look_up(struct fid_av *handle, fi_addr_t index, void *bytes, size_t *size)
{
    struct vmi_fi_vector *vector = VMI_FI_OBJECT(vector, handle);
    vmi_fi_lock(vector->domain);
    const struct vmi_fi_address *address = find(vector, index);
    if (address && *size > 0)
        memcpy(bytes, address->bytes, VMI_MIN(*size, sizeof address->bytes));
    vmi_fi_unlock(vector->domain);
    *size = VMI_FI_ADDRESS_SIZE;
    return address ? 0 : -FI_EINVAL;
}

/* Without the key, since this ends up in logs. */
static const char *describe(struct fid_av *handle VMI_UNUSED, const void *address, char *text,
                            size_t *size)
{
    struct vmi_contact contact;
    int length = parse(address, &contact)
                     ? snprintf(text, *size, VMI_FI_NAME "://%s/%016" PRIx64,
                                vmi_ip_address_text(contact.addresses.items).text, contact.job)
                     : snprintf(text, *size, "not an address of " VMI_FI_NAME);
    *size = (size_t) length + 1;
    return text;
}

static int close_vector(struct fid *handle)
{
    struct vmi_fi_vector *vector = VMI_FI_OBJECT(vector, handle);
    if (vmi_fi_domain_disown(vector->domain, &vector->users) != 0)
        return -FI_EBUSY;
    for (size_t index = 0; index < vector->count; index++)
        free(vector->addresses[index]);
    vmi_match_table_free(&vector->by_job);
    free(vector->addresses);
    free(vector);
    return 0;
}

int vmi_fi_vector_open(struct fid_domain *domain, struct fi_av_attr *attributes,
                       struct fid_av **vector, void *context)
{
    enum { MOST_CONTEXT_BITS = 32 };
    static struct fi_ops object_ops = VMI_FI_OPS(close_vector, VMI_FI_NO_BIND, VMI_FI_NO_CONTROL);
    static struct fi_ops_av ops = {offsetof(struct fi_ops_av, av_set),
                                   .insert = insert,
                                   VMI_FI_LACKS(fi_ops_av, insertsvc),
                                   VMI_FI_LACKS(fi_ops_av, insertsym),
                                   .remove = remove_addresses,
                                   .lookup = look_up,
                                   .straddr = describe};
    if (attributes->name || attributes->flags & ~FI_SYMMETRIC)
        return -FI_ENOSYS;
    if (attributes->type > FI_AV_TABLE || (unsigned) attributes->rx_ctx_bits > MOST_CONTEXT_BITS)
        return -FI_EINVAL;
    if (attributes->type == FI_AV_UNSPEC)
        attributes->type = FI_AV_TABLE;
    struct vmi_fi_vector *made = vmi_allocate(sizeof *made);
    *made = (struct vmi_fi_vector){{{FI_CLASS_AV, context, &object_ops}, &ops},
                                   VMI_FI_OBJECT(domain, domain),
                                   .context_bits = (unsigned) attributes->rx_ctx_bits};
    vmi_match_table_init(&made->by_job);
    vmi_fi_domain_adopt(made->domain);
    *vector = &made->handle;
    return 0;
}
