#include "grid/subjob/state.h"

#include "net/control/loop.h"
#include "net/control/server.h"
#include "util/memory.h"

#include <signal.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SECRET_POLL (25 * VMI_MILLISECOND)

vmi_status vmi_subjob_validate(const struct vmi_subjob_request *request, struct vmi_error *error)
{
    const char *missing = !request->crm               ? "-grid-crm HOST"
                          : !request->key             ? "-key NAME"
                          : request->total_ranks == 0 ? "-grid-procs N"
                                                      : NULL;
    if (missing)
        return vmi_fail(error, VMI_INVALID, "a grid job needs %s", missing);
    if (request->total_ranks > VMI_GRID_RANK_LIMIT)
        return vmi_fail(error, VMI_INVALID, "-grid-procs takes a number from 1 to %d",
                        VMI_GRID_RANK_LIMIT);
    bool key_is_valid = vmi_grid_name_is_valid(request->key);
    if (!key_is_valid || (request->site && !vmi_grid_name_is_valid(request->site)))
        return vmi_fail(error, VMI_INVALID, "%s takes a name of 1 to %d printable characters",
                        key_is_valid ? "-site" : "-key", VMI_GRID_NAME_LIMIT);
    struct vmi_host_port host_port;
    vmi_status status =
        vmi_service_host_port_parse("-grid-crm", request->crm, VMI_CRM_PORT, &host_port, error);
    if (status == VMI_OK)
        status = vmi_service_host_port_parse("-gateway", request->gateway, VMI_GATEWAY_PORT,
                                             &host_port, error);
    if (status == VMI_OK)
        status = vmi_service_host_port_parse("-gateway-address", request->gateway_address,
                                             VMI_GATEWAY_PORT, &host_port, error);
    return status;
}

/* Reading it back, as the CRM will, checks the request and gives us our own copy of it. */
static vmi_status copy_join(struct vmi_subjob *subjob, const struct vmi_subjob_request *request,
                            struct vmi_error *error)
{
    char command[VMI_GRID_TEXT_LIMIT + 1];
    const char *arguments = request->arguments ? request->arguments : "";
    snprintf(command, sizeof command, "%s%s%s", request->program ? request->program : "",
             arguments[0] ? " " : "", arguments);
    struct vmi_join join = {
        .key = request->key,
        .site = request->site || request->host_count == 0 ? request->site : request->hosts[0].name,
        .allocator_uri = request->allocator_uri && !request->check ? request->allocator_uri : "",
        .command = request->check ? "-grid-check" : command,
        .common_options = request->config->flat_collectives ? "-coll flat" : "-coll auto",
        .failure = request->failure,
        .total_ranks = request->total_ranks,
        .root = request->root,
        .check = request->check,
        .hint = request->profile,
        .host_count = request->host_count,
        .order = request->order,
        .position = request->private_crm ? request->private_crm->position : 0,
        .build = request->build,
    };
    if (join.host_count == 0)
        return vmi_fail(error, VMI_INVALID, "a subjob needs at least one rank");
    join.host_names = vmi_allocate_zeroed(join.host_count, sizeof *join.host_names);
    join.host_sizes = vmi_allocate_zeroed(join.host_count, sizeof *join.host_sizes);
    for (uint32_t host = 0; host < join.host_count; host++) {
        join.host_names[host] = request->hosts[host].name;
        join.host_sizes[host] = request->hosts[host].ranks;
    }
    if (request->check)
        join.host_sizes[0] += request->checked_ranks - join.host_count;
    vmi_join_write(&subjob->join_bytes, &join);
    vmi_join_free(&join);
    return vmi_join_read(vmi_reader_of(subjob->join_bytes.bytes, subjob->join_bytes.size),
                         &subjob->join, error);
}

static bool has_met_all(const struct vmi_subjob *subjob)
{
    for (uint32_t site = 0; site < subjob->site_count; site++)
        if (subjob->sites[site].channel && !subjob->sites[site].met)
            return false;
    return subjob->sites != NULL;
}

static void start_running(struct vmi_subjob *subjob)
{
    subjob->running = true;
    event_del(subjob->sync_limit);
    vmi_uplink_persist(subjob->crm);
    if (subjob->gateway.embedded)
        vmi_descriptor_limit_raise();
    subjob->allocation.roster.gateway = vmi_subjob_describe_gateway(subjob);
    subjob->handlers.allocated(subjob->handlers.context, &subjob->allocation);
}

