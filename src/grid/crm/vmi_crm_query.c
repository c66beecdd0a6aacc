#include "grid/crm/job_record.h"
#include "grid/messages.h"
#include "grid/uplink.h"
#include "net/control/loop.h"
#include "profile/escape.h"
#include "util/base.h"
#include "util/log.h"
#include "util/options.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum { OPTION_CRM, OPTION_SECRET, OPTION_JOBS, OPTION_JSON, OPTION_COUNT };
enum { SILENCE_SECONDS = 30 };

static const struct vmi_option options[] = {
    {"grid-crm", "HOST[:PORT]", "The CRM to ask (default port: 7777)", OPTION_CRM},
    {"grid-secret secret", "FILE", "The shared secret (default: ~/.vmi/secret)", OPTION_SECRET},
    {"jobs", "", "List your jobs and their events, instead of the allocators", OPTION_JOBS},
    {"json", "", "Print JSON", OPTION_JSON},
};

static const struct vmi_command command = {
    "vmi_crm_query", "-grid-crm HOST[:PORT] [options]",
    "Lists a CRM's allocators, or the jobs that were started with your secret.", options,
    VMI_COUNT_OF(options)};

struct query {
    struct event_base *base;
    struct vmi_uplink *uplink;
    struct event *silence;
    bool jobs, has_items;
    json_t *json; /* the list so far, if JSON is wanted */
};

static void print_text(const char *before, const char *text)
{
    fputs(before, stdout);
    vmi_print_plain(stdout, text);
}

static void print_allocator(const struct query *query, struct vmi_reader *body)
{
    const char *name = vmi_read_text(body), *version = vmi_read_text(body);
    if (query->json) {
        json_array_append_new(query->json, json_pack("{so so}", "name", vmi_json_text(name),
                                                     "version", vmi_json_text(version)));
        return;
    }
    print_text("", name);
    print_text("\t", version);
    putchar('\n');
}

static void print_job(const struct query *query, struct vmi_reader *body)
{
    struct vmi_job_record job;
    body->failed = !vmi_job_record_read(*body, &job);
    if (body->failed)
        return;
    bool has_ended = job.state == VMI_JOB_FINISHED || job.state == VMI_JOB_FAILED;
    if (query->json) {
        json_array_append_new(query->json,
                              json_pack("{sI so ss si si si so* so s[]}", "id", (json_int_t) job.id,
                                        "key", vmi_json_text(job.key), "state",
                                        vmi_job_state_name(job.state), "joined", job.joined,
                                        "ranks", job.ranks, "sites", job.site_count, "exit_code",
                                        has_ended ? json_integer(job.exit_code) : NULL, "command",
                                        vmi_json_text(job.command), "events"));
        return;
    }
    printf("job %" PRIu64, job.id);
    print_text("  ", job.key);
    printf("  %s  ranks %u of %u  sites %u", vmi_job_state_name(job.state), job.joined, job.ranks,
           job.site_count);
    if (has_ended)
        printf("  exit code %d", job.exit_code);
    print_text("  ", job.command);
    putchar('\n');
}

static void print_event(const struct query *query, struct vmi_reader *body)
{
    time_t seconds = (time_t) vmi_read_u64(body);
    struct tm parts = {0};
    char date[64];
    gmtime_r(&seconds, &parts);
    strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%SZ", &parts);
    const char *text = vmi_read_text(body);
    if (query->json) {
        json_t *job = json_array_get(query->json, json_array_size(query->json) - 1);
        json_array_append_new(json_object_get(job, "events"),
                              json_pack("{ss so}", "time", date, "text", vmi_json_text(text)));
        return;
    }
    printf("    %s", date);
    print_text("  ", text);
    putchar('\n');
}

static void print_end(const struct query *query)
{
    if (query->json) {
        vmi_print_json(stdout, query->json, JSON_INDENT(2));
        putchar('\n');
    } else if (!query->has_items)
        puts("The CRM has no jobs of this secret.");
    event_base_loopbreak(query->base);
}

