#include "profile/service.h"

#include "net/control/channel.h"
#include "util/base.h"
#include "util/memory.h"

#include <event2/event.h>
#include <stdlib.h>

enum request_type { REQUEST_SAVE = 1, REQUEST_FIND, REQUEST_LOAD };
enum { USUAL_SECONDS = 60, SUMMARY_BYTES = 56 };

const struct vmi_protocol vmi_profile_protocol = {"vmiprofile", 2, UINT32_C(1) << 30};

static void write_optional_text(struct vmi_writer *writer, const char *text)
{
    vmi_write_u8(writer, text != NULL);
    if (text)
        vmi_write_text(writer, text);
}

static const char *read_optional_text(struct vmi_reader *reader)
{
    return vmi_read_u8(reader) ? vmi_read_text(reader) : NULL;
}

static void write_query(struct vmi_writer *writer, const struct vmi_query *query)
{
    vmi_write_u64(writer, query->id);
    write_optional_text(writer, query->user);
    write_optional_text(writer, query->program);
    write_optional_text(writer, query->arguments);
    vmi_write_u32(writer, query->size);
    vmi_write_u64(writer, (uint64_t) query->from);
    vmi_write_u64(writer, (uint64_t) query->until);
    vmi_write_u8(writer, query->complete_only);
    vmi_write_u32(writer, query->skip);
    vmi_write_u32(writer, query->limit);
}

static bool read_query(struct vmi_reader *reader, struct vmi_query *query)
{
    query->id = vmi_read_u64(reader);
    query->user = read_optional_text(reader);
    query->program = read_optional_text(reader);
    query->arguments = read_optional_text(reader);
    query->size = vmi_read_u32(reader);
    query->from = (int64_t) vmi_read_u64(reader);
    query->until = (int64_t) vmi_read_u64(reader);
    query->complete_only = vmi_read_u8(reader);
    query->skip = vmi_read_u32(reader);
    query->limit = vmi_read_u32(reader);
    return !reader->failed;
}

static vmi_status answer_find(struct vmi_store *store, const struct vmi_query *query,
                              struct vmi_writer *answer, struct vmi_error *error)
{
    struct vmi_job_list list;
    vmi_status status = vmi_store_find(store, query, &list, error);
    if (status != VMI_OK)
        return status;
    vmi_write_u32(answer, (uint32_t) list.count);
    for (size_t i = 0; i < list.count; i++)
        vmi_job_summary_write(answer, &list.jobs[i]);
    vmi_job_list_free(&list);
    return VMI_OK;
}

vmi_status vmi_service_answer(struct vmi_store *store, uint16_t type, struct vmi_reader *request,
                              struct vmi_writer *answer)
{
    struct vmi_error error = {"the request is malformed"};
    struct vmi_profile profile = {0};
    struct vmi_query query;
    vmi_status status = VMI_INVALID;
    if (type == REQUEST_SAVE && vmi_profile_read(request, &profile)) {
        status = vmi_store_save(store, &profile, &error);
    } else if (type == REQUEST_FIND && read_query(request, &query)) {
        status = answer_find(store, &query, answer, &error);
    } else if (type == REQUEST_LOAD && read_query(request, &query)) {
        status = vmi_store_load(store, &query, &profile, &error);
        if (status == VMI_OK)
            vmi_profile_write(answer, &profile);
    }
    vmi_profile_free(&profile);
    if (status != VMI_OK)
        vmi_write_text(answer, error.text);
    return status;
}

struct exchange {
    struct event_base *events;
    vmi_status status;
    struct vmi_writer *answer;
    struct vmi_error cause;
};

static void on_answer(void *context, uint16_t type, struct vmi_reader *body)
{
    struct exchange *exchange = context;
    if (type == VMI_OK) {
        vmi_write_raw(exchange->answer, body->bytes, body->size);
        exchange->status = VMI_OK;
    } else {
        vmi_error_set(&exchange->cause, "%s", vmi_read_text(body));
        exchange->status = type == VMI_NOT_FOUND ? VMI_NOT_FOUND : VMI_FAILED;
    }
    event_base_loopbreak(exchange->events);
}

static void on_closed(void *context, vmi_status status VMI_UNUSED, const char *reason)
{
    struct exchange *exchange = context;
    if (exchange->status == VMI_TIMEOUT)
        exchange->status = vmi_fail(&exchange->cause, VMI_FAILED, "%s", reason);
    event_base_loopbreak(exchange->events);
}

