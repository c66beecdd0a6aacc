/* Atomics, at the end that asks for them. Their operands are always copied. */
#include "netmod/provider/state.h"

#include "netmod/provider/arithmetic.h"

#include <float.h>

/* A caller's list of arrays. */
struct arrays {
    const struct fi_ioc *items;
    size_t count;
};

/* False unless they have just so many bytes. */
static bool start_cursor(struct vmi_fi_cursor *cursor, struct arrays arrays, size_t element_size,
                         size_t size)
{
    vmi_fi_cursor_start(cursor, NULL, 0);
    if (arrays.count > VMI_FI_IOV_LIMIT)
        return false;
    for (size_t i = 0; i < arrays.count; i++) {
        if (arrays.items[i].count > size)
            return false;
        vmi_fi_cursor_append(cursor, arrays.items[i].addr, arrays.items[i].count * element_size);
    }
    return cursor->size == size;
}

/* Returns how many bytes they have in all, or more than the limit. */
static size_t convert_ranges(const struct fi_msg_atomic *message, size_t element_size,
                             struct fi_rma_iov *ranges)
{
    size_t size = 0;
    for (size_t i = 0; i < message->rma_iov_count; i++) {
        const struct fi_rma_ioc *given = &message->rma_iov[i];
        size_t count = VMI_MIN(given->count, (size_t) VMI_FI_INDIVISIBLE_LIMIT + 1);
        ranges[i] = (struct fi_rma_iov){given->addr, count * element_size, given->key};
        size += ranges[i].len;
    }
    return size;
}

static ssize_t post(struct fid_ep *handle, enum vmi_fi_handler kind,
                    const struct fi_msg_atomic *message, struct arrays compared,
                    struct arrays fetched, uint64_t flags)
{
    struct vmi_fi_context *context = VMI_FI_OBJECT(context, handle);
    size_t element_size = vmi_fi_element_size(kind, message->datatype, message->op);
    if (element_size == 0 || message->rma_iov_count > VMI_FI_IOV_LIMIT)
        return element_size == 0 ? -FI_EOPNOTSUPP : -FI_EINVAL;
    struct fi_rma_iov ranges[VMI_FI_IOV_LIMIT];
    size_t size = convert_ranges(message, element_size, ranges);
    int result = size > VMI_FI_INDIVISIBLE_LIMIT ? -FI_EMSGSIZE
                                                 : vmi_fi_check_transmit(context, flags, size);
    if (result != 0)
        return result;
    size_t operand_size = message->op == FI_ATOMIC_READ ? 0 : size;
    size_t compare_size = kind == VMI_FI_COMPARE ? size : 0;
    const struct arrays given = {message->msg_iov, operand_size ? message->iov_count : 0};
    struct vmi_fi_cursor operands, compares, results;
    if (!start_cursor(&operands, given, element_size, operand_size) ||
        !start_cursor(&compares, compared, element_size, compare_size) ||
        !start_cursor(&results, fetched, element_size, kind == VMI_FI_ATOMIC ? 0 : size))
        return -FI_EINVAL;

    const struct fi_msg_rma request = {.addr = message->addr,
                                       .rma_iov = ranges,
                                       .rma_iov_count = message->rma_iov_count,
                                       .context = message->context,
                                       .data = message->data};
    flags &= ~(FI_SEND | FI_READ | FI_WRITE);
    flags |= FI_ATOMIC | (kind == VMI_FI_ATOMIC ? FI_WRITE : FI_READ);
    vmi_fi_lock(context->domain);
    struct vmi_fi_operation *operation =
        vmi_fi_request_create(context, &request, kind, flags, &result);
    if (operation) {
        uint8_t *copy = vmi_fi_operation_reserve(operation, operand_size + compare_size);
        vmi_fi_cursor_read(&operands, copy, operand_size);
        vmi_fi_cursor_read(&compares, copy + operand_size, compare_size);
        operation->cursor = results;
        operation->request.datatype = (uint8_t) message->datatype;
        operation->request.op = (uint8_t) message->op;
        operation->request.long_double_digits = LDBL_MANT_DIG;
        vmi_fi_submit(operation, vmi_fi_request_launch);
    }
    vmi_fi_unlock(context->domain);
    return result;
}

