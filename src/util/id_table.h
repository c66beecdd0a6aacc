/* Numbers that stand for pointers, for a peer to name our objects by. 0 is never one of them. */
#ifndef VMI_UTIL_ID_TABLE_H
#define VMI_UTIL_ID_TABLE_H

#include <stdint.h>

/* Starts as all zeros. */
struct vmi_id_table {
    struct vmi_id_entry *entries;
    uint32_t used, capacity, first_free;
};

void vmi_id_table_free(struct vmi_id_table *table);
uint32_t vmi_id_table_add(struct vmi_id_table *table, void *object);
/* NULL for any number that is not in use. */
void *vmi_id_table_find(const struct vmi_id_table *table, uint32_t id);
void vmi_id_table_remove(struct vmi_id_table *table, uint32_t id);

#endif