static void converse(const struct vmi_profile_source *source, enum request_type type,
                     const struct vmi_writer *request, struct exchange *exchange)
{
    struct vmi_host_port host_port;
    struct vmi_secret secret;
    if (vmi_host_port_parse(source->server, VMI_PROFILE_PORT, &host_port, &exchange->cause) !=
            VMI_OK ||
        (!source->secret &&
         vmi_secret_load(source->secret_file, &secret, &exchange->cause) != VMI_OK))
        return;
    if (source->secret)
        secret = *source->secret;
    exchange->events = event_base_new();
    if (!exchange->events)
        return;
    const struct timeval limit = {source->seconds ? source->seconds : USUAL_SECONDS, 0};
    exchange->status =
        vmi_fail(&exchange->cause, VMI_TIMEOUT, "no answer in %ld s", (long) limit.tv_sec);
    const struct vmi_channel_handlers handlers = {
        .context = exchange, .message = on_answer, .closed = on_closed};
    struct vmi_channel *channel =
        vmi_channel_dial(exchange->events, &host_port, &secret, &vmi_profile_protocol, &handlers);
    vmi_channel_send(channel, type, request->bytes, request->size);
    event_base_loopexit(exchange->events, &limit);
    event_base_dispatch(exchange->events);
    vmi_channel_free(channel);
    event_base_free(exchange->events);
}

/* Frees the request. */
static vmi_status ask(const struct vmi_profile_source *source, enum request_type type,
                      struct vmi_writer *request, struct vmi_writer *answer,
                      struct vmi_error *error)
{
    struct exchange exchange = {
        .status = VMI_FAILED, .answer = answer, .cause = {"cannot make an event loop"}};
    converse(source, type, request, &exchange);
    vmi_writer_free(request);
    if (exchange.status != VMI_OK)
        vmi_error_set(error, "profile server %s: %s", source->server, exchange.cause.text);
    return exchange.status;
}

static vmi_status fail_malformed(const struct vmi_profile_source *source, struct vmi_error *error)
{
    return vmi_fail(error, VMI_INVALID, "profile server %s: its answer is malformed",
                    source->server);
}

const char *vmi_profile_server(const char *named)
{
    const char *server = named ? named : getenv("VMI_PROFILE_SERVER");
    return server && *server ? server : NULL;
}

vmi_status vmi_source_save(const struct vmi_profile_source *source,
                           const struct vmi_profile *profile, struct vmi_error *error)
{
    if (source->server) {
        struct vmi_writer request = {0}, answer = {0};
        vmi_profile_write(&request, profile);
        vmi_status status = ask(source, REQUEST_SAVE, &request, &answer, error);
        vmi_writer_free(&answer);
        return status;
    }
    struct vmi_store *store = NULL;
    vmi_status status = vmi_store_open(source->file, VMI_STORE_QUICK, &store, error);
    if (status == VMI_OK)
        status = vmi_store_save(store, profile, error);
    vmi_store_close(store);
    return status;
}

static bool read_list(struct vmi_reader reader, struct vmi_job_list *list)
{
    list->count = vmi_read_count(&reader, SUMMARY_BYTES);
    list->jobs = vmi_allocate_zeroed(list->count, sizeof *list->jobs);
    for (size_t i = 0; i < list->count; i++)
        vmi_job_summary_read(&reader, &list->jobs[i]);
    if (reader.failed)
        vmi_job_list_free(list);
    return !reader.failed;
}

vmi_status vmi_source_find(const struct vmi_profile_source *source, const struct vmi_query *query,
                           struct vmi_job_list *list, struct vmi_error *error)
{
    if (source->server) {
        struct vmi_writer request = {0}, answer = {0};
        write_query(&request, query);
        vmi_status status = ask(source, REQUEST_FIND, &request, &answer, error);
        if (status == VMI_OK && !read_list(vmi_reader_of(answer.bytes, answer.size), list))
            status = fail_malformed(source, error);
        vmi_writer_free(&answer);
        return status;
    }
    struct vmi_store *store = NULL;
    vmi_status status = vmi_store_open(source->file, VMI_STORE_EXISTING, &store, error);
    if (status == VMI_OK)
        status = vmi_store_find(store, query, list, error);
    vmi_store_close(store);
    return status;
}

vmi_status vmi_source_load(const struct vmi_profile_source *source, const struct vmi_query *query,
                           struct vmi_profile *profile, struct vmi_error *error)
{
    if (source->server) {
        struct vmi_writer request = {0}, answer = {0};
        write_query(&request, query);
        vmi_status status = ask(source, REQUEST_LOAD, &request, &answer, error);
        struct vmi_reader reader = vmi_reader_of(answer.bytes, answer.size);
        if (status == VMI_OK && !vmi_profile_read(&reader, profile))
            status = fail_malformed(source, error);
        vmi_writer_free(&answer);
        return status;
    }
    struct vmi_store *store = NULL;
    vmi_status status = vmi_store_open(source->file, VMI_STORE_EXISTING, &store, error);
    if (status == VMI_OK)
        status = vmi_store_load(store, query, profile, error);
    vmi_store_close(store);
    return status;
}
