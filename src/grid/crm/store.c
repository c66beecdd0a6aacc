#include "grid/crm/store.h"

#include "profile/database.h"
#include "util/base.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { KEPT_JOBS = 2000 /* of each user */, KEPT_EVENTS = 600 /* of each job */ };

/* Twelve digits at most, since users type it. */
#define ID_LIMIT UINT64_C(999999999999)

#define TEXT VMI_SQL_TEXT
#define NUMBER VMI_SQL_NUMBER
#define STATEMENT(store, sql, ...)                                                                 \
    bound(store, sql, (const struct vmi_sql_value[]){__VA_ARGS__},                                 \
          VMI_COUNT_OF(((const struct vmi_sql_value[]){__VA_ARGS__})))

static const struct vmi_schema schema = {
    "CREATE TABLE grid_jobs(serial INTEGER PRIMARY KEY, user TEXT, id INTEGER, key TEXT,"
    " command TEXT, state INTEGER, ranks INTEGER, joined INTEGER, sites INTEGER,"
    " exit_code INTEGER, UNIQUE(user, id));"
    "CREATE INDEX jobs_by_user ON grid_jobs(user, serial);"
    "CREATE INDEX jobs_by_key ON grid_jobs(user, key);"
    "CREATE TABLE events(serial INTEGER PRIMARY KEY,"
    " job INTEGER NOT NULL REFERENCES grid_jobs(serial) ON DELETE CASCADE,"
    " time INTEGER, text TEXT);"
    "CREATE INDEX events_by_job ON events(job, serial);"
    "PRAGMA user_version = 1;",
    "this database is not the state of a CRM",
    NULL,
};

struct user_name {
    char text[2 * VMI_SECRET_ID_SIZE + 1];
};

static struct user_name name_of(const struct vmi_secret *user)
{
    struct user_name name = {""};
    vmi_hex(user->id, sizeof user->id, name.text);
    return name;
}

static sqlite3_stmt *bound(struct vmi_store *store, const char *sql,
                           const struct vmi_sql_value *values, size_t count)
{
    sqlite3_stmt *statement = vmi_sql_prepare(store, sql);
    vmi_sql_bind(store, statement, values, count);
    return statement;
}

/* Runs a statement to its end. Returns the number in its first row, or 0. */
static int64_t run(struct vmi_store *store, sqlite3_stmt *statement)
{
    int64_t number = vmi_sql_step(store, statement) ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_finalize(statement);
    return number;
}

static void commit_or_complain(struct vmi_store *store)
{
    struct vmi_error error;
    if (vmi_sql_end(store, &error) != VMI_OK)
        vmi_log(VMI_LOG_ALWAYS, "cannot keep the state: %s", error.text);
}

vmi_status vmi_crm_store_open(const char *directory, struct vmi_store **store,
                              struct vmi_error *error)
{
    char *path =
        directory ? vmi_text_format("%s/crm.db", directory) : vmi_text_copy(VMI_SQL_IN_MEMORY);
    struct vmi_store *opened = NULL;
    vmi_status status = vmi_sql_open(path, VMI_STORE_QUICK, &schema, &opened, error);
    free(path);
    if (status != VMI_OK)
        return status;
    vmi_sql_begin(opened, true);
    run(opened, STATEMENT(opened,
                          "INSERT INTO events(job, time, text) SELECT serial, ?,"
                          " 'the CRM was restarted' FROM grid_jobs WHERE state IN (?, ?)",
                          NUMBER(time(NULL)), NUMBER(VMI_JOB_WAITING), NUMBER(VMI_JOB_RUNNING)));
    run(opened, STATEMENT(opened, "UPDATE grid_jobs SET state = ? WHERE state IN (?, ?)",
                          NUMBER(VMI_JOB_LOST), NUMBER(VMI_JOB_WAITING), NUMBER(VMI_JOB_RUNNING)));
    status = vmi_sql_end(opened, error);
    if (status == VMI_OK)
        *store = opened;
    else
        vmi_store_close(opened);
    return status;
}

