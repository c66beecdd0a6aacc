/* Sets up the PMIx server, and tells it about jobs and ranks. */
#include "launch/vmieyes/daemon.h"

#include "launch/vmieyes/upcalls.h"
#include "util/account.h"
#include "util/job/job_data.h"
#include "util/log.h"
#include "util/memory.h"

#include <inttypes.h>
#include <pmix.h>
#include <signal.h>
#include <unistd.h>

/* For the server and its clients. The hash store needs no files, which a killed job would leave. */
static const char *const shared_settings[] = {
    "PMIX_MCA_gds=hash",
    "PMIX_MCA_psec=native",
    "PMIX_MCA_pcompress=^zlib",
    "PMIX_MCA_pcompress_base_silence_warning=1",
};

static const char *const server_settings[] = {
    "PMIX_MCA_pnet=^opa,nvd",
    "PMIX_MCA_pmdl=^ompi,oshmem",
    /* Or PMIx would by itself complete a fence that a dead rank never entered. */
    "PMIX_MCA_pmix_server_fence_localonly_opt=0",
};

static void configure_library(void)
{
    for (size_t i = 0; i < host->environment.count; i++) {
        const char *assignment = host->environment.items[i];
        if (strncmp(assignment, "PMIX_", strlen("PMIX_")) != 0 ||
            strncmp(assignment, "PMIX_MCA_", strlen("PMIX_MCA_")) == 0)
            continue;
        char *name = vmi_text_format("%.*s", (int) strcspn(assignment, "="), assignment);
        unsetenv(name);
        free(name);
    }
    for (size_t i = 0; i < VMI_COUNT_OF(shared_settings); i++)
        putenv((char *) shared_settings[i]);
    for (size_t i = 0; i < VMI_COUNT_OF(server_settings); i++)
        putenv((char *) server_settings[i]);
    vmi_user_lend_home();
}

static void ignore_registration(VMI_UNUSED pmix_status_t status, VMI_UNUSED size_t handler,
                                VMI_UNUSED void *context)
{
}

vmi_status server_start(struct vmi_launch_ports ports, struct vmi_error *error)
{
    int port = 0;
    if (ports.high > 0 && server_claim_port(ports, &port, error) != VMI_OK)
        return vmi_fail(error, VMI_FAILED, "cannot start the PMIx server: %s", error->text);
    configure_library();
    /* Given none, PMIx would load a topology of its own, with every device. */
    pmix_topology_t topology = {"hwloc", host->topology};
    pmix_info_t settings[] = {{.key = PMIX_TOPOLOGY2, .value = {PMIX_TOPO, {.topo = &topology}}},
                              {.key = PMIX_TCP_IPV4_PORT, .value = {PMIX_INT, {.integer = port}}}};
    /* A signal makes PMIx's listening thread give up, so its threads inherit a full mask. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pmix_status_t status = PMIx_server_init(upcalls_start(), settings, port > 0 ? 2 : 1);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (status != PMIX_SUCCESS)
        return vmi_fail(error, VMI_FAILED,
                        "cannot start the PMIx server: %s. It needs the loopback interface",
                        PMIx_Error_string(status));
    server_guard_start();
    static pmix_status_t lost = PMIX_ERR_LOST_CONNECTION;
    PMIx_Register_event_handler(&lost, 1, NULL, 0, upcalls_on_lost_client, ignore_registration,
                                NULL);
    return VMI_OK;
}

static void add_rank_items(void *list, pmix_info_t *items, size_t count)
{
    pmix_data_array_t array = {PMIX_INFO, count, items};
    PMIx_Info_list_add(list, PMIX_PROC_DATA, &array, PMIX_DATA_ARRAY);
}

static void add_ranks(void *list, const struct job *job, const struct vmi_roster *roster)
{
    const struct rank *next = job->ranks, *end = job->ranks + job->rank_count;
    for (uint32_t number = 0; number < roster->size; number++) {
        bool is_local = next < end && next->number == number;
        uint16_t local_rank = (uint16_t) (next - job->ranks);
        pmix_info_t items[] = {
            {.key = PMIX_RANK, .value = {PMIX_PROC_RANK, {.rank = number}}},
            {.key = PMIX_NODEID, .value = {PMIX_UINT32, {.uint32 = roster->host_of_rank[number]}}},
            {.key = PMIX_APPNUM, .value = {PMIX_UINT32, {.uint32 = is_local ? next->program : 0}}},
            {.key = PMIX_LOCAL_RANK, .value = {PMIX_UINT16, {.uint16 = local_rank}}},
        };
        /* Every client is sent all of this, so other hosts' ranks are left to the roster; but
         * PMIx 4.2 turns clients away unless it knows something of the last rank. */
        if (is_local || number + 1 == roster->size)
            add_rank_items(list, items, is_local ? VMI_COUNT_OF(items) : 2);
        next += is_local;
    }
}

