/* A libFuzzer target: control messages. An input goes to each parser as it is, and is then read as
 * a script for the clients of a live CRM and gateway. Stand-ins here take the place of
 * the allocators and the connector, so nothing is forked or dialed. */
#include "launch/control.h"
#include "grid/crm/state.h"
#include "grid/gateway/gateway.h"
#include "net/control/connector.h"
#include "net/control/loop.h"
#include "util/memory.h"

#include <stdlib.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

enum { CLIENTS = 6, CRM_CLIENTS = 4, TURNS = 4, MOST_RANKS = 8 };
enum step { SEND_MESSAGE, SEND_BYTES, JOIN, RESUME, ALLOCATE, HANG_UP, STEPS };

/* The one allocator that may be running. */
static struct vmi_allocator_run {
    vmi_allocator_done *done;
    void *context;
} allocator;

vmi_status vmi_allocator_start(VMI_UNUSED const struct vmi_allocators *allocators,
                               const struct vmi_allocator_request *request,
                               VMI_UNUSED struct event_base *events, vmi_allocator_done *done,
                               void *context, struct vmi_allocator_run **run,
                               struct vmi_error *error)
{
    uint64_t ranks = 0;
    for (uint32_t i = 0; i < request->subjob_count; i++)
        for (uint32_t host = 0; host < request->subjobs[i].host_count; host++)
            ranks += request->subjobs[i].host_sizes[host];
    if (allocator.done || ranks > MOST_RANKS)
        return vmi_fail(error, VMI_FAILED, "busy");
    allocator = (struct vmi_allocator_run){done, context};
    *run = &allocator;
    return VMI_OK;
}

void vmi_allocator_cancel(struct vmi_allocator_run *run)
{
    run->done = NULL;
}

static void finish_allocation(void)
{
    static const uint32_t ranks[MOST_RANKS] = {0, 1, 2, 3, 4, 5, 6, 7};
    struct vmi_allocator_run run = allocator;
    allocator.done = NULL;
    if (run.done)
        run.done(run.context, ranks, "");
}

vmi_status vmi_allocators_check(VMI_UNUSED const struct vmi_allocators *allocators,
                                VMI_UNUSED const char *uri, VMI_UNUSED struct vmi_error *error)
{
    return VMI_OK;
}

size_t vmi_allocators_count(VMI_UNUSED const struct vmi_allocators *allocators)
{
    return 0;
}

void vmi_lookup_cancel(VMI_UNUSED struct vmi_lookup *lookup)
{
}

void vmi_connector_cancel(VMI_UNUSED struct vmi_connector *connector)
{
}

void vmi_lookup_start(VMI_UNUSED struct vmi_lookup *lookup, VMI_UNUSED struct event_base *base,
                      VMI_UNUSED const struct vmi_host_port *host_port, vmi_lookup_done *done,
                      void *context)
{
    done(context, &(struct vmi_ip_addresses){0}, NULL);
}

void vmi_connector_start(VMI_UNUSED struct vmi_connector *connector,
                         VMI_UNUSED struct event_base *base,
                         VMI_UNUSED const struct vmi_call_plan *plan,
                         VMI_UNUSED vmi_connector_done *done, VMI_UNUSED void *context)
{
}

static void make_pair(int ends[2])
{
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) != 0)
        abort();
}

static void parse_launch(struct vmi_reader input)
{
    struct vmi_launch launch = vmi_launch_read(&input);
    for (uint32_t i = 0; i < launch.program_count; i++) {
        vmi_words_free(&launch.programs[i].command);
        vmi_words_free(&launch.programs[i].settings);
        free(launch.programs[i].directory);
        free(launch.programs[i].search_path);
    }
    free(launch.programs);
    vmi_words_free(&launch.environment);
    vmi_words_free(&launch.settings);
    vmi_words_free(&launch.debugger);
}

static void parse_layout(struct vmi_reader input)
{
    struct vmi_grid_layout layout;
    bool is_valid = vmi_grid_layout_read(input, &layout);
    for (uint32_t rank = 0; is_valid && rank < layout.roster.size; rank++)
        if (!vmi_grid_name_is_valid(
                layout.roster.site_names[vmi_roster_site(&layout.roster, rank)]))
            abort();
    vmi_grid_layout_free(&layout);
}

/* The input cannot answer a fresh challenge, so it must never get through. */
static void call_relay(struct vmi_reader input)
{
    struct vmi_switchboard board = {0};
    struct vmi_relay_account known = {0};
    struct vmi_relay_account *account = NULL;
    struct vmi_relay_caller caller = {0};
    struct vmi_reader request;
    int ends[2];
    make_pair(ends);
    vmi_switchboard_add(&board, &known);
    if (send(ends[0], VMI_RELAY_MAGIC, VMI_RELAY_MAGIC_SIZE, 0) < 0 ||
        send(ends[0], input.bytes, input.size, 0) < 0 ||
        vmi_switchboard_check(&board, &caller, ends[1], &account, &request) == VMI_OK)
        abort();
    vmi_switchboard_remove(&board, &known);
    close(ends[0]);
    close(ends[1]);
}

