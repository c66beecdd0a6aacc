/* What running ranks ask of mpirun: spawning, and the name service. */
#include "launch/mpirun/launcher.h"

#include "util/memory.h"
#include "util/names.h"

#include <stdlib.h>

static struct vmi_names names;

void service_reply(const struct daemon *daemon, uint32_t request, vmi_status status,
                   const char *text)
{
    struct vmi_writer message = {0};
    vmi_write_u32(&message, request);
    vmi_write_u32(&message, status);
    vmi_write_text(&message, text);
    daemon_send(daemon, VMI_CONTROL_REPLY, &message);
}

static vmi_status read_programs(struct vmi_reader *request, uint32_t count,
                                struct vmi_program *programs, struct vmi_hosts *hosts,
                                struct vmi_error *error)
{
    uint64_t total = 0;
    for (uint32_t i = 0; i < count; i++) {
        programs[i] = vmi_program_read(request);
        /* The settings of a job with one program are those of the whole job. */
        if (launcher.jobs->program_count == 1)
            programs[i].settings = launcher.jobs->programs->settings;
        total += programs[i].count;
        const char *list = vmi_read_text(request);
        if (*list && vmi_hosts_parse(&hosts[i], list, error) != VMI_OK)
            return VMI_INVALID;
    }
    if (request->failed || total == 0 || total > VMI_RANK_LIMIT)
        return vmi_fail(error, VMI_INVALID, "a job has from 1 to %d ranks", VMI_RANK_LIMIT);
    return VMI_OK;
}

void service_spawn(struct daemon *daemon, struct vmi_reader *request)
{
    if (launcher.failed)
        return;
    uint32_t number = vmi_read_u32(request);
    const char *parent_port = vmi_read_text(request);
    uint32_t count = vmi_read_count(request, sizeof(uint32_t));
    struct vmi_program *programs = vmi_allocate_zeroed(count, sizeof *programs);
    struct vmi_hosts *hosts = vmi_allocate_zeroed(count, sizeof *hosts);
    struct vmi_hosts **lists = vmi_allocate_zeroed(count, sizeof(struct vmi_hosts *));
    struct vmi_error error;
    if (read_programs(request, count, programs, hosts, &error) == VMI_OK) {
        for (uint32_t i = 0; i < count; i++)
            lists[i] = hosts[i].count ? &hosts[i] : NULL;
        struct job *job = place_job(programs, lists, count);
        job->parent_port = vmi_text_copy(parent_port);
        job->requester = daemon;
        job->request = number;
        daemons_start_queued();
        jobs_prepare_where_ready();
    } else {
        say("a spawn failed: %s", error.text);
        service_reply(daemon, number, VMI_FAILED, "");
        free(programs);
    }
    for (uint32_t i = 0; i < count; i++)
        vmi_hosts_free(&hosts[i]);
    free(lists);
    free(hosts);
}

void service_name(struct daemon *daemon, enum vmi_control_message type, struct vmi_reader *request)
{
    uint32_t number = vmi_read_u32(request);
    const char *name = vmi_read_text(request), *found = NULL;
    vmi_status status;
    if (type == VMI_CONTROL_PUBLISH) {
        status = vmi_names_add(&names, name, vmi_read_text(request)) ? VMI_OK : VMI_REFUSED;
    } else if (type == VMI_CONTROL_UNPUBLISH) {
        status = vmi_names_remove(&names, name) ? VMI_OK : VMI_NOT_FOUND;
    } else {
        found = vmi_names_find(&names, name);
        status = found ? VMI_OK : VMI_NOT_FOUND;
    }
    service_reply(daemon, number, status, found ? found : "");
}