static bool succeeded(pmix_status_t status)
{
    return status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED;
}

static pmix_status_t register_namespace(const struct job *job, const struct vmi_job_data *data,
                                        struct vmi_reader job_data)
{
    void *list = PMIx_Info_list_start();
    PMIx_Info_list_add(list, PMIX_JOB_SIZE, &job->size, PMIX_UINT32);
    PMIx_Info_list_add(list, PMIX_UNIV_SIZE, &data->universe_size, PMIX_UINT32);
    PMIx_Info_list_add(list, PMIX_LOCAL_SIZE, &job->rank_count, PMIX_UINT32);
    pmix_byte_object_t bytes = {(char *) job_data.bytes, job_data.size};
    PMIx_Info_list_add(list, VMI_PMIX_JOB_DATA, &bytes, PMIX_BYTE_OBJECT);
    add_ranks(list, job, &data->roster);
    pmix_data_array_t infos = {0};
    pmix_status_t status = PMIx_Info_list_convert(list, &infos);
    PMIx_Info_list_release(list);
    pmix_nspace_t name;
    PMIX_LOAD_NSPACE(name, job->name);
    if (succeeded(status))
        status = PMIx_server_register_nspace(name, (int) job->rank_count, infos.array, infos.size,
                                             NULL, NULL);
    PMIx_Data_array_destruct(&infos);
    return status;
}

static pmix_proc_t process_of(const struct job *job, pmix_rank_t rank)
{
    pmix_proc_t process;
    PMIX_LOAD_PROCID(&process, job->name, rank);
    return process;
}

/* PMIx stops listening for good when it finds no descriptor for a rank, which then waits for
 * ever. */
static vmi_status check_descriptors(const struct job *added, struct vmi_error *error)
{
    enum { OWN = 32, FOR_EACH_RANK = 3 }; /* two pipes, and PMIx's socket */
    long ranks = added->rank_count, limit = sysconf(_SC_OPEN_MAX);
    for (const struct job *job = newest_job(); job; job = job->next)
        for (uint32_t i = 0; i < job->rank_count; i++)
            ranks += job->ranks[i].process > 0;
    if (OWN + FOR_EACH_RANK * ranks <= limit)
        return VMI_OK;
    return vmi_fail(error, VMI_FAILED,
                    "%ld ranks need %ld open files, and the limit is %ld. Raise \"ulimit -n\"",
                    ranks, OWN + FOR_EACH_RANK * ranks, limit);
}

vmi_status server_add_job(struct job *job, struct vmi_reader job_data, struct vmi_error *error)
{
    struct vmi_job_data data;
    if (check_descriptors(job, error) != VMI_OK)
        return VMI_FAILED;
    if (vmi_job_data_read(job_data, &data, error) != VMI_OK)
        return VMI_INVALID;
    job->size = data.roster.size;
    pmix_status_t status = register_namespace(job, &data, job_data);
    vmi_job_data_free(&data);
    for (uint32_t i = 0; i < job->rank_count && succeeded(status); i++) {
        pmix_proc_t process = process_of(job, job->ranks[i].number);
        status =
            PMIx_server_register_client(&process, geteuid(), getegid(), &job->ranks[i], NULL, NULL);
    }
    if (!succeeded(status))
        return vmi_fail(error, VMI_FAILED, "cannot register the job with PMIx: %s",
                        PMIx_Error_string(status));
    return VMI_OK;
}

void server_add_variables(struct vmi_words *environment, const struct rank *rank)
{
    pmix_proc_t process = process_of(rank->job, rank->number);
    char **variables = NULL;
    pmix_status_t status = PMIx_server_setup_fork(&process, &variables);
    if (!succeeded(status))
        vmi_fatal("PMIx cannot prepare rank %" PRIu32 ": %s", rank->number,
                  PMIx_Error_string(status));
    for (char **variable = variables; variable && *variable; variable++) {
        vmi_words_put(environment, *variable);
        free(*variable);
    }
    free(variables);
    for (size_t i = 0; i < VMI_COUNT_OF(shared_settings); i++)
        vmi_words_put(environment, shared_settings[i]);
}

void server_ask_for_waits(void)
{
    static const pmix_info_t fleeting = {.key = PMIX_EVENT_DO_NOT_CACHE,
                                         .value = {PMIX_BOOL, {.flag = true}}};
    PMIx_Notify_event(VMI_PMIX_DESCRIBE_WAITS, NULL, PMIX_RANGE_LOCAL, &fleeting, 1, NULL, NULL);
}