uint64_t vmi_crm_store_choose_id(struct vmi_store *store, const struct vmi_job_record *record)
{
    struct user_name user = name_of(record->user);
    vmi_sql_begin(store, false);
    uint64_t id = (uint64_t) run(
        store,
        STATEMENT(store,
                  "SELECT id FROM grid_jobs WHERE user = ? AND key = ? AND ranks = ?"
                  " AND state = ? AND joined < ranks ORDER BY serial DESC LIMIT 1",
                  TEXT(user.text), TEXT(record->key), NUMBER(record->ranks), NUMBER(VMI_JOB_LOST)));
    commit_or_complain(store);
    if (id != 0)
        return id;
    vmi_random(&id, sizeof id);
    return id % ID_LIMIT + 1;
}

static void prune(struct vmi_store *store, const char *user, int64_t job)
{
    run(store, STATEMENT(store,
                         "DELETE FROM events WHERE job = ?1 AND serial <= (SELECT serial FROM"
                         " events WHERE job = ?1 ORDER BY serial DESC LIMIT 1 OFFSET ?2)",
                         NUMBER(job), NUMBER(KEPT_EVENTS)));
    run(store,
        STATEMENT(store,
                  "DELETE FROM grid_jobs WHERE user = ?1 AND state NOT IN (?3, ?4)"
                  " AND serial <= (SELECT serial FROM grid_jobs WHERE user = ?1"
                  " ORDER BY serial DESC LIMIT 1 OFFSET ?2)",
                  TEXT(user), NUMBER(KEPT_JOBS), NUMBER(VMI_JOB_WAITING), NUMBER(VMI_JOB_RUNNING)));
}

void vmi_crm_store_save(struct vmi_store *store, const struct vmi_job_record *record,
                        const char *event)
{
    struct user_name user = name_of(record->user);
    vmi_sql_begin(store, true);
    int64_t job =
        run(store,
            STATEMENT(store,
                      "INSERT INTO grid_jobs(user, id, key, command, state, ranks, joined, sites,"
                      " exit_code) VALUES(?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT(user, id)"
                      " DO UPDATE SET state = ?5, joined = ?7, sites = ?8, exit_code = ?9"
                      " RETURNING serial",
                      TEXT(user.text), NUMBER(record->id), TEXT(record->key), TEXT(record->command),
                      NUMBER(record->state), NUMBER(record->ranks), NUMBER(record->joined),
                      NUMBER(record->site_count), NUMBER(record->exit_code)));
    run(store, STATEMENT(store, "INSERT INTO events(job, time, text) VALUES(?, ?, ?)", NUMBER(job),
                         NUMBER(time(NULL)), TEXT(event)));
    prune(store, user.text, job);
    commit_or_complain(store);
}

static void list_events(struct vmi_store *store, int64_t job, const struct vmi_crm_visitor *visitor)
{
    sqlite3_stmt *events = STATEMENT(
        store, "SELECT time, text FROM events WHERE job = ? ORDER BY serial", NUMBER(job));
    while (vmi_sql_step(store, events))
        visitor->event(visitor->context, sqlite3_column_int64(events, 0), vmi_sql_text(events, 1));
    sqlite3_finalize(events);
}

vmi_status vmi_crm_store_list(struct vmi_store *store, const struct vmi_secret *user,
                              const struct vmi_crm_visitor *visitor, struct vmi_error *error)
{
    struct user_name name = name_of(user);
    vmi_sql_begin(store, false);
    sqlite3_stmt *jobs = STATEMENT(store,
                                   "SELECT serial, id, key, command, state, ranks, joined, sites,"
                                   " exit_code FROM grid_jobs WHERE user = ? ORDER BY serial",
                                   TEXT(name.text));
    while (vmi_sql_step(store, jobs)) {
        visitor->job(visitor->context, &(struct vmi_job_record){
                                           .id = (uint64_t) sqlite3_column_int64(jobs, 1),
                                           .key = vmi_sql_text(jobs, 2),
                                           .command = vmi_sql_text(jobs, 3),
                                           .state = sqlite3_column_int(jobs, 4),
                                           .ranks = (uint32_t) sqlite3_column_int(jobs, 5),
                                           .joined = (uint32_t) sqlite3_column_int(jobs, 6),
                                           .site_count = (uint32_t) sqlite3_column_int(jobs, 7),
                                           .exit_code = sqlite3_column_int(jobs, 8),
                                       });
        list_events(store, sqlite3_column_int64(jobs, 0), visitor);
    }
    sqlite3_finalize(jobs);
    return vmi_sql_end(store, error);
}
