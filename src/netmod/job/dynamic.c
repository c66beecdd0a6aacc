/* Spawning, and the name service. */
#include "netmod/job/job.h"

#include "netmod/job/client.h"
#include "util/job/program.h"
#include "util/memory.h"
#include "util/names.h"

#include <unistd.h>

/* Keeps users' names clear of the keys that PMIx reserves. */
#define NAME_PREFIX "mpi."

/* A job of one is its own name server. */
static struct vmi_names own_names;

static void write_program(struct vmi_writer *request, const struct vmi_spawn_program *spawned)
{
    char *here = getcwd(NULL, 0);
    const char *directory = spawned->directory ? spawned->directory : ".";
    struct vmi_program program = {.directory = here && directory[0] != '/'
                                                   ? vmi_text_format("%s/%s", here, directory)
                                                   : vmi_text_copy(directory),
                                  .search_path = vmi_text_copy(spawned->path ? spawned->path : ""),
                                  .count = spawned->count};
    vmi_words_add(&program.command, spawned->command);
    vmi_words_add_all(&program.command, spawned->arguments);
    vmi_program_write(request, &program);
    vmi_write_text(request, spawned->hosts ? spawned->hosts : "");
    vmi_program_free(&program);
    free(here);
}

vmi_status vmi_job_spawn(const struct vmi_spawn_program *programs, size_t count,
                         const char *parent_port, struct vmi_error *error)
{
    if (vmi_job_launcher() != VMI_LAUNCHER_VMIEYES)
        return vmi_own_mpirun_spawn(programs, count, parent_port, error);
    struct vmi_writer request = {0};
    vmi_write_text(&request, parent_port);
    vmi_write_u32(&request, (uint32_t) count);
    for (size_t i = 0; i < count; i++)
        write_program(&request, &programs[i]);
    /* PMIx_Spawn would keep some KiB in this process for every job. */
    pmix_status_t status = vmi_job_ask_vmieyes(VMI_PMIX_SPAWN, request.bytes, request.size);
    vmi_writer_free(&request);
    if (status == PMIX_ERR_JOB_FAILED_TO_LAUNCH)
        return vmi_fail(error, VMI_FAILED, "mpirun could not start %s", programs[0].command);
    return status == PMIX_SUCCESS ? VMI_OK : vmi_pmix_failure(status, "spawn processes", error);
}

static vmi_status make_key(const char *name, pmix_key_t key, struct vmi_error *error)
{
    if (snprintf(key, sizeof(pmix_key_t), NAME_PREFIX "%s", name) > PMIX_MAX_KEYLEN)
        return vmi_fail(error, VMI_INVALID, "a service name has at most %zu characters",
                        PMIX_MAX_KEYLEN - strlen(NAME_PREFIX));
    return VMI_OK;
}

static vmi_status explain(pmix_status_t status, const char *name, struct vmi_error *error)
{
    switch (status) {
    case PMIX_SUCCESS:
        return VMI_OK;
    case PMIX_ERR_DUPLICATE_KEY:
        return vmi_fail(error, VMI_REFUSED, "the name \"%s\" is already published", name);
    case PMIX_ERR_NOT_FOUND:
        return vmi_fail(error, VMI_NOT_FOUND, "the name \"%s\" is not published", name);
    default:
        return vmi_pmix_failure(status, "use the name service", error);
    }
}

vmi_status vmi_job_publish(const char *name, const char *value, struct vmi_error *error)
{
    pmix_info_t entry = {.value = {PMIX_STRING, {.string = (char *) value}}};
    if (make_key(name, entry.key, error) != VMI_OK)
        return VMI_INVALID;
    if (vmi_job_launcher() != VMI_LAUNCHER_NONE)
        return explain(PMIx_Publish(&entry, 1), name, error);
    bool added = vmi_names_add(&own_names, name, value);
    return explain(added ? PMIX_SUCCESS : PMIX_ERR_DUPLICATE_KEY, name, error);
}

vmi_status vmi_job_lookup(const char *name, char **value, struct vmi_error *error)
{
    pmix_pdata_t entry = {0};
    if (make_key(name, entry.key, error) != VMI_OK)
        return VMI_INVALID;
    pmix_status_t status = PMIX_SUCCESS;
    const char *found = NULL;
    if (vmi_job_launcher() == VMI_LAUNCHER_NONE)
        found = vmi_names_find(&own_names, name);
    else
        status = PMIx_Lookup(&entry, 1, NULL, 0);
    if (entry.value.type == PMIX_STRING)
        found = entry.value.data.string;
    if (status == PMIX_SUCCESS && found)
        *value = vmi_text_copy(found);
    else if (status == PMIX_SUCCESS)
        status = PMIX_ERR_NOT_FOUND;
    PMIx_Value_destruct(&entry.value);
    return explain(status, name, error);
}

vmi_status vmi_job_unpublish(const char *name, struct vmi_error *error)
{
    pmix_key_t key = "";
    if (make_key(name, key, error) != VMI_OK)
        return VMI_INVALID;
    if (vmi_job_launcher() != VMI_LAUNCHER_NONE)
        return explain(PMIx_Unpublish((char *[]){key, NULL}, NULL, 0), name, error);
    bool removed = vmi_names_remove(&own_names, name);
    return explain(removed ? PMIX_SUCCESS : PMIX_ERR_NOT_FOUND, name, error);
}
