/* mpirun's command line. */
#ifndef VMI_LAUNCH_MPIRUN_ARGUMENTS_H
#define VMI_LAUNCH_MPIRUN_ARGUMENTS_H

#include "grid/subjob/subjob.h"
#include "launch/control.h"
#include "launch/hosts.h"

enum debugger { DEBUGGER_NONE, DEBUGGER_GDB, DEBUGGER_TOTALVIEW };

/* As in MPICH, whose MPI_UNIVERSE_SIZE then has no value. */
#define UNIVERSE_WITHOUT_LIMIT ((uint32_t) -2)

/* Patterns are as pattern.h says, or NULL. */
struct output_options {
    const char *label, *files[VMI_STREAMS];
    bool labels_rank, tags, stamps, merges;
    bool copies[VMI_STREAMS]; /* what goes to a file is shown as well */
    bool lists_exit_codes, watches;
};

struct start_options {
    enum { START_AS_FITS, START_ALWAYS_BY_SHELL, START_ALWAYS_BY_SRUN, START_ALWAYS_HERE } choice;
    const char *shell_name, *srun;
    struct vmi_words shell; /* what comes before the host */
    const char *prefix;     /* NULL: as on this host */
};

struct file_options {
    struct vmi_words staged, patterns; /* -stage and -collect */
};

/* A line of the grid file. Texts that were not given are NULL. */
struct site_plan {
    const char *name, *place; /* FILE:LINE */
    const char *login, *remote_shell, *prefix;
    const char *directory, *remote_directory; /* as given, and with ~ as a login starts there */
    struct vmi_words login_shell, submit;
    struct file_options files;
    bool has_standing_gateway;
    struct vmi_config config;
    struct vmi_words variables, arguments; /* for the site's mpirun */
};

struct grid_plan {
    struct site_plan *sites;
    uint32_t site_count;
    struct vmi_words command; /* the first program's */
};

struct arguments {
    /* One for each part between colons. A count of 0 was not given. */
    struct vmi_program *programs;
    struct vmi_hosts **host_lists; /* a part shares the list of the one before; NULL: the default */
    uint32_t program_count;

    struct vmi_words settings; /* -genv and -x */
    struct vmi_inheritance inheritance;
    uint32_t ranks_per_host, universe_size; /* 0: as the slots say */
    struct vmi_policy policy;
    struct output_options output;
    struct start_options start;
    struct file_options files;
    enum debugger debugger;
    const char *profile_server;
    bool preload;
    uint64_t timeout, sync_timeout, grace; /* seconds; the first two are 0 for none */
    struct vmi_config config;
    bool in_grid;
    struct vmi_subjob_request grid; /* the fields that are options */
    /* With -grid. There are then no programs, and only what the front needs is set. */
    struct grid_plan *plan;
};

/* Puts the tunables into the environment, too. Bad arguments end the process with 2. */
void arguments_parse(const char *name, int argc, char **argv, bool is_of_site,
                     struct arguments *arguments);

#endif
