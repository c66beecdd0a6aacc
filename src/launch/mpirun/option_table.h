/* mpirun's options. */
#ifndef VMI_LAUNCH_MPIRUN_OPTION_TABLE_H
#define VMI_LAUNCH_MPIRUN_OPTION_TABLE_H

#include "util/options.h"
#include "util/words.h"

enum option_id {
    /* Of one program. */
    RANKS,
    HOSTS,
    HOST_FILE,
    DIRECTORY,
    SEARCH_PATH,

    ENV,
    GLOBAL_ENV,
    EXPORT,
    ENV_ALL,
    ENV_NONE,
    ENV_LIST,
    GLOBAL_ENV_ALL,
    GLOBAL_ENV_NONE,
    GLOBAL_ENV_LIST,

    MAP_BY,
    BIND_TO,
    RANK_BY,
    RANKS_PER_HOST,
    RANKS_PER_PACKAGE,
    CPUS_PER_RANK,
    RANK_FILE,
    THREADS_AS_CPUS,
    REPORT_BINDINGS,
    OVERSUBSCRIBE,
    NO_OVERSUBSCRIBE,
    NO_LOCAL,
    ONE_PER_HOST,
    MAP_BY_NODE,
    MAP_BY_SLOT,
    MAP_BY_CORE,
    MAP_BY_SOCKET,
    BIND_TO_CORE,
    BIND_TO_SOCKET,
    BIND_TO_NONE,
    UNIVERSE_SIZE,

    LABEL,
    LABEL_PATTERN,
    TAG_OUTPUT,
    STAMP_OUTPUT,
    MERGE_OUTPUT,
    OUTPUT_PATTERN,
    ERROR_PATTERN,
    OUTPUT_FOLDER,
    OUTPUT_DIRECTIVES,
    WATCH,
    ALL_EXIT_CODES,

    REMOTE_SHELL,
    FORCE_SHELL,
    LAUNCHER,
    LAUNCHER_PROGRAM,
    PREFIX,

    STAGE,
    COLLECT,
    /* For -grid. */
    GRID_FILE,
    LOGIN,
    LOGIN_SHELL,
    SUBMIT,

    APP_FILE,
    MCA,
    QUIET,
    RUN_AS_ROOT,
    PRELOAD,
    SYNC_TIMEOUT,
    TIMEOUT,
    GRACE,
    VERBOSE_1,
    VERBOSE_2,
    VERBOSE_3,
    VERBOSE_4,
    DEBUGGER,
    TOTALVIEW,
    PROFILE_SERVER,
    GRID_SECRET,
    SITE,
    /* Each of these makes a grid job. */
    GRID_PROCS,
    GRID_CRM,
    GRID_KEY,
    GRID_ROOT,
    GRID_CHECK,
    ALLOCATOR,
    GATEWAY,
    GATEWAY_ADDRESS,
    FIRST_TUNABLE,
};

/* With a row for each tunable, from FIRST_TUNABLE on. */
const struct vmi_option *mpirun_options(size_t *count);
/* vmi_options_next, for a command that has these options. It allows for other launchers' forms. */
bool mpirun_option_next(const struct vmi_command *command, int count, char *const *words,
                        int *index, struct vmi_option_match *match);
/* Adds words that give the same match. */
void mpirun_option_write(const struct vmi_option_match *match, struct vmi_words *words);

#endif