static const struct arrays none;

static uint64_t added_flags(struct fid_ep *handle)
{
    return VMI_FI_OBJECT(context, handle)->transmit.added_flags;
}

/* What the calls without a message have in common. */
struct call {
    struct arrays operands;
    fi_addr_t peer;
    uint64_t address, key;
    enum fi_datatype datatype;
    enum fi_op op;
    void *context;
};

static ssize_t post_call(struct fid_ep *handle, enum vmi_fi_handler kind, struct call call,
                         struct arrays compared, struct arrays fetched, uint64_t flags)
{
    struct fi_rma_ioc range = {call.address, 0, call.key};
    const struct arrays counted = kind == VMI_FI_ATOMIC ? call.operands : fetched;
    for (size_t i = 0; i < counted.count; i++)
        range.count += counted.items[i].count;
    const struct fi_msg_atomic message = {
        call.operands.items, NULL,    call.operands.count, call.peer, &range, 1,
        call.datatype,       call.op, call.context,        0};
    if (!(flags & FI_INJECT))
        flags |= VMI_FI_OBJECT(context, handle)->transmit.default_flags | added_flags(handle);
    return post(handle, kind, &message, compared, fetched, flags);
}

static ssize_t atomic_writev(struct fid_ep *handle, const struct fi_ioc *operands,
                             void **descriptors VMI_UNUSED, size_t count, fi_addr_t peer,
                             uint64_t address, uint64_t key, enum fi_datatype datatype,
                             enum fi_op op, void *context)
{
    const struct call call = {{operands, count}, peer, address, key, datatype, op, context};
    return post_call(handle, VMI_FI_ATOMIC, call, none, none, 0);
}

static ssize_t atomic_write(struct fid_ep *handle, const void *operands, size_t count,
                            void *descriptor, fi_addr_t peer, uint64_t address, uint64_t key,
                            enum fi_datatype datatype, enum fi_op op, void *context)
{
    return atomic_writev(handle, &(struct fi_ioc){(void *) operands, count}, &descriptor, 1, peer,
                         address, key, datatype, op, context);
}

static ssize_t atomic_writemsg(struct fid_ep *handle, const struct fi_msg_atomic *message,
                               uint64_t flags)
{
    return post(handle, VMI_FI_ATOMIC, message, none, none, flags | added_flags(handle));
}

static ssize_t atomic_inject(struct fid_ep *handle, const void *operands, size_t count,
                             fi_addr_t peer, uint64_t address, uint64_t key,
                             enum fi_datatype datatype, enum fi_op op)
{
    const struct fi_ioc array = {(void *) operands, count};
    const struct call call = {{&array, 1}, peer, address, key, datatype, op, NULL};
    return post_call(handle, VMI_FI_ATOMIC, call, none, none, FI_INJECT);
}

static ssize_t fetchv(struct fid_ep *handle, const struct fi_ioc *operands,
                      void **descriptors VMI_UNUSED, size_t count, struct fi_ioc *results,
                      void **result_descriptors VMI_UNUSED, size_t result_count, fi_addr_t peer,
                      uint64_t address, uint64_t key, enum fi_datatype datatype, enum fi_op op,
                      void *context)
{
    const struct call call = {{operands, count}, peer, address, key, datatype, op, context};
    return post_call(handle, VMI_FI_FETCH, call, none, (struct arrays){results, result_count}, 0);
}

static ssize_t fetch(struct fid_ep *handle, const void *operands, size_t count, void *descriptor,
                     void *results, void *result_descriptor, fi_addr_t peer, uint64_t address,
                     uint64_t key, enum fi_datatype datatype, enum fi_op op, void *context)
{
    return fetchv(handle, &(struct fi_ioc){(void *) operands, count}, &descriptor, 1,
                  &(struct fi_ioc){results, count}, &result_descriptor, 1, peer, address, key,
                  datatype, op, context);
}

static ssize_t fetchmsg(struct fid_ep *handle, const struct fi_msg_atomic *message,
                        struct fi_ioc *results, void **result_descriptors VMI_UNUSED,
                        size_t result_count, uint64_t flags)
{
    return post(handle, VMI_FI_FETCH, message, none, (struct arrays){results, result_count},
                flags | added_flags(handle));
}

