/* Spawning, and the name service. */
#include "netmod/job/job.h"

#include "netmod/job/client.h"
#include "util/memory.h"
#include "util/names.h"

#include <unistd.h>

/* Keeps users' names clear of the keys that PMIx reserves. */
#define NAME_PREFIX "mpi."

/* A job of one is its own name server. */
static struct vmi_names own_names;

static void add_setting(pmix_app_t *application, const char *key, const char *value)
{
    if (value)
        PMIx_Info_load(&application->info[application->ninfo++], key, value, PMIX_STRING);
}

static void describe_program(const struct vmi_spawn_program *program, pmix_app_t *application)
{
    size_t count = 0;
    while (program->arguments && program->arguments[count])
        count++;
    application->cmd = vmi_text_copy(program->command);
    application->argv = vmi_allocate_zeroed(count + 2, sizeof(char *));
    application->argv[0] = vmi_text_copy(program->command);
    for (size_t i = 0; i < count; i++)
        application->argv[i + 1] = vmi_text_copy(program->arguments[i]);
    application->maxprocs = (int) program->count;

    char *here = getcwd(NULL, 0);
    const char *directory = program->directory ? program->directory : ".";
    application->cwd = here && directory[0] != '/' ? vmi_text_format("%s/%s", here, directory)
                                                   : vmi_text_copy(directory);
    free(here);
    /* PMIx takes an array with a count of 0 to have an end mark. */
    if (program->hosts || program->path)
        application->info = vmi_allocate_zeroed(2, sizeof *application->info);
    add_setting(application, PMIX_HOST, program->hosts);
    add_setting(application, VMI_PMIX_SEARCH_PATH, program->path);
}

vmi_status vmi_job_spawn(const struct vmi_spawn_program *programs, size_t count,
                         const char *parent_port, struct vmi_error *error)
{
    if (vmi_job_launcher() != VMI_LAUNCHER_VMIEYES)
        return vmi_own_mpirun_spawn(programs, count, parent_port, error);
    pmix_app_t *applications = vmi_allocate_zeroed(count, sizeof *applications);
    for (size_t i = 0; i < count; i++)
        describe_program(&programs[i], &applications[i]);
    const pmix_info_t port = {.key = VMI_PMIX_PARENT_PORT,
                              .value = {PMIX_STRING, {.string = (char *) parent_port}}};
    pmix_nspace_t children;
    pmix_status_t status = PMIx_Spawn(&port, 1, applications, count, children);
    PMIX_APP_FREE(applications, count);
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
