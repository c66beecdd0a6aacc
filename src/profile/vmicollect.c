/* vmicollect: finds jobs in a profile store, and prints, lists or prunes them. */
#include "profile/date.h"
#include "profile/export.h"
#include "profile/service.h"
#include "util/base.h"
#include "util/log.h"
#include "util/options.h"

#include <errno.h>
#include <string.h>

enum {
    OPTION_PROGRAM,
    OPTION_DATES,
    OPTION_BEFORE,
    OPTION_JOB,
    OPTION_ARGUMENTS,
    OPTION_RANKS,
    OPTION_USER,
    OPTION_SERVER,
    OPTION_SECRET,
    OPTION_DATABASE,
    OPTION_FORMAT,
    OPTION_OUTPUT,
    OPTION_LIST,
    OPTION_PRUNE,
    OPTION_KEEP,
};

static const struct vmi_option options[] = {
    {"p program", "PROGRAM", "Jobs of this program: its name, or its path as typed",
     OPTION_PROGRAM},
    {"d dates", "START END", "Jobs started from START to END, both included", OPTION_DATES},
    {"before", "DATE", "Jobs started before DATE", OPTION_BEFORE},
    {"j job", "JOBID", "The job with this id, or last for the newest match", OPTION_JOB},
    {"a arguments", "ARGS", "Jobs with exactly these arguments, as -list shows them",
     OPTION_ARGUMENTS},
    {"n np", "NP", "Jobs of this many ranks", OPTION_RANKS},
    {"u user", "USER", "Jobs of this user", OPTION_USER},
    {"h server", "HOST[:PORT]", "Ask a vmiprofile server (port 7778)", OPTION_SERVER},
    {"secret grid-secret", "FILE", "The server's secret (default ~/.vmi/secret)", OPTION_SECRET},
    {"db", "FILE", "The store (default $VMI_PROFILE_DB, or ~/.local/state/vmi/profile.db)",
     OPTION_DATABASE},
    {"format", "pajek|csv|json|html|text", "What to write (default by the name of -o, or pajek)",
     OPTION_FORMAT},
    {"o output", "FILE", "Write to FILE, not to standard output", OPTION_OUTPUT},
    {"list", "", "List the matches even if there is only one", OPTION_LIST},
    {"prune", "", "Delete the matches from the store", OPTION_PRUNE},
    {"keep", "N", "With -prune, spare the N newest matches", OPTION_KEEP},
};

static const struct vmi_command command = {
    "vmicollect", "[OPTION...]",
    "Prints the communication graph of one profiled job, or lists the jobs when several match.",
    options, VMI_COUNT_OF(options)};

static const struct format {
    const char *names;
    void (*print_job)(FILE *output, const struct vmi_profile *profile);
    void (*print_list)(FILE *output, const struct vmi_job_list *list);
} formats[] = {
    {"pajek net", vmi_export_pajek, vmi_export_list_text},
    {"csv", vmi_export_csv, vmi_export_list_csv},
    {"json", vmi_export_json, vmi_export_list_json},
    {"html htm", vmi_export_html, vmi_export_list_text},
    {"text", vmi_export_text, vmi_export_list_text},
};

struct request {
    struct vmi_query query;
    struct vmi_profile_source source;
    const struct format *format;
    const char *output;
    unsigned given; /* a bit for each option */
};

static bool has(const struct request *request, unsigned option)
{
    return request->given >> option & 1;
}

static const struct format *find_format(const char *name)
{
    for (size_t i = 0; i < VMI_COUNT_OF(formats); i++)
        if (vmi_word_index(formats[i].names, name, strlen(name), true) >= 0)
            return &formats[i];
    return NULL;
}

/* 0 would mean no bound to a query. */
static int64_t microseconds_of(time_t seconds)
{
    return VMI_MAX((int64_t) seconds * 1000000, 1);
}

static vmi_status take_dates(const char *first, const char *last, struct vmi_query *query,
                             struct vmi_error *error)
{
    struct vmi_period start, end = {0};
    time_t now = time(NULL);
    if (vmi_date_parse(first, now, &start, error) != VMI_OK ||
        (last && vmi_date_parse(last, now, &end, error) != VMI_OK))
        return VMI_INVALID;
    if (last && end.until <= start.from)
        return vmi_fail(error, VMI_INVALID, "END, \"%s\", is before START, \"%s\"", last, first);
    int64_t until = microseconds_of(last ? end.until : start.from);
    query->until = query->until ? VMI_MIN(query->until, until) : until;
    if (last)
        query->from = microseconds_of(start.from);
    return VMI_OK;
}

static vmi_status take_count(const char *text, uint64_t least, uint32_t *count,
                             struct vmi_error *error)
{
    uint64_t value = 0;
    vmi_status status = vmi_parse_count(text, least, INT32_MAX, &value, error);
    *count = (uint32_t) value;
    return status;
}

static vmi_status take_option(const struct vmi_option_match *match, struct request *request,
                              struct vmi_error *error)
{
    const char *value = match->values[0];
    const char **const texts[VMI_COUNT_OF(options)] = {
        [OPTION_PROGRAM] = &request->query.program,
        [OPTION_ARGUMENTS] = &request->query.arguments,
        [OPTION_USER] = &request->query.user,
        [OPTION_SERVER] = &request->source.server,
        [OPTION_SECRET] = &request->source.secret_file,
        [OPTION_DATABASE] = &request->source.file,
        [OPTION_OUTPUT] = &request->output,
    };
    switch (match->option->id) {
    case OPTION_DATES:
    case OPTION_BEFORE:
        return take_dates(value, match->values[1], &request->query, error);
    case OPTION_JOB:
        request->query.limit = 1;
        return vmi_job_id_parse(value, &request->query.id, error);
    case OPTION_RANKS:
        return take_count(value, 1, &request->query.size, error);
    case OPTION_KEEP:
        return take_count(value, 0, &request->query.skip, error);
    case OPTION_FORMAT:
        request->format = find_format(value);
        if (!request->format)
            return vmi_fail(error, VMI_INVALID, "\"%s\" is not one of pajek|csv|json|html|text",
                            value);
        return VMI_OK;
    default:
        if (texts[match->option->id])
            *texts[match->option->id] = value;
        return VMI_OK;
    }
}

