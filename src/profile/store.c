#include "profile/store.h"

#include "profile/database.h"
#include "util/base.h"
#include "util/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TEXT VMI_SQL_TEXT
#define NUMBER VMI_SQL_NUMBER
#define RUN(store, statement, ...)                                                                 \
    do {                                                                                           \
        const struct vmi_sql_value row[] = {__VA_ARGS__};                                          \
        vmi_sql_bind(store, statement, row, VMI_COUNT_OF(row));                                    \
        vmi_sql_step(store, statement);                                                            \
    } while (0)

/* Takes the parameters of prepare_query. The number 0 stands for a text that was not given. */
#define MATCHING_JOBS                                                                              \
    " FROM jobs WHERE (?1 = 0 OR id = ?1) AND (typeof(?2) != 'text' OR user = ?2)"                 \
    " AND (typeof(?3) != 'text' OR ?3 IN (program, program_name))"                                 \
    " AND (typeof(?4) != 'text' OR arguments = ?4) AND (?5 = 0 OR ranks = ?5)"                     \
    " AND (?6 = 0 OR started_microseconds >= ?6) AND (?7 = 0 OR started_microseconds < ?7)"        \
    " AND (?8 = 0 OR NOT partial)"                                                                 \
    " ORDER BY started_microseconds DESC LIMIT ?9 OFFSET ?10"

static void save_layout(struct vmi_store *store, const struct vmi_profile *profile)
{
    uint64_t id = profile->job.id;
    sqlite3_stmt *insert = vmi_sql_prepare(store, "INSERT INTO sites VALUES (?, ?, ?, ?)");
    for (uint32_t site = 0; site < profile->site_count; site++)
        RUN(store, insert, NUMBER(id), NUMBER(site), TEXT(profile->sites[site].name),
            TEXT(profile->sites[site].tunables));
    sqlite3_finalize(insert);
    insert = vmi_sql_prepare(store, "INSERT INTO hosts VALUES (?, ?, ?, ?)");
    for (uint32_t host = 0; host < profile->host_count; host++)
        RUN(store, insert, NUMBER(id), NUMBER(host), TEXT(profile->hosts[host].name),
            NUMBER(profile->hosts[host].site));
    sqlite3_finalize(insert);
}

static void save_ranks(struct vmi_store *store, const struct vmi_profile *profile)
{
    sqlite3_stmt *insert = vmi_sql_prepare(store, "INSERT INTO ranks VALUES (?, ?, ?, ?, ?, ?)");
    sqlite3_stmt *count = vmi_sql_prepare(store, "INSERT INTO counters VALUES (?, ?, ?, ?)");
    for (uint32_t number = 0; number < profile->job.size; number++) {
        const struct vmi_profile_rank *rank = &profile->ranks[number];
        RUN(store, insert, NUMBER(profile->job.id), NUMBER(number), NUMBER(rank->host),
            NUMBER(rank->reported), NUMBER(rank->recorded), NUMBER(rank->nanoseconds));
        for (size_t i = 0; i < VMI_COUNTER_COUNT; i++)
            if (vmi_counter_get(&rank->counters, i))
                RUN(store, count, NUMBER(profile->job.id), NUMBER(number),
                    TEXT(vmi_counter_kinds[i].name), NUMBER(vmi_counter_get(&rank->counters, i)));
    }
    sqlite3_finalize(insert);
    sqlite3_finalize(count);
}

static void save_flows(struct vmi_store *store, const struct vmi_profile *profile)
{
    sqlite3_stmt *insert = vmi_sql_prepare(
        store, "INSERT INTO traffic VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET"
               " messages = messages + excluded.messages, bytes = bytes + excluded.bytes");
    for (size_t i = 0; i < profile->flow_count; i++) {
        const struct vmi_flow *flow = &profile->flows[i];
        RUN(store, insert, NUMBER(profile->job.id), NUMBER(flow->sender), NUMBER(flow->receiver),
            NUMBER(flow->device), NUMBER(flow->origin), NUMBER(flow->path), NUMBER(flow->bucket),
            NUMBER(flow->tally.messages), NUMBER(flow->tally.bytes));
    }
    sqlite3_finalize(insert);
}