static ssize_t comparev(struct fid_ep *handle, const struct fi_ioc *operands,
                        void **descriptors VMI_UNUSED, size_t count, const struct fi_ioc *compares,
                        void **compare_descriptors VMI_UNUSED, size_t compare_count,
                        struct fi_ioc *results, void **result_descriptors VMI_UNUSED,
                        size_t result_count, fi_addr_t peer, uint64_t address, uint64_t key,
                        enum fi_datatype datatype, enum fi_op op, void *context)
{
    const struct call call = {{operands, count}, peer, address, key, datatype, op, context};
    return post_call(handle, VMI_FI_COMPARE, call, (struct arrays){compares, compare_count},
                     (struct arrays){results, result_count}, 0);
}

static ssize_t compare(struct fid_ep *handle, const void *operands, size_t count, void *descriptor,
                       const void *compares, void *compare_descriptor, void *results,
                       void *result_descriptor, fi_addr_t peer, uint64_t address, uint64_t key,
                       enum fi_datatype datatype, enum fi_op op, void *context)
{
    return comparev(handle, &(struct fi_ioc){(void *) operands, count}, &descriptor, 1,
                    &(struct fi_ioc){(void *) compares, count}, &compare_descriptor, 1,
                    &(struct fi_ioc){results, count}, &result_descriptor, 1, peer, address, key,
                    datatype, op, context);
}

static ssize_t comparemsg(struct fid_ep *handle, const struct fi_msg_atomic *message,
                          const struct fi_ioc *compares, void **compare_descriptors VMI_UNUSED,
                          size_t compare_count, struct fi_ioc *results,
                          void **result_descriptors VMI_UNUSED, size_t result_count, uint64_t flags)
{
    return post(handle, VMI_FI_COMPARE, message, (struct arrays){compares, compare_count},
                (struct arrays){results, result_count}, flags | added_flags(handle));
}

static int most_elements(enum vmi_fi_handler kind, enum fi_datatype datatype, enum fi_op op,
                         size_t *count)
{
    size_t size = vmi_fi_element_size(kind, datatype, op);
    if (size == 0)
        return -FI_EOPNOTSUPP;
    if (count)
        *count = VMI_FI_INDIVISIBLE_LIMIT / size;
    return 0;
}

static int may_write(struct fid_ep *handle VMI_UNUSED, enum fi_datatype datatype, enum fi_op op,
                     size_t *count)
{
    return most_elements(VMI_FI_ATOMIC, datatype, op, count);
}

static int may_fetch(struct fid_ep *handle VMI_UNUSED, enum fi_datatype datatype, enum fi_op op,
                     size_t *count)
{
    return most_elements(VMI_FI_FETCH, datatype, op, count);
}

static int may_compare(struct fid_ep *handle VMI_UNUSED, enum fi_datatype datatype, enum fi_op op,
                       size_t *count)
{
    return most_elements(VMI_FI_COMPARE, datatype, op, count);
}

int vmi_fi_query_atomic(struct fid_domain *domain VMI_UNUSED, enum fi_datatype datatype,
                        enum fi_op op, struct fi_atomic_attr *attributes, uint64_t flags)
{
    if (flags != 0 && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC)
        return flags & FI_TAGGED ? -FI_EOPNOTSUPP : -FI_EBADFLAGS;
    enum vmi_fi_handler kind = flags == FI_FETCH_ATOMIC     ? VMI_FI_FETCH
                               : flags == FI_COMPARE_ATOMIC ? VMI_FI_COMPARE
                                                            : VMI_FI_ATOMIC;
    attributes->size = vmi_fi_element_size(kind, datatype, op);
    return most_elements(kind, datatype, op, &attributes->count);
}

struct fi_ops_atomic vmi_fi_atomic_ops = {sizeof vmi_fi_atomic_ops,
                                          atomic_write,
                                          atomic_writev,
                                          atomic_writemsg,
                                          atomic_inject,
                                          fetch,
                                          fetchv,
                                          fetchmsg,
                                          compare,
                                          comparev,
                                          comparemsg,
                                          may_write,
                                          may_fetch,
                                          may_compare};
