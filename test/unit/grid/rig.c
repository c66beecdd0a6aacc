#include "rig.h"

#include "net/control/loop.h"
#include "net/control/server.h"
#include "net/socket.h"
#include "util/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TEST_SECONDS = 150 };

static void expect_ok(vmi_status status, const struct vmi_error *error)
{
    if (status != VMI_OK)
        fail_msg("%s", error->text);
}

void rig_start_crm(struct rig *rig)
{
    struct vmi_error error;
    struct vmi_listener listener;
    expect_ok(
        vmi_socket_listen_at(&(struct vmi_host_port){"127.0.0.1", rig->port}, &listener, &error),
        &error);
    expect_ok(vmi_crm_store_open(rig->directory, &rig->store, &error), &error);
    rig->port = vmi_ip_address_port(&listener.addresses.items[0]);
    snprintf(rig->address, sizeof rig->address, "127.0.0.1:%u", rig->port);
    struct vmi_crm_setup setup = {.base = rig->base,
                                  .secrets = &rig->secrets,
                                  .allocators = rig->allocators,
                                  .store = rig->store,
                                  .job_limit = rig->job_limit,
                                  .client_limit = rig->client_limit};
    rig->crm = vmi_crm_start(&setup, listener.descriptor);
}

void rig_stop_crm(struct rig *rig)
{
    if (rig->crm)
        vmi_crm_free(rig->crm);
    vmi_store_close(rig->store);
    rig->crm = NULL;
    rig->store = NULL;
}

int rig_set_up(void **state)
{
    struct rig *rig = vmi_allocate_zeroed(1, sizeof *rig);
    struct vmi_error error;
    vmi_descriptor_limit_raise();
    rig->base = event_base_new();
    rig->config = (struct vmi_config){.iface = "lo", .link_timeout = 60};
    rig->deadline = vmi_clock_now() + TEST_SECONDS * VMI_SECOND;
    rig->job_limit = rig->client_limit = SIZE_MAX;
    vmi_list_init(&rig->sites);
    snprintf(rig->directory, sizeof rig->directory, "/tmp/vmi-grid.XXXXXX");
    assert_non_null(mkdtemp(rig->directory));
    for (unsigned user = 0; user < RIG_USERS; user++) {
        rig->secret_files[user] = vmi_text_format("%s/secret%u", rig->directory, user);
        expect_ok(vmi_secrets_add(&rig->secrets, rig->secret_files[user], true, &error), &error);
    }
    expect_ok(vmi_allocators_load(NULL, &rig->allocators, &error), &error);
    rig_start_crm(rig);
    *state = rig;
    return 0;
}

int rig_tear_down(void **state)
{
    struct rig *rig = *state;
    vmi_list_for_each (node, &rig->sites) {
        struct site *site = VMI_CONTAINER_OF(node, struct site, node);
        vmi_subjob_free(site->subjob);
        vmi_writer_free(&site->gathered);
        free(site);
    }
    rig_stop_crm(rig);
    for (unsigned user = 0; user < RIG_USERS; user++) {
        unlink(rig->secret_files[user]);
        free(rig->secret_files[user]);
    }
    char *database = vmi_text_format("%s/crm.db", rig->directory);
    unlink(database);
    free(database);
    rmdir(rig->directory);
    vmi_allocators_free(rig->allocators);
    vmi_secrets_free(&rig->secrets);
    event_base_free(rig->base);
    free(rig);
    return 0;
}

static void allocated(void *context, const struct vmi_allocation *allocation)
{
    struct site *site = context;
    site->allocation = allocation;
}

static void gathered(void *context, const struct vmi_reader *blobs, uint32_t site_count)
{
    struct site *site = context;
    for (uint32_t i = 0; i < site_count; i++)
        vmi_write_raw(&site->gathered, blobs[i].bytes, blobs[i].size);
    site->gathers++;
}

static void signalled(void *context, int signal_number)
{
    struct site *site = context;
    site->signal_number = signal_number;
}

static void told(void *context, struct vmi_reader blob)
{
    struct site *site = context;
    vmi_write_raw(&site->gathered, blob.bytes, blob.size);
}

static void failed(void *context, int exit_code, const char *reason)
{
    struct site *site = context;
    assert_false(site->failed);
    site->failed = true;
    vmi_error_set(&site->reason, "%s", reason);
    vmi_subjob_finish(site->subjob, exit_code);
}

static void ended(void *context, int exit_code)
{
    struct site *site = context;
    site->ended = true;
    site->exit_code = exit_code;
    rig_kill(site);
}

struct site *rig_join(struct rig *rig, struct vmi_subjob_request request, uint32_t ranks)
{
    struct site *site = vmi_allocate_zeroed(1, sizeof *site);
    struct vmi_subjob_handlers handlers = {site,   allocated, gathered, signalled,
                                           failed, ended,     told};
    struct vmi_subjob_host host = {"node01", ranks};
    struct vmi_error error;
    request.crm = rig->address;
    request.config = &rig->config;
    if (!request.secret_file)
        request.secret_file = rig->secret_files[0];
    if (!request.hosts) {
        request.hosts = &host;
        request.host_count = 1;
    }
    vmi_list_append(&rig->sites, &site->node);
    expect_ok(vmi_subjob_start(rig->base, &request, &handlers, &site->subjob, &error), &error);
    return site;
}

void rig_kill(struct site *site)
{
    vmi_subjob_free(site->subjob);
    site->subjob = NULL;
    site->allocation = NULL;
}

static void wake(VMI_UNUSED void *context)
{
}
VMI_EVENT_CALLBACK(wake)

void rig_turn(struct rig *rig)
{
    struct event *limit = vmi_event_new(rig->base, -1, 0, wake_event, NULL);
    vmi_event_after(limit, 10 * VMI_MILLISECOND);
    event_base_loop(rig->base, EVLOOP_ONCE);
    event_free(limit);
    assert_true(vmi_clock_now() < rig->deadline);
}

struct census {
    enum vmi_job_state state;
    uint32_t joined;
    unsigned count;
};

static void count_job(void *context, const struct vmi_job_record *record)
{
    struct census *census = context;
    census->count += record->state == census->state && record->joined >= census->joined;
}

static void skip_event(VMI_UNUSED void *context, VMI_UNUSED int64_t time,
                       VMI_UNUSED const char *text)
{
}

unsigned rig_count_jobs(struct rig *rig, unsigned user, enum vmi_job_state state, uint32_t joined)
{
    struct census census = {state, joined, 0};
    struct vmi_crm_visitor visitor = {&census, count_job, skip_event};
    struct vmi_error error;
    expect_ok(vmi_crm_store_list(rig->store, &rig->secrets.items[user], &visitor, &error), &error);
    return census.count;
}

void rig_expect_failure(struct rig *rig, struct site *site, const char *words)
{
    RIG_RUN_UNTIL(rig, site->ended);
    assert_int_not_equal(site->exit_code, 0);
    if (!strstr(site->reason.text, words))
        fail_msg("\"%s\" does not say \"%s\"", site->reason.text, words);
}