static void deliver_news(struct vmi_subjob *subjob)
{
    const struct vmi_subjob_handlers *handlers = &subjob->handlers;
    for (int number = 1; subjob->signals != 0 && number < NSIG; number++) {
        uint64_t bit = UINT64_C(1) << (number - 1);
        if (subjob->signals & bit)
            handlers->signalled(handlers->context, number);
        subjob->signals &= ~bit;
    }
    vmi_list_for_each (node, &subjob->notices) {
        struct vmi_blob *notice = VMI_CONTAINER_OF(node, struct vmi_blob, node);
        vmi_list_remove(node);
        if (handlers->told)
            handlers->told(handlers->context, vmi_reader_of(notice->bytes, notice->size));
        free(notice);
    }
    while (vmi_subjob_complete_gather(subjob))
        continue;
}

static void advance(struct vmi_subjob *subjob)
{
    if (subjob->ended)
        return;
    if (!subjob->running && !subjob->failed && has_met_all(subjob))
        start_running(subjob);
    if (subjob->running)
        deliver_news(subjob);
    bool sites_closed = vmi_subjob_close_sites(subjob);
    if (!subjob->crm_told && (subjob->failed || (subjob->finished && sites_closed))) {
        subjob->crm_told = true;
        vmi_subjob_leave_crm(subjob);
        if (!subjob->failed)
            vmi_event_after(subjob->end_limit, VMI_FAREWELL_TIME);
    }
    if (subjob->failed && !subjob->failure_reported) {
        subjob->failure_reported = true;
        subjob->handlers.failed(subjob->handlers.context, subjob->exit_code, subjob->failure.text);
        vmi_subjob_nudge(subjob);
    } else if (subjob->finished && ((sites_closed && subjob->crm_closed) || subjob->out_of_time)) {
        subjob->ended = true;
        subjob->handlers.ended(subjob->handlers.context, subjob->exit_code);
    }
}
VMI_EVENT_CALLBACK(advance)

static void run_out_of_time(struct vmi_subjob *subjob)
{
    subjob->out_of_time = true;
    vmi_subjob_nudge(subjob);
}
VMI_EVENT_CALLBACK(run_out_of_time)

static void stop_waiting(struct vmi_subjob *subjob)
{
    unsigned long long seconds = subjob->sync_timeout;
    if (subjob->waiting_state && !subjob->sites)
        vmi_subjob_fail(subjob,
                        "after %llu s, %s. Start the other subjobs with the same -key, or raise "
                        "-job-sync-timeout.",
                        seconds, subjob->waiting_state);
    else
        vmi_subjob_fail(subjob, "job \"%s\" did not start within -job-sync-timeout, %llu s: %s",
                        subjob->join.key, seconds,
                        subjob->sites ? "not every site could be reached"
                                      : "the CRM has not answered");
}
VMI_EVENT_CALLBACK(stop_waiting)
VMI_EVENT_CALLBACK(vmi_subjob_show_waiting)

/* A CRM that was started a moment ago may be about to make the file. */
static void load_secret(struct vmi_subjob *subjob)
{
    struct vmi_error error;
    bool is_needed = !subjob->private_crm || subjob->standing_gateway;
    vmi_status status =
        is_needed ? vmi_secret_load(subjob->secret_file, &subjob->secret, &error) : VMI_OK;
    if (status == VMI_OK)
        vmi_subjob_open_gateway(subjob);
    else if (status == VMI_NOT_FOUND && vmi_clock_now() - subjob->started < VMI_STARTUP_PATIENCE)
        vmi_event_after(subjob->secret_poll, SECRET_POLL);
    else if (subjob->private_crm)
        vmi_subjob_fail(subjob, "cannot use the gateway: %s", error.text);
    else
        vmi_subjob_fail(subjob, "cannot join at the CRM at %s: %s",
                        vmi_host_port_text(&subjob->crm_host_port).text, error.text);
}
VMI_EVENT_CALLBACK(load_secret)