static void save_times(struct vmi_store *store, const struct vmi_profile *profile)
{
    sqlite3_stmt *insert = vmi_sql_prepare(
        store, "INSERT INTO waits VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET"
               " nanoseconds = nanoseconds + excluded.nanoseconds, count = count + excluded.count");
    for (size_t i = 0; i < profile->wait_count; i++) {
        const struct vmi_wait_tally *tally = &profile->waits[i].tally;
        RUN(store, insert, NUMBER(profile->job.id), NUMBER(profile->waits[i].rank),
            TEXT(tally->call), NUMBER(tally->site == VMI_ANY_SITE ? -1 : (int64_t) tally->site),
            NUMBER(tally->nanoseconds), NUMBER(tally->count));
    }
    sqlite3_finalize(insert);
    insert = vmi_sql_prepare(store, "INSERT INTO links VALUES (?, ?, ?, ?, ?, ?, ?, ?)");
    for (uint32_t i = 0; i < profile->trunks.count; i++) {
        const struct vmi_trunk_gauge *gauge = &profile->trunks.each[i];
        RUN(store, insert, NUMBER(profile->job.id), NUMBER(gauge->far_site), NUMBER(gauge->site),
            NUMBER(gauge->trunks), NUMBER(gauge->round_trip), NUMBER(gauge->bytes),
            NUMBER(gauge->busy), NUMBER(gauge->resumes));
    }
    sqlite3_finalize(insert);
}

