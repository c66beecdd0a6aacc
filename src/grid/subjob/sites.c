/* What the subjob and the other sites' mpiruns tell each other. */
#include "grid/subjob/state.h"

#include "util/log.h"
#include "util/memory.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static const char *name_of(const struct vmi_subjob *subjob, uint32_t site)
{
    return subjob->layout.roster.site_names[site];
}

static struct vmi_error relay_text(const struct vmi_subjob *subjob, uint32_t site)
{
    const struct vmi_private_crm *crm = subjob->private_crm;
    struct vmi_error relay = {"the CRM"};
    if (!crm)
        return relay;
    bool ours = crm->is_tunnelled[subjob->allocation.site], theirs = crm->is_tunnelled[site];
    if (ours && theirs)
        vmi_error_set(&relay, "mpirun -grid, over the remote shell of each");
    else if (ours || theirs)
        vmi_error_set(&relay, "mpirun -grid, over the remote shell of \"%s\"",
                      ours ? subjob->join.site : name_of(subjob, site));
    else
        vmi_error_set(&relay, "mpirun -grid, which both dial");
    return relay;
}

static struct vmi_error route_text(const struct vmi_subjob *subjob, uint32_t site)
{
    const struct vmi_subjob_site *other = &subjob->sites[site];
    const char *ours = subjob->join.site;
    const char *theirs = name_of(subjob, site);
    bool we_dial = other->place == VMI_PLACE_THEIRS;
    struct vmi_error route;
    if (other->place == VMI_PLACE_CRM)
        vmi_error_set(&route,
                      "relayed by %s, since neither gateway can dial the other (\"%s\" tried %s)",
                      relay_text(subjob, site).text, ours,
                      other->probe_failure ? other->probe_failure : "nothing");
    else
        vmi_error_set(&route, "\"%s\" dials \"%s\"", we_dial ? ours : theirs,
                      we_dial ? theirs : ours);
    return route;
}

static void met(void *context, uint32_t site)
{
    struct vmi_subjob *subjob = context;
    subjob->sites[site].met = true;
    bool is_unexpected =
        subjob->gateway.has_given_address && subjob->sites[site].place == VMI_PLACE_CRM;
    bool other_tells = subjob->private_crm && site < subjob->allocation.site;
    if (is_unexpected || !other_tells)
        vmi_log(subjob->join.check || is_unexpected ? VMI_LOG_ALWAYS : VMI_LOG_STARTUP,
                "gateway's route to site \"%s\": %s", name_of(subjob, site),
                route_text(subjob, site).text);
    vmi_subjob_nudge(subjob);
}

static void keep_blob(struct vmi_subjob *subjob, struct vmi_list *list, const void *bytes,
                      size_t size)
{
    struct vmi_blob *blob = vmi_allocate(sizeof *blob + size);
    blob->size = size;
    if (size > 0)
        memcpy(blob->bytes, bytes, size);
    vmi_list_append(list, &blob->node);
    vmi_subjob_nudge(subjob);
}

static struct vmi_blob *oldest_blob(const struct vmi_subjob_site *site)
{
    return VMI_CONTAINER_OF(site->blobs.next, struct vmi_blob, node);
}

static void pass_on_summons(const struct vmi_subjob *subjob, uint32_t site,
                            const struct vmi_reader *body)
{
    struct vmi_writer summons = {0};
    vmi_write_u32(&summons, site);
    vmi_write_raw(&summons, body->bytes, body->size);
    vmi_uplink_send(subjob->gateway.uplink, VMI_GATEWAY_SUMMON, &summons);
}

static void take_message(void *context, uint32_t site, uint16_t type, struct vmi_reader *body)
{
    struct vmi_subjob *subjob = context;
    if (type == VMI_SITE_GATHER) {
        keep_blob(subjob, &subjob->sites[site].blobs, body->bytes, body->size);
    } else if (type == VMI_SITE_NOTICE) {
        keep_blob(subjob, &subjob->notices, body->bytes, body->size);
    } else if (type == VMI_SITE_SUMMON) {
        pass_on_summons(subjob, site, body);
    } else if (type == VMI_SITE_SIGNAL) {
        uint8_t number = vmi_read_u8(body);
        if (number > 0 && number < NSIG)
            subjob->signals |= UINT64_C(1) << (number - 1);
    } else if (type == VMI_SITE_FINISHED) {
        subjob->sites[site].finished = true;
        if (subjob->exit_code == 0)
            subjob->exit_code = (int) vmi_read_u32(body);
    } else if (type == VMI_SITE_ABORTED) {
        vmi_subjob_take_failure(subjob, body);
    }
    /* At once, since the end of the channel may be the very next thing on it. */
    vmi_subjob_close_sites(subjob);
    vmi_subjob_nudge(subjob);
}

