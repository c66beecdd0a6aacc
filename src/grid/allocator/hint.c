/* An allocator's URI, and what a subjob brings along for it. */
#include "grid/allocator/module.h"
#include "profile/graph.h"
#include "util/account.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/thread.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { HINT_VERSION = 1, EDGE_BYTES = 16, EDGE_LIMIT = 3000000 };
enum { SERVER_SECONDS = 2, LOOKUP_SECONDS = 5 };

struct vmi_words vmi_words_split(const char *name, const char *text)
{
    static const char separators[] = "?& \t";
    struct vmi_words words = {0};
    vmi_words_add(&words, name);
    char *copy = vmi_text_copy(text), *rest = NULL;
    for (char *word = strtok_r(copy, separators, &rest); word;
         word = strtok_r(NULL, separators, &rest))
        vmi_words_add(&words, word);
    free(copy);
    return words;
}

struct vmi_words vmi_words_of_uri(const char *uri)
{
    if (!uri || !*uri)
        uri = "default";
    int length = (int) strcspn(uri, ":?");
    char *name = vmi_text_format("%.*s", length, uri);
    struct vmi_words words = vmi_words_split(name, uri + length + (uri[length] != '\0'));
    free(name);
    return words;
}

const char *vmi_words_value(struct vmi_words words, const char *key)
{
    size_t length = strlen(key);
    for (size_t i = words.count; i-- > 1;)
        if (strncmp(words.items[i], key, length) == 0 && words.items[i][length] == '=')
            return words.items[i][length + 1] ? words.items[i] + length + 1 : NULL;
    return NULL;
}

vmi_status vmi_allocator_query(struct vmi_words uri, const char *program, const char *arguments,
                               uint32_t size, struct vmi_query *query, struct vmi_error *error)
{
    const char *id = vmi_words_value(uri, "jobid");
    *query = (struct vmi_query){.user = vmi_words_value(uri, "user"), .size = size};
    if (id && vmi_job_id_parse(id, &query->id, error) != VMI_OK)
        return VMI_INVALID;
    if (!id) {
        query->program = vmi_program_name(program);
        query->arguments = arguments;
    }
    query->complete_only = query->id == 0;
    return VMI_OK;
}

/* It outlives a thread that does not end. */
struct lookup {
    struct vmi_words uri;
    char *arguments;
    struct vmi_query query;
    struct vmi_profile_source source;
    vmi_status status;
    struct vmi_profile profile;
    struct vmi_error error;
};

static void *look_up(void *context)
{
    struct lookup *lookup = context;
    lookup->status =
        vmi_source_load(&lookup->source, &lookup->query, &lookup->profile, &lookup->error);
    if (lookup->status != VMI_OK && lookup->source.server &&
        vmi_source_load(&(struct vmi_profile_source){0}, &lookup->query, &lookup->profile,
                        &(struct vmi_error){""}) == VMI_OK)
        lookup->status = VMI_OK;
    return NULL;
}

static void write_traffic(const struct vmi_profile *profile, struct vmi_writer *hint)
{
    size_t count = 0;
    struct vmi_edge *edges = vmi_application_edges(profile, &count);
    if (count > EDGE_LIMIT) {
        vmi_log(VMI_LOG_ALWAYS, "warning: the earlier run's profile is too large to send to the "
                                "CRM; keep it on a profile server, and name that with host=");
    } else {
        vmi_write_u64(hint, profile->job.id);
        vmi_write_u64(hint, (uint64_t) profile->job.started);
        vmi_write_u32(hint, (uint32_t) count);
        for (size_t i = 0; i < count; i++) {
            vmi_write_u32(hint, edges[i].sender);
            vmi_write_u32(hint, edges[i].receiver);
            vmi_write_u64(hint, edges[i].bytes);
        }
    }
    free(edges);
}

