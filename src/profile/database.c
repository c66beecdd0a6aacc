#include "profile/database.h"

#include "util/account.h"
#include "util/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { QUICK_BUSY_MILLISECONDS = 4000, BUSY_MILLISECONDS = 20000 };

#define OF_JOB "job INTEGER NOT NULL REFERENCES jobs(id) ON DELETE CASCADE, "

static const char schema[] =
    "CREATE TABLE jobs(id INTEGER PRIMARY KEY, user TEXT, program TEXT, arguments TEXT,"
    " started_microseconds INTEGER, wall_microseconds INTEGER, ranks INTEGER, reported INTEGER,"
    " exit_code INTEGER, program_name TEXT);"
    "CREATE INDEX jobs_by_start ON jobs(started_microseconds);"
    "CREATE TABLE sites(" OF_JOB "site INTEGER, name TEXT, tunables TEXT,"
    " PRIMARY KEY(job, site)) WITHOUT ROWID;"
    "CREATE TABLE hosts(" OF_JOB "host INTEGER, name TEXT, site INTEGER,"
    " PRIMARY KEY(job, host)) WITHOUT ROWID;"
    "CREATE TABLE ranks(" OF_JOB "rank INTEGER, host INTEGER, reported INTEGER,"
    " PRIMARY KEY(job, rank)) WITHOUT ROWID;"
    "CREATE TABLE counters(" OF_JOB "rank INTEGER, name TEXT, value INTEGER,"
    " PRIMARY KEY(job, rank, name)) WITHOUT ROWID;"
    "CREATE TABLE traffic(" OF_JOB "sender INTEGER, receiver INTEGER, device INTEGER,"
    " origin INTEGER, path INTEGER, bucket INTEGER, messages INTEGER, bytes INTEGER,"
    " PRIMARY KEY(job, sender, receiver, device, origin, path, bucket)) WITHOUT ROWID;"
    "PRAGMA user_version = 1;";

static const char upgrade[] =
    "ALTER TABLE jobs ADD recorded INTEGER;"
    "ALTER TABLE jobs ADD partial INTEGER;"
    "UPDATE jobs SET recorded = reported, partial = reported < ranks;"
    "ALTER TABLE ranks ADD recorded INTEGER;"
    "ALTER TABLE ranks ADD nanoseconds INTEGER DEFAULT 0;"
    "UPDATE ranks SET recorded = reported;"
    "CREATE TABLE waits(" OF_JOB "rank INTEGER, call TEXT, site INTEGER, nanoseconds INTEGER,"
    " count INTEGER, PRIMARY KEY(job, rank, call, site)) WITHOUT ROWID;"
    "CREATE TABLE links(" OF_JOB "sender INTEGER, receiver INTEGER, trunks INTEGER,"
    " round_trip_nanoseconds INTEGER, bytes INTEGER, busy_nanoseconds INTEGER, resumes INTEGER,"
    " PRIMARY KEY(job, sender, receiver)) WITHOUT ROWID;"
    "PRAGMA user_version = 2;";

void vmi_sql_fail(struct vmi_store *store, const char *cause)
{
    if (!store->failed)
        vmi_error_set(&store->failure, "%s: %s", store->path, cause);
    store->failed = true;
}

static void check(struct vmi_store *store, int result)
{
    if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE)
        return;
    int system_error = sqlite3_system_errno(store->database);
    const char *cause = sqlite3_errmsg(store->database);
    struct vmi_error explained;
    if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB)
        vmi_error_set(&explained, "%s; move it away to start a new store", cause);
    else if ((result == SQLITE_CANTOPEN || result == SQLITE_IOERR) && system_error)
        vmi_error_set(&explained, "%s (%s)", cause, strerror(system_error));
    else
        vmi_error_set(&explained, "%s", cause);
    vmi_sql_fail(store, explained.text);
}

static void execute(struct vmi_store *store, const char *sql)
{
    if (!store->failed)
        check(store, sqlite3_exec(store->database, sql, NULL, NULL, NULL));
}

void vmi_sql_begin(struct vmi_store *store, bool to_write)
{
    execute(store, to_write ? "BEGIN IMMEDIATE" : "BEGIN");
}

vmi_status vmi_sql_end(struct vmi_store *store, struct vmi_error *error)
{
    execute(store, "COMMIT");
    if (!store->failed)
        return VMI_OK;
    if (store->database && !sqlite3_get_autocommit(store->database))
        sqlite3_exec(store->database, "ROLLBACK", NULL, NULL, NULL);
    store->failed = false;
    return vmi_fail(error, VMI_FAILED, "%s", store->failure.text);
}

sqlite3_stmt *vmi_sql_prepare(struct vmi_store *store, const char *sql)
{
    sqlite3_stmt *statement = NULL;
    if (!store->failed)
        check(store, sqlite3_prepare_v2(store->database, sql, -1, &statement, NULL));
    return statement;
}

void vmi_sql_bind(struct vmi_store *store, sqlite3_stmt *statement,
                  const struct vmi_sql_value *values, size_t count)
{
    sqlite3_reset(statement);
    for (int i = 0; (size_t) i < count && !store->failed; i++)
        check(store, values[i].text
                         ? sqlite3_bind_text(statement, i + 1, values[i].text, -1, SQLITE_STATIC)
                         : sqlite3_bind_int64(statement, i + 1, values[i].number));
}

bool vmi_sql_step(struct vmi_store *store, sqlite3_stmt *statement)
{
    if (store->failed)
        return false;
    int result = sqlite3_step(statement);
    check(store, result);
    return result == SQLITE_ROW;
}

