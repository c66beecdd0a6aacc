/* Memory for some items of a modelled datatype, and what packing them must give. */
#ifndef VMI_TEST_DATATYPE_ITEMS_H
#define VMI_TEST_DATATYPE_ITEMS_H

#include "datatype/model.h"

enum { GUARD = 16 };

struct items {
    struct model map; /* of all the items; it has no datatype */
    uint8_t *block, *base;
    size_t block_size;
};

static inline uint8_t *make_pattern(size_t size, uint64_t pattern)
{
    uint8_t *bytes = zeroed(size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = pattern_byte(pattern, i);
    return bytes;
}

static inline struct items make_items(const struct model *model, int count, uint64_t pattern)
{
    struct items items = {0};
    add_block(&items.map, model, 0, count);
    items.block_size = (size_t) (items.map.true_ub - items.map.true_lb) + 2 * GUARD;
    items.block = make_pattern(items.block_size, pattern);
    items.base = (uint8_t *) ((uintptr_t) items.block + GUARD - (uintptr_t) items.map.true_lb);
    return items;
}

static inline void free_items(struct items *items)
{
    free(items->map.elements);
    free(items->block);
}

static inline bool items_overlap(const struct items *items)
{
    bool *is_taken = zeroed(items->block_size), overlap = false;
    for (int i = 0; i < items->map.count; i++) {
        const struct element *element = &items->map.elements[i];
        bool *first = is_taken + (element->offset - items->map.true_lb);
        overlap |= memchr(first, true, element->size) != NULL;
        memset(first, true, element->size);
    }
    free(is_taken);
    return overlap;
}

static inline uint8_t *packed_by_model(const struct items *items)
{
    uint8_t *stream = zeroed(items->map.size), *next = stream;
    for (int i = 0; i < items->map.count; i++) {
        const struct element *element = &items->map.elements[i];
        memcpy(next, items->base + element->offset, element->size);
        next += element->size;
    }
    return stream;
}

static inline void unpack_by_model(struct items *items, const uint8_t *stream, size_t size)
{
    for (int i = 0; i < items->map.count && size > 0; i++) {
        const struct element *element = &items->map.elements[i];
        size_t part = size < (size_t) element->size ? size : (size_t) element->size;
        memcpy(items->base + element->offset, stream, part);
        stream += part;
        size -= part;
    }
}

static inline bool items_are_equal(const struct items *one, const struct items *other)
{
    return memcmp(one->block, other->block, one->block_size) == 0;
}

#endif