vmi_status vmi_subjob_start(struct event_base *base, const struct vmi_subjob_request *request,
                            const struct vmi_subjob_handlers *handlers, struct vmi_subjob **subjob,
                            struct vmi_error *error)
{
    vmi_status status = vmi_subjob_validate(request, error);
    if (status != VMI_OK)
        return status;
    struct vmi_subjob *made = vmi_allocate_zeroed(1, sizeof *made);
    made->base = base;
    made->handlers = *handlers;
    made->config = *request->config;
    made->started = vmi_clock_now();
    made->sync_timeout = request->sync_timeout;
    made->secret_file = request->secret_file ? vmi_text_copy(request->secret_file) : NULL;
    if (request->private_crm)
        made->private_crm = vmi_duplicate(request->private_crm, sizeof *made->private_crm);
    made->standing_gateway = request->gateway != NULL;
    made->gateway.socket = -1;
    vmi_list_init(&made->notices);
    vmi_service_host_port_parse("", request->crm, VMI_CRM_PORT, &made->crm_host_port, error);
    vmi_service_host_port_parse("", request->gateway, VMI_GATEWAY_PORT, &made->gateway_host_port,
                                error);
    status = copy_join(made, request, error);
    if (status == VMI_OK)
        status = vmi_subjob_prepare_gateway(made, request->gateway_address, error);
    if (status != VMI_OK) {
        vmi_subjob_free(made);
        return status;
    }
    made->nudge = vmi_event_new(base, -1, 0, advance_event, made);
    made->secret_poll = vmi_event_new(base, -1, 0, load_secret_event, made);
    made->sync_limit = vmi_event_new(base, -1, 0, stop_waiting_event, made);
    made->waiting_notice = vmi_event_new(base, -1, 0, vmi_subjob_show_waiting_event, made);
    made->end_limit = vmi_event_new(base, -1, 0, run_out_of_time_event, made);
    vmi_event_after(made->secret_poll, 0);
    if (made->sync_timeout > 0)
        vmi_event_after(made->sync_limit, VMI_MIN(made->sync_timeout, INT32_MAX) * VMI_SECOND);
    *subjob = made;
    return VMI_OK;
}

void vmi_subjob_signal(struct vmi_subjob *subjob, int signal_number)
{
    uint8_t number = (uint8_t) signal_number;
    if (subjob->running)
        vmi_subjob_tell_sites(subjob, VMI_SITE_SIGNAL, &number, sizeof number);
}

void vmi_subjob_tell(struct vmi_subjob *subjob, const void *blob, size_t size)
{
    if (subjob->running)
        vmi_subjob_tell_sites(subjob, VMI_SITE_NOTICE, blob, size);
}

void vmi_subjob_finish(struct vmi_subjob *subjob, int exit_code)
{
    if (subjob->finished)
        return;
    if (!subjob->running)
        vmi_subjob_abort(subjob, exit_code ? exit_code : 1, "mpirun ended before the job started");
    subjob->finished = true;
    if (subjob->exit_code == 0)
        subjob->exit_code = exit_code;
    struct vmi_writer body = {0};
    vmi_write_u32(&body, (uint32_t) exit_code);
    vmi_subjob_tell_sites(subjob, VMI_SITE_FINISHED, body.bytes, body.size);
    vmi_writer_free(&body);
    /* The others are ending their ranks too, and may then have something to tell. */
    if (subjob->failed && subjob->running) {
        subjob->out_of_time = false;
        vmi_event_after(subjob->end_limit, VMI_FAREWELL_TIME);
    }
    vmi_subjob_nudge(subjob);
}

void vmi_subjob_free(struct vmi_subjob *subjob)
{
    if (!subjob)
        return;
    vmi_subjob_free_sites(subjob);
    vmi_uplink_free(subjob->crm);
    vmi_subjob_free_gateway(subjob);
    vmi_event_free(&subjob->nudge);
    vmi_event_free(&subjob->secret_poll);
    vmi_event_free(&subjob->sync_limit);
    vmi_event_free(&subjob->waiting_notice);
    vmi_event_free(&subjob->end_limit);
    vmi_grid_layout_free(&subjob->layout);
    vmi_writer_free(&subjob->layout_bytes);
    vmi_join_free(&subjob->join);
    vmi_writer_free(&subjob->join_bytes);
    free(subjob->waiting_state);
    free(subjob->secret_file);
    free(subjob->private_crm);
    free(subjob);
}