static void ended(void *context, uint32_t site, const char *loss)
{
    struct vmi_subjob *subjob = context;
    subjob->sites[site].closed = true;
    if (loss)
        vmi_subjob_fail(subjob, "site \"%s\" lost site \"%s\": %s%s", subjob->join.site,
                        name_of(subjob, site), loss,
                        subjob->sites[site].place == VMI_PLACE_CRM && !subjob->private_crm
                            ? ". The CRM was the relay between them."
                            : "");
    vmi_subjob_nudge(subjob);
}

void vmi_subjob_create_sites(struct vmi_subjob *subjob)
{
    subjob->channel_setup = (struct vmi_site_channel_setup){
        .base = subjob->base,
        .gateway = &subjob->gateway.inside,
        .roster = &subjob->layout.roster,
        .own_site = subjob->allocation.site,
        .link_timeout = subjob->config.link_timeout,
        .context = subjob,
        .met = met,
        .message = take_message,
        .ended = ended,
    };
    subjob->site_count = subjob->layout.roster.site_count;
    subjob->sites = vmi_allocate_zeroed(subjob->site_count, sizeof *subjob->sites);
    for (uint32_t site = 0; site < subjob->site_count; site++) {
        vmi_list_init(&subjob->sites[site].blobs);
        if (site != subjob->allocation.site)
            subjob->sites[site].channel = vmi_site_channel_create(&subjob->channel_setup, site);
    }
}

void vmi_subjob_gather(struct vmi_subjob *subjob, const void *blob, size_t size)
{
    if (!subjob->running || subjob->failed || subjob->finished)
        return;
    keep_blob(subjob, &subjob->sites[subjob->allocation.site].blobs, blob, size);
    vmi_subjob_tell_sites(subjob, VMI_SITE_GATHER, blob, size);
}

bool vmi_subjob_complete_gather(struct vmi_subjob *subjob)
{
    bool complete = !subjob->failed && !subjob->finished &&
                    !vmi_list_is_empty(&subjob->sites[subjob->allocation.site].blobs);
    if (!complete)
        return false;
    for (uint32_t site = 0; site < subjob->site_count; site++) {
        if (!vmi_list_is_empty(&subjob->sites[site].blobs))
            continue;
        complete = false;
        if (subjob->sites[site].finished)
            vmi_subjob_fail(subjob,
                            "the ranks of site \"%s\" exited without calling MPI_Init or "
                            "MPI_Finalize, while those of site \"%s\" wait for them",
                            name_of(subjob, site), subjob->join.site);
    }
    if (!complete)
        return false;
    struct vmi_reader blobs[VMI_GRID_SITE_LIMIT];
    for (uint32_t site = 0; site < subjob->site_count; site++) {
        const struct vmi_blob *blob = oldest_blob(&subjob->sites[site]);
        blobs[site] = vmi_reader_of(blob->bytes, blob->size);
    }
    subjob->handlers.gathered(subjob->handlers.context, blobs, subjob->site_count);
    for (uint32_t site = 0; site < subjob->site_count; site++) {
        struct vmi_blob *blob = oldest_blob(&subjob->sites[site]);
        vmi_list_remove(&blob->node);
        free(blob);
    }
    return true;
}

bool vmi_subjob_close_sites(struct vmi_subjob *subjob)
{
    bool all_closed = true;
    for (uint32_t index = 0; index < subjob->site_count; index++) {
        const struct vmi_subjob_site *site = &subjob->sites[index];
        if (!site->channel || site->closed)
            continue;
        if (site->finished && subjob->finished)
            vmi_site_channel_close(site->channel);
        all_closed = false;
    }
    return all_closed;
}

void vmi_subjob_free_sites(struct vmi_subjob *subjob)
{
    for (uint32_t index = 0; index < subjob->site_count; index++) {
        struct vmi_subjob_site *site = &subjob->sites[index];
        vmi_site_channel_free(site->channel);
        free(site->probe_failure);
        vmi_list_for_each (node, &site->blobs)
            free(VMI_CONTAINER_OF(node, struct vmi_blob, node));
    }
    vmi_list_for_each (node, &subjob->notices)
        free(VMI_CONTAINER_OF(node, struct vmi_blob, node));
    free(subjob->sites);
}
