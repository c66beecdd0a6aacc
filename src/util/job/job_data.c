#include "util/job/job_data.h"

#include "util/memory.h"

#include <stdlib.h>

enum { FORMAT_VERSION = 3 };

void vmi_job_data_write(struct vmi_writer *writer, const struct vmi_job_data *data)
{
    const struct vmi_roster *roster = &data->roster;
    vmi_write_u16(writer, FORMAT_VERSION);
    vmi_write_u64(writer, roster->job);
    vmi_write_raw(writer, roster->key, sizeof roster->key);
    vmi_write_u32(writer, roster->site_count);
    for (uint32_t site = 0; site < roster->site_count; site++)
        vmi_write_text(writer, roster->site_names[site]);
    vmi_write_u32(writer, roster->host_count);
    for (uint32_t host = 0; host < roster->host_count; host++)
        vmi_write_text(writer, roster->host_names[host]);
    for (uint32_t host = 0; host < roster->host_count; host++)
        vmi_write_u32(writer, roster->site_of_host[host]);
    vmi_write_u32(writer, roster->size);
    for (uint32_t rank = 0; rank < roster->size; rank++)
        vmi_write_u32(writer, roster->host_of_rank[rank]);
    vmi_write_blob(writer, roster->gateway.bytes, roster->gateway.size);
    vmi_write_blob(writer, roster->mailroom.bytes, roster->mailroom.size);
    vmi_write_u32(writer, data->universe_size);
    vmi_write_text(writer, data->parent_port);
}

static const char **read_names(struct vmi_reader *reader, uint32_t count)
{
    const char **names = vmi_allocate_zeroed(count, sizeof *names);
    for (uint32_t i = 0; i < count; i++)
        names[i] = vmi_read_text(reader);
    return names;
}

static uint32_t *read_indexes(struct vmi_reader *reader, uint32_t count, uint32_t limit)
{
    uint32_t *indexes = vmi_allocate_zeroed(count, sizeof *indexes);
    for (uint32_t i = 0; i < count; i++) {
        indexes[i] = vmi_read_u32(reader);
        reader->failed |= indexes[i] >= limit;
    }
    return indexes;
}

vmi_status vmi_job_data_read(struct vmi_reader reader, struct vmi_job_data *data,
                             struct vmi_error *error)
{
    if (vmi_read_u16(&reader) != FORMAT_VERSION)
        return vmi_fail(error, VMI_INVALID,
                        "mpirun and libmpi come from different versions of MPICH-VMI");
    struct vmi_job_data read = {0};
    struct vmi_roster *roster = &read.roster;
    roster->job = vmi_read_u64(&reader);
    vmi_read_raw(&reader, roster->key, sizeof roster->key);
    roster->site_count = vmi_read_count(&reader, sizeof(uint32_t));
    roster->site_names = read_names(&reader, roster->site_count);
    roster->host_count = vmi_read_count(&reader, sizeof(uint32_t));
    roster->host_names = read_names(&reader, roster->host_count);
    roster->site_of_host = read_indexes(&reader, roster->host_count, roster->site_count);
    roster->size = vmi_read_count(&reader, sizeof(uint32_t));
    roster->host_of_rank = read_indexes(&reader, roster->size, roster->host_count);
    roster->gateway = vmi_read_blob(&reader);
    roster->mailroom = vmi_read_blob(&reader);
    read.universe_size = vmi_read_u32(&reader);
    read.parent_port = vmi_read_text(&reader);
    if (reader.failed || roster->size == 0) {
        vmi_job_data_free(&read);
        return vmi_fail(error, VMI_INVALID, "the launcher's description of the job is damaged");
    }
    *data = read;
    return VMI_OK;
}

void vmi_job_data_free(struct vmi_job_data *data)
{
    free((void *) data->roster.site_names);
    free((void *) data->roster.host_names);
    free((void *) data->roster.site_of_host);
    free((void *) data->roster.host_of_rank);
    *data = (struct vmi_job_data){0};
}
