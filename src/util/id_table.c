#include "util/id_table.h"

#include "util/memory.h"

#include <stdlib.h>

struct vmi_id_entry {
    void *object;
    uint32_t next_free;
};

void vmi_id_table_free(struct vmi_id_table *table)
{
    free(table->entries);
    *table = (struct vmi_id_table){0};
}

uint32_t vmi_id_table_add(struct vmi_id_table *table, void *object)
{
    uint32_t id = table->first_free;
    if (id) {
        table->first_free = table->entries[id - 1].next_free;
    } else {
        if (table->used == table->capacity) {
            table->capacity = 2 * table->capacity + 16;
            table->entries =
                vmi_reallocate(table->entries, table->capacity, sizeof *table->entries);
        }
        id = ++table->used;
    }
    table->entries[id - 1].object = object;
    return id;
}

void *vmi_id_table_find(const struct vmi_id_table *table, uint32_t id)
{
    return id - 1 < table->used ? table->entries[id - 1].object : NULL;
}

void vmi_id_table_remove(struct vmi_id_table *table, uint32_t id)
{
    table->entries[id - 1] = (struct vmi_id_entry){NULL, table->first_free};
    table->first_free = id;
}
