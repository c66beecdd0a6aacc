/* The MPIR process acquisition interface, through which a debugger finds the ranks. The debugger
 * reads and writes these symbols by name and needs their types, so this file is built with -g.
 *
 * MPIR_Breakpoint is called before any rank can leave MPI_Init, since that takes a fence through
 * this process. So the ranks need no gate, and a debugger may attach to only some of them. */
#include "launch/mpirun/launcher.h"

#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FOR_DEBUGGER __attribute__((used, visibility("default")))
#define UNDER_TOTALVIEW "MPIRUN_UNDER_TOTALVIEW"

enum { MPIR_DEBUG_SPAWNED = 1, MPIR_DEBUG_ABORTING = 2 };

typedef struct {
    const char *host_name;
    const char *executable_name;
    int pid;
} MPIR_PROCDESC;

FOR_DEBUGGER MPIR_PROCDESC *MPIR_proctable;
FOR_DEBUGGER int MPIR_proctable_size;
FOR_DEBUGGER volatile int MPIR_being_debugged;
FOR_DEBUGGER volatile int MPIR_debug_state;
FOR_DEBUGGER const char *MPIR_debug_abort_string;
FOR_DEBUGGER int MPIR_i_am_starter = 1;
FOR_DEBUGGER int MPIR_partial_attach_ok = 1;

void MPIR_Breakpoint(void);

FOR_DEBUGGER VMI_NOINLINE void MPIR_Breakpoint(void)
{
    __asm__ volatile("" ::: "memory"); /* keeps the call, and the stores before it */
}

bool mpir_is_debugged(void)
{
    return MPIR_being_debugged;
}

/* In a grid job the table holds this site's ranks, in order. */
void mpir_announce(const struct job *job)
{
    MPIR_proctable = vmi_allocate_zeroed(job->rank_count, sizeof *MPIR_proctable);
    for (uint32_t number = 0; number < job->size; number++) {
        const struct rank *rank = job->rank_numbered[number];
        if (rank)
            MPIR_proctable[MPIR_proctable_size++] =
                (MPIR_PROCDESC){job->parts[rank->part].daemon->host, rank->path, rank->process};
    }
    MPIR_debug_state = MPIR_DEBUG_SPAWNED;
    MPIR_Breakpoint();
}

void mpir_announce_abort(const char *reason)
{
    if (!MPIR_being_debugged)
        return;
    MPIR_debug_abort_string = vmi_text_copy(reason);
    MPIR_debug_state = MPIR_DEBUG_ABORTING;
    MPIR_Breakpoint();
}

void mpir_run_totalview(char **argv)
{
    if (getenv(UNDER_TOTALVIEW)) {
        unsetenv(UNDER_TOTALVIEW);
        return;
    }
    setenv(UNDER_TOTALVIEW, "1", 1);
    char *totalview = getenv("TOTALVIEW");
    if (!totalview || !*totalview)
        totalview = "totalview";
    char *self = vmi_text_format("%s/mpirun", vmi_process_folder());
    struct vmi_words command = {0};
    vmi_words_add_all(&command, (char *[]){totalview, self, "-a", NULL});
    vmi_words_add_all(&command, argv + 1);
    execvp(totalview, command.items);
    vmi_log(VMI_LOG_ALWAYS, "cannot run %s: %s. Put it in PATH, or name it in TOTALVIEW.",
            totalview, strerror(errno));
    exit(VMI_EXIT_NOT_FOUND);
}
