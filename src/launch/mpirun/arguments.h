/* mpirun's command line. */
#ifndef VMI_LAUNCH_MPIRUN_ARGUMENTS_H
#define VMI_LAUNCH_MPIRUN_ARGUMENTS_H

#include "grid/subjob/subjob.h"
#include "launch/control.h"
#include "launch/hosts.h"
#include "util/options.h"

enum debugger { DEBUGGER_NONE, DEBUGGER_GDB, DEBUGGER_TOTALVIEW };

struct arguments {
    /* One for each part between colons. A count of 0 was not given. */
    struct vmi_program *programs;
    struct vmi_hosts **host_lists; /* a part shares the list of the one before; NULL: the default */
    uint32_t program_count;

    struct vmi_words settings; /* -genv and -x */
    uint32_t ranks_per_host;   /* 0: as the slots say */
    enum vmi_binding binding;
    enum debugger debugger;
    const char *remote_shell, *profile_server;
    bool label_lines, force_shell, preload;
    uint64_t timeout, sync_timeout, grace; /* seconds; the first two are 0 for none */
    struct vmi_config config;
    bool in_grid;
    struct vmi_subjob_request grid; /* the fields that are options */
};

/* Every option, for a tool that passes them on. */
const struct vmi_option *arguments_options(size_t *count);

/* Puts the tunables into the environment, too. Bad arguments end the process with 2. */
void arguments_parse(const char *name, int argc, char **argv, struct arguments *arguments);

#endif
