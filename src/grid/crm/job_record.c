#include "grid/crm/job_record.h"

const char *vmi_job_state_name(enum vmi_job_state state)
{
    static const char *const names[VMI_JOB_STATES] = {"waiting", "running",   "finished",
                                                      "failed",  "withdrawn", "lost"};
    return names[state];
}

void vmi_job_record_write(struct vmi_writer *writer, const struct vmi_job_record *record)
{
    vmi_write_u64(writer, record->id);
    vmi_write_text(writer, record->key);
    vmi_write_text(writer, record->command);
    vmi_write_u8(writer, record->state);
    vmi_write_u32(writer, record->ranks);
    vmi_write_u32(writer, record->joined);
    vmi_write_u32(writer, record->site_count);
    vmi_write_u32(writer, (uint32_t) record->exit_code);
}

bool vmi_job_record_read(struct vmi_reader reader, struct vmi_job_record *record)
{
    record->user = NULL;
    record->id = vmi_read_u64(&reader);
    record->key = vmi_read_text(&reader);
    record->command = vmi_read_text(&reader);
    record->state = vmi_read_u8(&reader);
    record->ranks = vmi_read_u32(&reader);
    record->joined = vmi_read_u32(&reader);
    record->site_count = vmi_read_u32(&reader);
    record->exit_code = (int) vmi_read_u32(&reader);
    return !reader.failed && record->state < VMI_JOB_STATES;
}
