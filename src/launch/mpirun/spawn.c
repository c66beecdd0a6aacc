/* Starts the jobs that running ranks ask for. */
#include "launch/mpirun/launcher.h"

#include "util/memory.h"

#include <stdlib.h>

static vmi_status read_programs(struct vmi_reader *request, uint32_t count,
                                struct vmi_program *programs, struct vmi_hosts *hosts,
                                struct vmi_error *error)
{
    uint64_t total = 0;
    for (uint32_t i = 0; i < count; i++) {
        programs[i] = vmi_program_read(request);
        /* The settings of a job with one program are those of the whole job. */
        if (first_job()->program_count == 1) {
            const struct vmi_program *first = first_job()->programs;
            vmi_words_add_all(&programs[i].settings, first->settings.items);
            programs[i].inheritance.kind = first->inheritance.kind;
            vmi_words_add_all(&programs[i].inheritance.names, first->inheritance.names.items);
        }
        total += programs[i].count;
        const char *list = vmi_read_text(request);
        if (*list && vmi_hosts_parse(&hosts[i], list, error) != VMI_OK)
            return VMI_INVALID;
    }
    if (request->failed || total == 0 || total > VMI_RANK_LIMIT)
        return vmi_fail(error, VMI_INVALID, "a job has from 1 to %d ranks", VMI_RANK_LIMIT);
    return VMI_OK;
}

void spawn_on_request(struct daemon *daemon, struct vmi_reader *request)
{
    if (outcome_failure())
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

        jobs_prepare_where_ready();
    } else {
        say("a spawn failed: %s", error.text);
        daemon_reply(daemon, number, VMI_FAILED, "");
        for (uint32_t i = 0; i < count; i++)
            vmi_program_free(&programs[i]);
        free(programs);
    }
    for (uint32_t i = 0; i < count; i++)
        vmi_hosts_free(&hosts[i]);
    free(lists);
    free(hosts);
}
