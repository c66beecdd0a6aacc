/* Builds the roster of a job that vmieyes did not start. Such a job has one site. */
#include "netmod/job/client.h"

#include "util/memory.h"

#include <errno.h>
#include <sys/random.h>
#include <sys/utsname.h>

#define GREETING_KEY "vmi.greeting"
#define UNKNOWN_NODE UINT32_MAX

enum { IDENTITY_SIZE = sizeof(uint64_t) + VMI_KEY_SIZE };

struct layout {
    uint32_t size, host_count, universe_size;
    uint32_t *host_of_rank, *node_of_host;
    char **host_names;
};

static vmi_status draw_identity(uint8_t identity[IDENTITY_SIZE], struct vmi_error *error)
{
    if (getentropy(identity, IDENTITY_SIZE) != 0)
        return vmi_fail(error, VMI_FAILED, "cannot make a key for the job: %s", strerror(errno));
    return VMI_OK;
}

static void encode(const struct layout *layout, struct vmi_reader identity,
                   struct vmi_writer *encoded)
{
    uint32_t *site_of_host = vmi_allocate_zeroed(layout->host_count, sizeof *site_of_host);
    struct vmi_job_data data = {
        .roster = {.job = vmi_read_u64(&identity),
                   .size = layout->size,
                   .host_count = layout->host_count,
                   .site_count = 1,
                   .host_of_rank = layout->host_of_rank,
                   .site_of_host = site_of_host,
                   .host_names = (const char *const *) layout->host_names,
                   .site_names = (const char *const *) layout->host_names},
        .universe_size = layout->universe_size,
        .parent_port = "",
    };
    vmi_read_raw(&identity, data.roster.key, sizeof data.roster.key);
    vmi_job_data_write(encoded, &data);
    free(site_of_host);
}

vmi_status vmi_job_data_alone(struct vmi_writer *encoded, struct vmi_error *error)
{
    uint8_t identity[IDENTITY_SIZE];
    vmi_status status = draw_identity(identity, error);
    if (status != VMI_OK)
        return status;
    struct utsname system = {0};
    uname(&system);
    uint32_t host = 0;
    char *name = system.nodename;
    struct layout layout = {1, 1, 1, &host, NULL, &name};
    encode(&layout, vmi_reader_of(identity, sizeof identity), encoded);
    return VMI_OK;
}

/* Each rank tells all where it runs, and rank 0 adds the job's identity. Asking PMIx about the
 * others would not do: it may name one host differently to each rank. */
static vmi_status greet(const pmix_proc_t *self, struct vmi_error *error)
{
    uint8_t identity[IDENTITY_SIZE];
    vmi_status status = draw_identity(identity, error);
    if (status != VMI_OK)
        return status;
    struct vmi_writer name = {0}, greeting = {0};
    pmix_status_t fetched = vmi_pmix_fetch(self, self->rank, PMIX_HOSTNAME, false, &name);
    if (fetched != PMIX_SUCCESS)
        return vmi_pmix_failure(fetched, "learn the name of this host", error);
    vmi_write_u8(&name, 0);
    vmi_write_u32(&greeting, vmi_pmix_number(self, self->rank, PMIX_NODEID, UNKNOWN_NODE));
    vmi_write_text(&greeting, (const char *) name.bytes);
    vmi_write_raw(&greeting, identity, self->rank == 0 ? sizeof identity : 0);
    status = vmi_pmix_share(GREETING_KEY, greeting.bytes, greeting.size, error);
    vmi_writer_free(&greeting);
    vmi_writer_free(&name);
    return status;
}

/* Names count only if the launcher numbers no nodes. Nodes may share one, and containers have
 * their own. */
static uint32_t number_host(struct layout *layout, uint32_t node, const char *name)
{
    /* Newest first, since neighbouring ranks mostly share a host. */
    for (uint32_t host = layout->host_count; host-- > 0;)
        if (layout->node_of_host[host] == node &&
            (node != UNKNOWN_NODE || strcmp(layout->host_names[host], name) == 0))
            return host;
    layout->node_of_host[layout->host_count] = node;
    layout->host_names[layout->host_count] = vmi_text_copy(name);
    return layout->host_count++;
}

static vmi_status read_greetings(const pmix_proc_t *self, struct layout *layout,
                                 struct vmi_writer *identity, struct vmi_error *error)
{
    for (uint32_t rank = 0; rank < layout->size; rank++) {
        struct vmi_writer bytes = {0};
        pmix_status_t status = vmi_pmix_fetch(self, rank, GREETING_KEY, false, &bytes);
        struct vmi_reader greeting = vmi_reader_of(bytes.bytes, bytes.size);
        uint32_t node = vmi_read_u32(&greeting);
        layout->host_of_rank[rank] = number_host(layout, node, vmi_read_text(&greeting));
        vmi_write_raw(identity, greeting.bytes, greeting.size);
        vmi_writer_free(&bytes);
        if (status == PMIX_SUCCESS && (greeting.failed || identity->size != IDENTITY_SIZE))
            status = PMIX_ERR_TYPE_MISMATCH;
        if (status != PMIX_SUCCESS)
            return vmi_pmix_failure(status, "learn the hosts of the other ranks", error);
    }
    return VMI_OK;
}

vmi_status vmi_job_data_foreign(const pmix_proc_t *self, struct vmi_writer *encoded,
                                struct vmi_error *error)
{
    struct layout layout = {.size = vmi_pmix_number(self, PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, 0)};
    if (layout.size == 0)
        return vmi_fail(error, VMI_FAILED, "the launcher's PMIx server gives no job size");
    layout.universe_size = vmi_pmix_number(self, PMIX_RANK_WILDCARD, PMIX_UNIV_SIZE, layout.size);
    layout.host_of_rank = vmi_allocate_zeroed(layout.size, sizeof *layout.host_of_rank);
    layout.node_of_host = vmi_allocate_zeroed(layout.size, sizeof *layout.node_of_host);
    layout.host_names = vmi_allocate_zeroed(layout.size, sizeof *layout.host_names);
    struct vmi_writer identity = {0};
    vmi_status status = greet(self, error);
    if (status == VMI_OK)
        status = read_greetings(self, &layout, &identity, error);
    if (status == VMI_OK)
        encode(&layout, vmi_reader_of(identity.bytes, identity.size), encoded);
    vmi_writer_free(&identity);
    for (uint32_t host = 0; host < layout.host_count; host++)
        free(layout.host_names[host]);
    free(layout.host_names);
    free(layout.node_of_host);
    free(layout.host_of_rank);
    return status;
}