static void take_message(void *context, uint16_t type, struct vmi_reader *body)
{
    struct query *query = context;
    vmi_event_after(query->silence, SILENCE_SECONDS * VMI_SECOND);
    query->has_items |= type == VMI_CRM_ALLOCATOR || type == VMI_CRM_JOB;
    if (type == VMI_CRM_ALLOCATOR) {
        print_allocator(query, body);
    } else if (type == VMI_CRM_JOB) {
        print_job(query, body);
    } else if (type == VMI_CRM_EVENT) {
        print_event(query, body);
    } else if (type == VMI_CRM_LIST_END) {
        print_end(query);
        vmi_uplink_close(query->uplink);
    } else if (type == VMI_CRM_FAILED) {
        vmi_read_u32(body);
        vmi_fatal("%s", vmi_read_text(body));
    } else if (type == VMI_CRM_FULL) {
        vmi_fatal(VMI_CRM_FULL_TEXT);
    }
    if (body->failed)
        vmi_fatal("the CRM sent a malformed message");
}

static void ask(void *context)
{
    struct query *query = context;
    vmi_event_after(query->silence, SILENCE_SECONDS * VMI_SECOND);
    vmi_uplink_send(query->uplink, query->jobs ? VMI_CRM_LIST_JOBS : VMI_CRM_LIST_ALLOCATORS,
                    &(struct vmi_writer){0});
}

static void end(VMI_UNUSED void *context, const char *reason)
{
    if (reason)
        vmi_fatal("%s", reason);
}

static void give_up(VMI_UNUSED void *context)
{
    vmi_fatal("the CRM has said nothing for %d s", SILENCE_SECONDS);
}
VMI_EVENT_CALLBACK(give_up)

static void parse(int argc, char **argv, const char **values, struct vmi_host_port *crm)
{
    struct vmi_option_match match;
    struct vmi_error error;
    int index = 1;
    while (vmi_options_next(&command, argc, argv, &index, &match))
        values[match.option->id] = match.option->arguments[0] ? match.values[0] : "";
    if (index < argc)
        vmi_usage_error(&command, "unexpected \"%s\"; see %s -help", argv[index], command.name);
    if (!values[OPTION_CRM])
        vmi_usage_error(&command, "name the CRM with -grid-crm HOST[:PORT]");
    if (vmi_service_host_port_parse("-grid-crm", values[OPTION_CRM], VMI_CRM_PORT, crm, &error) !=
        VMI_OK)
        vmi_usage_error(&command, "%s", error.text);
}

int main(int argc, char **argv)
{
    const char *values[OPTION_COUNT] = {0};
    struct vmi_host_port crm;
    struct vmi_secret secret;
    struct vmi_error error;
    vmi_log_start(command.name, VMI_LOG_ALWAYS);
    parse(argc, argv, values, &crm);
    if (vmi_secret_load(values[OPTION_SECRET], &secret, &error) != VMI_OK)
        vmi_fatal("%s", error.text);
    struct query query = {event_base_new(), .jobs = values[OPTION_JOBS] != NULL,
                          .json = values[OPTION_JSON] ? json_array() : NULL};
    if (!query.base)
        vmi_fatal("cannot make an event loop");
    query.silence = vmi_event_new(query.base, -1, 0, give_up_event, NULL);
    query.uplink = vmi_uplink_start(&(struct vmi_uplink_setup){
        query.base, "the CRM", &vmi_crm_protocol, crm, &secret, .context = &query, .connected = ask,
        .message = take_message, .ended = end});
    event_base_dispatch(query.base);
    vmi_uplink_free(query.uplink);
    vmi_event_free(&query.silence);
    event_base_free(query.base);
    if (fflush(stdout) != 0 || ferror(stdout))
        vmi_fatal("cannot write the list: %s", strerror(errno));
    return 0;
}
