/* What the store's files share: SQL statements that remember their first failure, so that a
 * transaction runs all its steps and tests once. */
#ifndef VMI_PROFILE_DATABASE_H
#define VMI_PROFILE_DATABASE_H

#include "profile/store.h"

#include <sqlite3.h>

struct vmi_store {
    sqlite3 *database;
    char *path;
    bool failed;
    struct vmi_error failure;
};

struct vmi_schema {
    const char *tables;     /* the SQL that makes them, and sets user_version to 1 */
    const char *other_kind; /* the error for a database that holds something else */
    const char *upgrade;    /* NULL, or the SQL that turns version 1 into 2, and says so */
};

#define VMI_SQL_IN_MEMORY ":memory:"
/* Like vmi_store_open, for any tables. */
vmi_status vmi_sql_open(const char *path, enum vmi_store_mode mode, const struct vmi_schema *wanted,
                        struct vmi_store **store, struct vmi_error *error);

void vmi_sql_fail(struct vmi_store *store, const char *cause);
void vmi_sql_begin(struct vmi_store *store, bool to_write);
/* Commits, or after a failure rolls back and reports it. */
vmi_status vmi_sql_end(struct vmi_store *store, struct vmi_error *error);

/* NULL after a failure, which the calls below and sqlite3_finalize accept. */
sqlite3_stmt *vmi_sql_prepare(struct vmi_store *store, const char *sql);

/* A parameter: text, unless that is NULL. */
struct vmi_sql_value {
    const char *text;
    int64_t number;
};
#define VMI_SQL_TEXT(value)                                                                        \
    {                                                                                              \
        .text = (value)                                                                            \
    }
#define VMI_SQL_NUMBER(value)                                                                      \
    {                                                                                              \
        .number = (int64_t) (value)                                                                \
    }
void vmi_sql_bind(struct vmi_store *store, sqlite3_stmt *statement,
                  const struct vmi_sql_value *values, size_t count);
/* Whether there is another row. */
bool vmi_sql_step(struct vmi_store *store, sqlite3_stmt *statement);
const char *vmi_sql_text(sqlite3_stmt *statement, int column);

#endif
