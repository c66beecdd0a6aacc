#include "grid/crm/crm.h"
#include "grid/messages.h"
#include "net/control/service.h"
#include "util/base.h"
#include "util/log.h"

enum { ALLOCATORS, STATE, MAX_JOBS, OWN_OPTIONS };
enum { DEFAULT_JOB_LIMIT = 1024, CLIENT_LIMIT = 16384 };

static const struct vmi_option options[] = {
    {"listen", "ADDR:PORT", "Where to listen (default: every address, port 7777)",
     VMI_SERVICE_LISTEN},
    {"secret", "FILE", VMI_SERVICE_SECRET_HELP, VMI_SERVICE_SECRET},
    {"allocators", "FILE", "More allocators, one NAME:MODULE.so:ARGUMENTS a line",
     VMI_SERVICE_OWN_OPTION + ALLOCATORS},
    {"state", "DIR", "Keep jobs and their events here (default: in memory)",
     VMI_SERVICE_OWN_OPTION + STATE},
    {"max-jobs", "N", "Waiting and running jobs of one user (default: 1024)",
     VMI_SERVICE_OWN_OPTION + MAX_JOBS},
    {"v", "", "Log each job's events, and refused connections", VMI_SERVICE_VERBOSE},
};

static const struct vmi_command command = {
    "vmi_crm", "[options]",
    "Joins the subjobs that mpirun starts at several sites into one MPI job, and relays between "
    "sites that can only dial out.",
    options, VMI_COUNT_OF(options)};

int main(int argc, char **argv)
{
    struct vmi_service service = {&command, .host_port.port = VMI_CRM_PORT, .makes_secret = true};
    const char *values[OWN_OPTIONS] = {0};
    vmi_service_parse(&service, argc, argv, values);
    struct vmi_error error;
    uint64_t job_limit = DEFAULT_JOB_LIMIT;
    if (values[MAX_JOBS] &&
        vmi_parse_count(values[MAX_JOBS], 1, CLIENT_LIMIT, &job_limit, &error) != VMI_OK)
        vmi_usage_error(&command, "-max-jobs: %s", error.text);
    /* The port comes first, so that a second CRM leaves the state of a running one alone. */
    vmi_service_open(&service);

    struct vmi_allocators *allocators = NULL;
    struct vmi_store *store = NULL;
    if (vmi_allocators_load(values[ALLOCATORS], &allocators, &error) != VMI_OK ||
        vmi_crm_store_open(values[STATE], &store, &error) != VMI_OK)
        vmi_fatal("%s", error.text);
    /* The other descriptors are for strangers and for relaying. */
    size_t client_limit = VMI_MIN(vmi_descriptor_limit() / 2, (size_t) CLIENT_LIMIT);
    struct vmi_crm_setup setup = {.base = service.base,
                                  .secrets = &service.secrets,
                                  .allocators = allocators,
                                  .store = store,
                                  .job_limit = job_limit,
                                  .client_limit = client_limit};
    struct vmi_crm *crm = vmi_crm_start(&setup, service.listener.descriptor);
    vmi_service_run(&service);

    vmi_crm_free(crm);
    vmi_store_close(store);
    vmi_allocators_free(allocators);
    vmi_service_close(&service);
    return 0;
}