/* False if the lookup is still in use. */
static bool write_earlier_run(struct lookup *lookup, struct vmi_writer *hint)
{
    struct vmi_error error;
    vmi_status status = vmi_thread_run_within(LOOKUP_SECONDS, look_up, lookup, &error);
    bool has_ended = status != VMI_TIMEOUT;
    if (status == VMI_OK) {
        status = lookup->status;
        error = lookup->error;
    }
    if (status == VMI_OK) {
        write_traffic(&lookup->profile, hint);
        vmi_profile_free(&lookup->profile);
    } else if (status == VMI_NOT_FOUND) {
        vmi_log(VMI_LOG_STARTUP, "no earlier run for the allocator: %s", error.text);
    } else {
        vmi_log(VMI_LOG_ALWAYS, "warning: cannot look for an earlier run's profile: %s",
                error.text);
    }
    return has_ended;
}

vmi_status vmi_allocator_write_hint(const char *uri, char *const *command, uint32_t job_size,
                                    const struct vmi_profile_source *source,
                                    struct vmi_writer *hint, struct vmi_error *error)
{
    struct lookup *lookup = vmi_allocate(sizeof *lookup);
    *lookup =
        (struct lookup){vmi_words_of_uri(uri), vmi_shell_join(command + 1), .source = *source};
    lookup->source.seconds = SERVER_SECONDS;
    struct vmi_error cause;
    vmi_status status = vmi_allocator_query(lookup->uri, command[0], lookup->arguments, job_size,
                                            &lookup->query, &cause);
    if (status == VMI_OK) {
        vmi_write_u8(hint, HINT_VERSION);
        vmi_write_text(hint, vmi_user_name());
        vmi_write_text(hint, command[0]);
        vmi_write_text(hint, lookup->arguments);
        const char *name = lookup->uri.items[0];
        if (strcasecmp(name, "default") != 0 && strcasecmp(name, "random") != 0 &&
            !vmi_words_value(lookup->uri, "host") && !write_earlier_run(lookup, hint))
            return VMI_OK;
    } else {
        vmi_error_set(error, "-allocator-uri: jobid: %s", cause.text);
    }
    free(lookup->arguments);
    vmi_words_free(&lookup->uri);
    free(lookup);
    return status;
}

/* NULL if they are malformed. */
static CRM_EDGE *read_edges(struct vmi_reader *hint, uint32_t size, size_t *count)
{
    *count = vmi_read_count(hint, EDGE_BYTES);
    CRM_EDGE *edges = vmi_allocate_zeroed(*count, sizeof *edges);
    for (size_t i = 0; i < *count; i++) {
        edges[i].sender = vmi_read_u32(hint);
        edges[i].receiver = vmi_read_u32(hint);
        edges[i].bytes = vmi_read_u64(hint);
        if (edges[i].sender >= size || edges[i].receiver >= size)
            hint->failed = true;
    }
    if (!hint->failed)
        return edges;
    free(edges);
    return NULL;
}

CRM_EDGE *vmi_allocator_read_hints(const struct vmi_allocator_request *request, CRM_JOB *job)
{
    CRM_EDGE *newest = NULL;
    uint64_t newest_start = 0;
    job->user = job->program = job->arguments = "";
    for (uint32_t i = 0; i < request->subjob_count; i++) {
        struct vmi_reader hint = request->subjobs[i].hint;
        if (vmi_read_u8(&hint) != HINT_VERSION)
            continue;
        const char *user = vmi_read_text(&hint);
        const char *program = vmi_read_text(&hint);
        const char *arguments = vmi_read_text(&hint);
        if (!*job->program) {
            job->user = user;
            job->program = program;
            job->arguments = arguments;
        }
        uint64_t id = vmi_read_u64(&hint);
        uint64_t start = vmi_read_u64(&hint);
        size_t count = 0;
        CRM_EDGE *edges = start > newest_start ? read_edges(&hint, job->size, &count) : NULL;
        if (!edges)
            continue;
        free(newest);
        job->edges = newest = edges;
        job->edge_count = count;
        job->profile_id = id;
        newest_start = start;
    }
    return newest;
}