const char *vmi_sql_text(sqlite3_stmt *statement, int column)
{
    const unsigned char *text = sqlite3_column_text(statement, column);
    return text ? (const char *) text : "";
}

static int read_number(struct vmi_store *store, const char *sql)
{
    sqlite3_stmt *statement = vmi_sql_prepare(store, sql);
    int number = vmi_sql_step(store, statement) ? sqlite3_column_int(statement, 0) : 0;
    sqlite3_finalize(statement);
    return number;
}

/* A new database is made as version 1 and upgraded, so that all of a version are alike. */
static vmi_status prepare_schema(struct vmi_store *store, const struct vmi_schema *wanted,
                                 struct vmi_error *error)
{
    int newest = wanted->upgrade ? 2 : 1, version = read_number(store, "PRAGMA user_version");
    if (version == 0)
        execute(store, "PRAGMA auto_vacuum = FULL"); /* so that pruning gives space back */
    vmi_sql_begin(store, version >= 0 && version < newest);
    version = read_number(store, "PRAGMA user_version");
    if (version == 0 && read_number(store, "SELECT count(*) FROM sqlite_master") > 0)
        vmi_sql_fail(store, wanted->other_kind);
    else if (version < 0 || version > newest)
        vmi_sql_fail(
            store, newest == 1 ? "its schema is not version 1, the only one that this release knows"
                               : "its schema is neither version 1 nor 2, which this release knows");
    if (version == 0)
        execute(store, wanted->tables);
    if (version < newest && wanted->upgrade)
        execute(store, wanted->upgrade);
    return vmi_sql_end(store, error);
}

/* So that an old store can be read where it cannot be written. The copy is a temporary file. */
static bool upgrade_a_copy(struct vmi_store *store, const struct vmi_schema *wanted)
{
    sqlite3 *original = store->database;
    check(store, sqlite3_open("", &store->database));
    sqlite3_backup *backup =
        store->failed ? NULL : sqlite3_backup_init(store->database, "main", original, "main");
    bool is_copied = backup && sqlite3_backup_step(backup, -1) == SQLITE_DONE;
    sqlite3_backup_finish(backup);
    sqlite3_close(original);
    if (!is_copied || prepare_schema(store, wanted, &(struct vmi_error){""}) != VMI_OK)
        return false;
    execute(store, "PRAGMA query_only = ON");
    return true;
}

static char *usual_path(void)
{
    const char *given = getenv("VMI_PROFILE_DB"), *state = getenv("XDG_STATE_HOME");
    if (given && *given)
        return vmi_text_copy(given);
    if (state && *state == '/')
        return vmi_text_format("%s/vmi/profile.db", state);
    return vmi_text_format("%s/.local/state/vmi/profile.db", vmi_user_home());
}

/* Arguments can hold secrets, so the store is private. SQLite would make it readable by all. */
static void make_file(struct vmi_store *store)
{
    if (strcmp(store->path, VMI_SQL_IN_MEMORY) == 0 || access(store->path, F_OK) == 0)
        return;
    int cause = 0;
    for (char *slash = store->path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(store->path, S_IRWXU) != 0 && errno != EEXIST && !cause)
            cause = errno;
        *slash = '/';
    }
    /* Unlike open and close, this cannot drop the locks of another connection in this process. */
    if (mknod(store->path, S_IFREG | S_IRUSR | S_IWUSR, 0) != 0 && errno == ENOENT && cause)
        vmi_sql_fail(store, strerror(cause));
}

vmi_status vmi_sql_open(const char *path, enum vmi_store_mode mode, const struct vmi_schema *wanted,
                        struct vmi_store **store, struct vmi_error *error)
{
    struct vmi_store *opened = vmi_allocate_zeroed(1, sizeof *opened);
    opened->path = path && *path ? vmi_text_copy(path) : usual_path();
    if (mode != VMI_STORE_EXISTING) {
        make_file(opened);
    } else if (access(opened->path, F_OK) != 0 && errno == ENOENT) {
        vmi_error_set(error, "there is no profile store at %s", opened->path);
        vmi_store_close(opened);
        return VMI_NOT_FOUND;
    }
    if (!opened->failed)
        check(opened, sqlite3_open_v2(opened->path, &opened->database,
                                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, NULL));
    if (!opened->failed)
        sqlite3_busy_timeout(opened->database,
                             mode == VMI_STORE_QUICK ? QUICK_BUSY_MILLISECONDS : BUSY_MILLISECONDS);
    /* The journal stays a rollback journal: a write-ahead log fails on an NFS home. */
    execute(opened, "PRAGMA synchronous = FULL");
    execute(opened, "PRAGMA foreign_keys = ON");
    bool is_old = wanted->upgrade && read_number(opened, "PRAGMA user_version") == 1;
    vmi_status status = prepare_schema(opened, wanted, error);
    if (status != VMI_OK && is_old && mode == VMI_STORE_EXISTING && upgrade_a_copy(opened, wanted))
        status = VMI_OK;
    if (status == VMI_OK)
        *store = opened;
    else
        vmi_store_close(opened);
    return status;
}

vmi_status vmi_store_open(const char *path, enum vmi_store_mode mode, struct vmi_store **store,
                          struct vmi_error *error)
{
    static const struct vmi_schema profiles = {schema, "this database is not a profile store",
                                               upgrade};
    return vmi_sql_open(path, mode, &profiles, store, error);
}

void vmi_store_close(struct vmi_store *store)
{
    if (!store)
        return;
    sqlite3_close(store->database);
    free(store->path);
    free(store);
}

const char *vmi_store_path(const struct vmi_store *store)
{
    return store->path;
}