static void take_answer(VMI_UNUSED void *context, uint16_t type, struct vmi_reader *body)
{
    if (type == VMI_CRM_ALLOCATED && vmi_read_u32(body) < VMI_GRID_SITE_LIMIT)
        parse_layout(*body);
}

static void forget_client(void *context, VMI_UNUSED vmi_status status,
                          VMI_UNUSED const char *reason)
{
    struct vmi_channel **client = context;
    vmi_channel_free(*client);
    *client = NULL;
}

static struct {
    struct event_base *base;
    struct vmi_store *store;
    struct vmi_crm *crm;
    struct vmi_gateway *gateway;
    struct vmi_channel *clients[CLIENTS];
} scene;

static void settle(void)
{
    for (unsigned turn = 0; turn < TURNS; turn++)
        event_base_loop(scene.base, EVLOOP_NONBLOCK);
}

static void connect_client(unsigned number)
{
    static const struct vmi_secret users[2] = {{.id = {0}}, {.id = {1}}};
    const struct vmi_protocol *protocol =
        number < CRM_CLIENTS ? &vmi_crm_protocol : &vmi_gateway_protocol;
    struct vmi_channel_handlers handlers = {&scene.clients[number], take_answer,
                                            .closed = forget_client};
    int ends[2];
    make_pair(ends);
    scene.clients[number] = vmi_channel_open(scene.base, ends[0], ends[0], protocol, &handlers);
    if (number < CRM_CLIENTS)
        vmi_crm_admit(scene.crm,
                      vmi_channel_open(scene.base, ends[1], ends[1], protocol, &handlers),
                      &users[number == 0]);
    else
        vmi_gateway_serve(scene.gateway, ends[1]);
    settle();
}

/* Well-formed but for one byte, since chance alone would seldom get a job started. */
static void send_request(struct vmi_channel *client, enum step step, struct vmi_reader *script)
{
    uint8_t choice = vmi_read_u8(script);
    uint32_t ranks = 1 + choice % 2;
    struct vmi_writer body = {0};
    if (step == JOIN)
        vmi_join_write(&body, &(struct vmi_join){
                                  "key", "site", "", "", "", choice & 128 ? "it failed" : "",
                                  2 + choice / 2 % 2, .root = choice & 4,
                                  .gateway.pass.key = {choice / 8}, .host_count = 1,
                                  .host_names = (const char *[]){"host"}, .host_sizes = &ranks});
    else
        vmi_resume_write(&body,
                         &(struct vmi_resume){choice / 8, "key", "site", "", .site = choice % 4,
                                              .site_count = 2 + choice / 4 % 2, .total_ranks = 3});
    uint8_t place = vmi_read_u8(script);
    if (place > 0 && place <= body.size)
        body.bytes[place - 1] = vmi_read_u8(script);
    vmi_channel_send_writer(client, step == JOIN ? VMI_CRM_JOIN : VMI_CRM_RESUME, &body);
}

static void send_as_it_is(struct vmi_channel *client, enum step step, struct vmi_reader *script)
{
    uint8_t body[UINT8_MAX] = {0};
    uint8_t type = vmi_read_u8(script);
    uint8_t size = vmi_read_u8(script);
    vmi_read_raw(script, body, VMI_MIN(size, script->size));
    if (step == SEND_MESSAGE)
        vmi_channel_send(client, type % 8, body, size);
    else
        send(vmi_channel_descriptor(client), body, size, MSG_NOSIGNAL);
}

static void play(struct vmi_reader script)
{
    while (script.size > 0 && !script.failed) {
        uint8_t word = vmi_read_u8(&script);
        unsigned number = word % CLIENTS;
        enum step step = word / CLIENTS % STEPS;
        if (!scene.clients[number])
            connect_client(number);
        if (step == ALLOCATE)
            finish_allocation();
        else if (step == HANG_UP || !scene.clients[number])
            forget_client(&scene.clients[number], VMI_OK, "");
        else if (step == JOIN || step == RESUME)
            send_request(scene.clients[number], step, &script);
        else
            send_as_it_is(scene.clients[number], step, &script);
        settle();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct vmi_reader input = vmi_reader_of(bytes, size);
    parse_launch(input);
    parse_layout(input);
    vmi_job_record_read(input, &(struct vmi_job_record){0});
    call_relay(input);

    if (vmi_crm_store_open(NULL, &scene.store, NULL) != VMI_OK)
        abort();
    scene.base = event_base_new();
    scene.crm = vmi_crm_start(&(struct vmi_crm_setup){scene.base, .store = scene.store,
                                                      .job_limit = 2, .client_limit = CRM_CLIENTS},
                              -1);
    scene.gateway =
        vmi_gateway_start(scene.base, &(struct vmi_listener){.descriptor = -1}, NULL, NULL);
    play(input);
    for (unsigned number = 0; number < CLIENTS; number++)
        forget_client(&scene.clients[number], VMI_OK, "");
    vmi_gateway_free(scene.gateway);
    vmi_crm_free(scene.crm);
    event_base_free(scene.base);
    vmi_store_close(scene.store);
    return 0;
}