static void check_combination(struct request *request)
{
    const unsigned selectors = (1U << (OPTION_USER + 1)) - 1;
    if (has(request, OPTION_SERVER) && has(request, OPTION_DATABASE))
        vmi_usage_error(&command, "give -h or -db, not both");
    if (!has(request, OPTION_DATABASE) && !has(request, OPTION_PRUNE))
        request->source.server = vmi_profile_server(request->source.server);
    if (has(request, OPTION_SECRET) && !request->source.server)
        vmi_usage_error(&command, "-secret is for a server; name one with -h");
    if (!has(request, OPTION_PRUNE)) {
        if (has(request, OPTION_KEEP))
            vmi_usage_error(&command, "-keep needs -prune");
        return;
    }
    if (has(request, OPTION_SERVER))
        vmi_usage_error(&command, "-prune works on a file; run it on the server's host, with -db");
    if (has(request, OPTION_LIST) || has(request, OPTION_FORMAT) || has(request, OPTION_OUTPUT))
        vmi_usage_error(&command, "-prune takes no -list, -format or -o");
    if (!(request->given & selectors) && !has(request, OPTION_KEEP))
        vmi_usage_error(&command, "say what to prune, as in -before \"30 days ago\" or -keep 100; "
                                  "-keep 0 deletes everything");
}

static void parse(int argc, char **argv, struct request *request)
{
    int index = 1;
    struct vmi_option_match match;
    while (vmi_options_next(&command, argc, argv, &index, &match)) {
        struct vmi_error error;
        const char *names = match.option->names;
        request->given |= 1U << match.option->id;
        if (take_option(&match, request, &error) != VMI_OK)
            vmi_usage_error(&command, "-%.*s: %s", (int) strcspn(names, " "), names, error.text);
    }
    if (index < argc)
        vmi_usage_error(&command, "unexpected \"%s\"; quote a value that has spaces", argv[index]);
    check_combination(request);
    const char *extension = request->output ? strrchr(request->output, '.') : NULL;
    if (!request->format && extension)
        request->format = find_format(extension + 1);
    if (!request->format)
        request->format = &formats[0];
}

static vmi_status prune(const struct request *request, struct vmi_error *error)
{
    struct vmi_store *store = NULL;
    size_t removed = 0;
    vmi_status status = vmi_store_open(request->source.file, VMI_STORE_EXISTING, &store, error);
    if (status == VMI_OK)
        status = vmi_store_prune(store, &request->query, &removed, error);
    if (status == VMI_OK)
        printf("Deleted %zu job%s from %s.\n", removed, removed == 1 ? "" : "s",
               vmi_store_path(store));
    vmi_store_close(store);
    return status;
}

/* Prints the profile, or without one the list. */
static vmi_status print(const struct request *request, const struct vmi_profile *profile,
                        const struct vmi_job_list *list, struct vmi_error *error)
{
    /* A list that was not asked for must not replace a report. */
    const char *file = profile || has(request, OPTION_LIST) ? request->output : NULL;
    FILE *output = file ? fopen(file, "w") : stdout;
    if (output && profile)
        request->format->print_job(output, profile);
    else if (output)
        request->format->print_list(output, list);
    if (!output || (ferror(output) | fclose(output)) != 0)
        return vmi_fail(error, VMI_FAILED, "cannot write %s: %s", file ? file : "the output",
                        strerror(errno));
    if (request->output && !file)
        return vmi_fail(error, VMI_INVALID, "%s was not written", request->output);
    return VMI_OK;
}

static vmi_status collect(const struct request *request, struct vmi_error *error)
{
    struct vmi_job_list list = {0};
    struct vmi_profile profile = {0};
    vmi_status status = vmi_source_find(&request->source, &request->query, &list, error);
    if (status != VMI_OK)
        return status;
    if (list.count == 0) {
        status = vmi_fail(error, VMI_NOT_FOUND, "no job matches; vmicollect -list shows them all");
    } else if (list.count > 1 || has(request, OPTION_LIST)) {
        if (!has(request, OPTION_LIST))
            vmi_log(VMI_LOG_ALWAYS, "%zu jobs match; choose one with -j JOBID or -j last",
                    list.count);
        status = print(request, NULL, &list, error);
    } else {
        status = vmi_source_load(&request->source, &(struct vmi_query){.id = list.jobs[0].id},
                                 &profile, error);
        if (status == VMI_OK)
            status = print(request, &profile, NULL, error);
    }
    vmi_profile_free(&profile);
    vmi_job_list_free(&list);
    return status;
}

int main(int argc, char **argv)
{
    struct request request = {0};
    struct vmi_error error;
    vmi_log_start(command.name, 0);
    parse(argc, argv, &request);
    vmi_status status =
        has(&request, OPTION_PRUNE) ? prune(&request, &error) : collect(&request, &error);
    if (status != VMI_OK)
        vmi_fatal("%s", error.text);
    return 0;
}