/* False if the store already has as much of this job. */
static bool save_job(struct vmi_store *store, const struct vmi_job_summary *job)
{
    sqlite3_stmt *statement =
        vmi_sql_prepare(store, "DELETE FROM jobs WHERE id = ? AND (reported, recorded) < (?, ?)");
    RUN(store, statement, NUMBER(job->id), NUMBER(job->reported), NUMBER(job->recorded));
    sqlite3_finalize(statement);
    statement = vmi_sql_prepare(
        store, "INSERT OR IGNORE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
    RUN(store, statement, NUMBER(job->id), TEXT(job->user), TEXT(job->program),
        TEXT(job->arguments), NUMBER(job->started), NUMBER(job->wall_microseconds),
        NUMBER(job->size), NUMBER(job->reported), NUMBER(job->exit_code),
        TEXT(vmi_program_name(job->program)), NUMBER(job->recorded),
        NUMBER(vmi_job_is_partial(job)));
    sqlite3_finalize(statement);
    return !store->failed && sqlite3_changes(store->database) > 0;
}

vmi_status vmi_store_save(struct vmi_store *store, const struct vmi_profile *profile,
                          struct vmi_error *error)
{
    vmi_sql_begin(store, true);
    if (save_job(store, &profile->job)) {
        save_layout(store, profile);
        save_ranks(store, profile);
        save_flows(store, profile);
        save_times(store, profile);
    }
    return vmi_sql_end(store, error);
}

static sqlite3_stmt *prepare_query(struct vmi_store *store, const char *sql,
                                   const struct vmi_query *query)
{
    const struct vmi_sql_value values[] = {
        NUMBER(query->id),
        TEXT(query->user),
        TEXT(query->program),
        TEXT(query->arguments),
        NUMBER(query->size),
        NUMBER(query->from),
        NUMBER(query->until),
        NUMBER(query->complete_only),
        NUMBER(query->limit ? (int64_t) query->limit : -1),
        NUMBER(query->skip),
    };
    sqlite3_stmt *statement = vmi_sql_prepare(store, sql);
    vmi_sql_bind(store, statement, values, VMI_COUNT_OF(values));
    return statement;
}

static uint64_t number_at(sqlite3_stmt *statement, int column)
{
    return (uint64_t) sqlite3_column_int64(statement, column);
}

static uint32_t index_at(sqlite3_stmt *statement, int column)
{
    return (uint32_t) VMI_MIN(number_at(statement, column), UINT32_MAX);
}

static void find_jobs(struct vmi_store *store, const struct vmi_query *query,
                      struct vmi_job_list *list)
{
    *list = (struct vmi_job_list){0};
    size_t capacity = 0;
    sqlite3_stmt *rows = prepare_query(store, "SELECT *" MATCHING_JOBS, query);
    while (vmi_sql_step(store, rows)) {
        if (list->count == capacity) {
            capacity = 2 * capacity + 1;
            list->jobs = vmi_reallocate(list->jobs, capacity, sizeof *list->jobs);
        }
        list->jobs[list->count++] = (struct vmi_job_summary){
            .id = number_at(rows, 0),
            .user = vmi_text_copy(vmi_sql_text(rows, 1)),
            .program = vmi_text_copy(vmi_sql_text(rows, 2)),
            .arguments = vmi_text_copy(vmi_sql_text(rows, 3)),
            .started = sqlite3_column_int64(rows, 4),
            .wall_microseconds = number_at(rows, 5),
            .size = index_at(rows, 6),
            .reported = index_at(rows, 7),
            .exit_code = index_at(rows, 8),
            .recorded = index_at(rows, 10),
            .was_cut_short = number_at(rows, 11),
        };
    }
    sqlite3_finalize(rows);
}

void vmi_job_list_free(struct vmi_job_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        vmi_job_summary_free(&list->jobs[i]);
    free(list->jobs);
    *list = (struct vmi_job_list){0};
}

vmi_status vmi_store_find(struct vmi_store *store, const struct vmi_query *query,
                          struct vmi_job_list *list, struct vmi_error *error)
{
    vmi_sql_begin(store, false);
    find_jobs(store, query, list);
    vmi_status status = vmi_sql_end(store, error);
    if (status != VMI_OK)
        vmi_job_list_free(list);
    return status;
}

static void load_site(struct vmi_profile *profile, sqlite3_stmt *row)
{
    profile->sites =
        vmi_reallocate(profile->sites, profile->site_count + 1, sizeof *profile->sites);
    profile->sites[profile->site_count++] = (struct vmi_profile_site){
        vmi_text_copy(vmi_sql_text(row, 0)), vmi_text_copy(vmi_sql_text(row, 1))};
}

static void load_host(struct vmi_profile *profile, sqlite3_stmt *row)
{
    profile->hosts =
        vmi_reallocate(profile->hosts, profile->host_count + 1, sizeof *profile->hosts);
    profile->hosts[profile->host_count++] =
        (struct vmi_profile_host){vmi_text_copy(vmi_sql_text(row, 0)), index_at(row, 1)};
}

static void load_rank(struct vmi_profile *profile, sqlite3_stmt *row)
{
    uint32_t rank = index_at(row, 0);
    if (rank < profile->job.size)
        profile->ranks[rank] = (struct vmi_profile_rank){.host = index_at(row, 1),
                                                         .reported = number_at(row, 2),
                                                         .recorded = number_at(row, 3),
                                                         .nanoseconds = number_at(row, 4)};
}

static void load_counter(struct vmi_profile *profile, sqlite3_stmt *row)
{
    uint32_t rank = index_at(row, 0);
    const char *name = vmi_sql_text(row, 1);
    for (size_t i = 0; i < VMI_COUNTER_COUNT && rank < profile->job.size; i++)
        if (strcmp(name, vmi_counter_kinds[i].name) == 0)
            vmi_counter_set(&profile->ranks[rank].counters, i, number_at(row, 2));
}

static void load_flow(struct vmi_profile *profile, sqlite3_stmt *row)
{
    vmi_profile_add_flow(profile, &(struct vmi_flow){
                                      .sender = index_at(row, 0),
                                      .receiver = index_at(row, 1),
                                      .device = (uint8_t) number_at(row, 2),
                                      .origin = (uint8_t) number_at(row, 3),
                                      .path = (uint8_t) number_at(row, 4),
                                      .bucket = (uint8_t) number_at(row, 5),
                                      .tally = {number_at(row, 6), number_at(row, 7)},
                                  });
}

static void load_wait(struct vmi_profile *profile, sqlite3_stmt *row)
{
    /* index_at makes VMI_ANY_SITE of -1. */
    struct vmi_rank_wait wait = {index_at(row, 0),
                                 {"", index_at(row, 2), number_at(row, 3), number_at(row, 4)}};
    snprintf(wait.tally.call, sizeof wait.tally.call, "%s", vmi_sql_text(row, 1));
    vmi_profile_add_wait(profile, &wait);
}

static void load_link(struct vmi_profile *profile, sqlite3_stmt *row)
{
    vmi_trunk_gauges_add(&profile->trunks, &(struct vmi_trunk_gauge){
                                               .far_site = index_at(row, 0),
                                               .site = index_at(row, 1),
                                               .trunks = index_at(row, 2),
                                               .round_trip = number_at(row, 3),
                                               .bytes = number_at(row, 4),
                                               .busy = number_at(row, 5),
                                               .resumes = number_at(row, 6),
                                           });
}

static void load_details(struct vmi_store *store, struct vmi_profile *profile)
{
    static const struct {
        const char *sql;
        void (*load)(struct vmi_profile *profile, sqlite3_stmt *row);
    } tables[] = {
        {"SELECT name, tunables FROM sites WHERE job = ? ORDER BY site", load_site},
        {"SELECT name, site FROM hosts WHERE job = ? ORDER BY host", load_host},
        {"SELECT rank, host, reported, recorded, nanoseconds FROM ranks WHERE job = ?", load_rank},
        {"SELECT rank, name, value FROM counters WHERE job = ?", load_counter},
        {"SELECT sender, receiver, device, origin, path, bucket, messages, bytes FROM traffic"
         " WHERE job = ?",
         load_flow},
        {"SELECT rank, call, site, nanoseconds, count FROM waits WHERE job = ?", load_wait},
        {"SELECT sender, receiver, trunks, round_trip_nanoseconds, bytes, busy_nanoseconds, resumes"
         " FROM links WHERE job = ?",
         load_link},
    };
    const struct vmi_sql_value id = NUMBER(profile->job.id);
    if (profile->job.size > VMI_PROFILE_RANK_LIMIT)
        profile->job.size = 0;
    profile->ranks = vmi_allocate_zeroed(profile->job.size, sizeof *profile->ranks);
    for (size_t i = 0; i < VMI_COUNT_OF(tables); i++) {
        sqlite3_stmt *rows = vmi_sql_prepare(store, tables[i].sql);
        vmi_sql_bind(store, rows, &id, 1);
        while (vmi_sql_step(store, rows))
            tables[i].load(profile, rows);
        sqlite3_finalize(rows);
    }
    if (!vmi_profile_is_valid(profile))
        vmi_sql_fail(store, "the job's tables contradict each other");
}

vmi_status vmi_store_load(struct vmi_store *store, const struct vmi_query *query,
                          struct vmi_profile *profile, struct vmi_error *error)
{
    struct vmi_query newest = *query;
    newest.limit = 1;
    struct vmi_job_list list;
    *profile = (struct vmi_profile){0};
    vmi_sql_begin(store, false);
    find_jobs(store, &newest, &list);
    if (list.count) {
        profile->job = list.jobs[0];
        load_details(store, profile);
    }
    free(list.jobs);
    vmi_status status = vmi_sql_end(store, error);
    if (status != VMI_OK)
        vmi_profile_free(profile);
    else if (list.count == 0)
        return vmi_fail(error, VMI_NOT_FOUND, "no job in %s matches", store->path);
    return status;
}

vmi_status vmi_store_prune(struct vmi_store *store, const struct vmi_query *query, size_t *removed,
                           struct vmi_error *error)
{
    vmi_sql_begin(store, true);
    sqlite3_stmt *statement =
        prepare_query(store, "DELETE FROM jobs WHERE id IN (SELECT id" MATCHING_JOBS ")", query);
    vmi_sql_step(store, statement);
    sqlite3_finalize(statement);
    *removed = (size_t) sqlite3_changes(store->database);
    return vmi_sql_end(store, error);
}
