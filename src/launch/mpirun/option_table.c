#include "launch/mpirun/option_table.h"

#include "util/base.h"
#include "util/config/tunables.h"
#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

static const struct vmi_option own_options[] = {
    {"np n c", "N", "Ranks to start (default: one for each core or slot)", RANKS},
    {"host hosts H", "A,B:2", "Hosts and their slots (default: this host, or the batch job's)",
     HOSTS},
    {"machinefile hostfile f", "FILE", "Take the hosts from a file", HOST_FILE},
    {"wdir wd", "DIR", "Working directory (default: this one)", DIRECTORY},
    {"path", "DIR:DIR", "Look for this program there, before PATH", SEARCH_PATH},
    {"configfile app", "FILE", "Take programs and their options from a file, one a line", APP_FILE},

    {"env", "NAME VALUE", "Set a variable for this program", ENV},
    {"genv", "NAME VALUE", "Set a variable for every program", GLOBAL_ENV},
    {"x", "NAME[=VALUE]", "Set or pass on a variable for every program", EXPORT},
    {"genvall", "", "Pass on the whole environment (the default)", GLOBAL_ENV_ALL},
    {"genvnone", "", "Pass on none of it but the tunables", GLOBAL_ENV_NONE},
    {"genvlist", "NAME,NAME", "Pass on only these and the tunables", GLOBAL_ENV_LIST},
    {"envall", "", "As -genvall, for this program", ENV_ALL},
    {"envnone", "", "As -genvnone, for this program", ENV_NONE},
    {"envlist", "NAME,NAME", "As -genvlist, for this program", ENV_LIST},

    {"ppn npernode N perhost", "N", "Ranks on each host, in place of its slots", RANKS_PER_HOST},
    {"npersocket", "N", "The same as -map-by ppr:N:socket", RANKS_PER_PACKAGE},
    {"map-by", "PLACE[:PE=N]",
     "Deal ranks by slot, node, socket, numa, l3cache, core or hwthread, or as ppr:N:OBJECT",
     MAP_BY},
    {"bind-to", "OBJECT",
     "Bind each rank to a hwthread, core, l3cache, numa or socket, or none (default: auto, which "
     "is "
     "what it is mapped to, or else a share of the cores)",
     BIND_TO},
    {"rank-by", "ORDER", "Number the ranks by slot, node, fill, span, or an object", RANK_BY},
    {"cpus-per-proc cpus-per-rank", "N", "The same as :PE=N, which gives each rank N cores",
     CPUS_PER_RANK},
    {"rankfile rf", "FILE", "Take each rank's host and cores from a file", RANK_FILE},
    {"use-hwthread-cpus", "", "Count hardware threads in place of cores", THREADS_AS_CPUS},
    {"report-bindings display-map", "", "Say where each rank is bound", REPORT_BINDINGS},
    {"oversubscribe", "", "Allow more ranks than ppr:N or :PE=N has room for", OVERSUBSCRIBE},
    {"nooversubscribe", "", "Refuse more ranks than slots", NO_OVERSUBSCRIBE},
    {"nolocal skip-launch-node", "", "Start no rank on this host", NO_LOCAL},
    {"pernode", "", NULL, ONE_PER_HOST},
    {"bynode", "", NULL, MAP_BY_NODE},
    {"byslot", "", NULL, MAP_BY_SLOT},
    {"bycore", "", NULL, MAP_BY_CORE},
    {"bysocket", "", NULL, MAP_BY_SOCKET},
    {"bind-to-core", "", NULL, BIND_TO_CORE},
    {"bind-to-socket", "", NULL, BIND_TO_SOCKET},
    {"bind-to-none", "", NULL, BIND_TO_NONE},
    {"usize", "N|system|infinite", "MPI_UNIVERSE_SIZE (default: system, the number of slots)",
     UNIVERSE_SIZE},

    {"l prepend-rank", "", "Start each line of output with its rank", LABEL},
    {"prepend-pattern", "PATTERN", "Start it with this, where %r is the rank and %h its host",
     LABEL_PATTERN},
    {"tag-output", "", "Start it with its job, rank and stream", TAG_OUTPUT},
    {"timestamp-output", "", "Start it with the time", STAMP_OUTPUT},
    {"merge-stderr-to-stdout", "", "Treat the ranks' standard error as their output", MERGE_OUTPUT},
    {"outfile-pattern", "PATTERN", "Send the ranks' standard output to these files",
     OUTPUT_PATTERN},
    {"errfile-pattern", "PATTERN", "Send their standard error to these", ERROR_PATTERN},
    {"output-filename", "DIR[:nocopy]", "Copy both to DIR/1/rank.N/stdout and stderr",
     OUTPUT_FOLDER},
    {"output", "WORD,WORD", "Any of tag, timestamp, merge, dir=DIR and file=NAME",
     OUTPUT_DIRECTIVES},
    {"watch", "", "Show each site's traffic, waiting and links, and at the end where the time went",
     WATCH},
    {"print-all-exitcodes", "", "At the end, print each rank's wait status", ALL_EXIT_CODES},

    {"rsh", "COMMAND", "Remote shell, run as COMMAND HOST WORDS... (default: ssh)", REMOTE_SHELL},
    {"force-shell", "", "Use the remote shell even inside Slurm", FORCE_SHELL},
    {"launcher bootstrap", "NAME", "Reach the hosts by ssh, rsh, slurm, lsf or sge, or fork here",
     LAUNCHER},
    {"launcher-exec bootstrap-exec", "PROGRAM", "The launcher's program", LAUNCHER_PROGRAM},
    {"prefix", "DIR", "Where MPICH-VMI is installed on the other hosts", PREFIX},
    {"mca gmca omca prtemca pmixmca", "NAME VALUE",
     "Apply a setting of Open MPI's, if it has an equivalent", MCA},
    {"quiet q", "", "Say nothing of settings that have no effect", QUIET},
    {"allow-run-as-root", "", "Accepted; root is never refused", RUN_AS_ROOT},

    {"preload", "", "Put our MPI libraries ahead of those in the program's RPATH", PRELOAD},
    {"job-sync-timeout", "S", "Time for all ranks to start; 0 for ever (default: 300)",
     SYNC_TIMEOUT},
    {"timeout", "S", "End the job after this long (default: MPIEXEC_TIMEOUT)", TIMEOUT},
    {"grace", "S", "Time for ranks to end after SIGINT, SIGTERM or SIGHUP (default: 3)", GRACE},
    {"v", "", "Show start-up; -vv adds warnings, -vvv errors, and -vvvv debugging", VERBOSE_1},
    {"vv", "", NULL, VERBOSE_2},
    {"vvv", "", NULL, VERBOSE_3},
    {"vvvv", "", NULL, VERBOSE_4},
    {"debugger", "gdb|totalview", "Run under a debugger", DEBUGGER},
    {"tv", "", "The same as -debugger totalview", TOTALVIEW},
    {"profile-server", "HOST[:PORT]", "Send the profile to this vmiprofile", PROFILE_SERVER},
    {"stage", "PATH", "Copy a file or folder to the working directory of every site and host",
     STAGE},
    {"collect", "PATTERN", "Bring matching files back from there at the end", COLLECT},
    {"grid", "FILE", "Start every site of a grid job from here; each line has one site's options",
     GRID_FILE},
    {"login", "DESTINATION",
     "In that file: where the remote shell reaches the site (default: here)", LOGIN},
    {"login-shell", "COMMAND", "The remote shell for -login (default: that of -rsh)", LOGIN_SHELL},
    {"submit", "COMMAND", "In that file: what the site's mpirun runs under, such as salloc",
     SUBMIT},
    {"grid-procs", "N", "Ranks of a grid job, at all its sites", GRID_PROCS},
    {"grid-crm", "HOST[:PORT]", "The CRM at which its subjobs meet (default port: 7777)", GRID_CRM},
    {"key", "NAME", "Its name, the same at every site", GRID_KEY},
    {"grid-secret", "FILE", "The shared secret (default: ~/.vmi/secret)", GRID_SECRET},
    {"site", "NAME", "This site's label (default: its first host)", SITE},
    {"grid-root", "", "This subjob holds rank 0", GRID_ROOT},
    {"grid-check", "", "Join and test the routes between the sites; run no program", GRID_CHECK},
    {"allocator-uri", "URI", "How ranks are dealt to sites: default, random or mincut", ALLOCATOR},
    {"gateway", "HOST[:PORT]", "Leave the site through this vmi_gateway", GATEWAY},
    {"gateway-address", "HOST:PORT", "Where other sites reach our gateway", GATEWAY_ADDRESS},
};

const struct vmi_option *mpirun_options(size_t *count)
{
    static struct vmi_option options[VMI_COUNT_OF(own_options) + VMI_TUNABLES];
    memcpy(options, own_options, sizeof own_options);
    vmi_tunable_options(FIRST_TUNABLE, options + VMI_COUNT_OF(own_options));
    *count = VMI_COUNT_OF(options);
    return options;
}

bool mpirun_option_next(const struct vmi_command *command, int count, char *const *words,
                        int *index, struct vmi_option_match *match)
{
    if (!vmi_options_next(command, count, words, index, match))
        return false;
    int id = match->option->id;
    const char *value = match->values[0];
    /* "-env A=B" is one word short, so give back the word that was taken for its value. */
    if ((id == ENV || id == GLOBAL_ENV) && strchr(value, '=')) {
        match->values[1] = NULL;
        --*index;
    }
    /* To other launchers -verbose is a switch, so give back a word that is no level. */
    if (id >= FIRST_TUNABLE && strcmp(vmi_tunables[id - FIRST_TUNABLE].name, "verbose") == 0 &&
        !match->is_attached && value[strspn(value, "0123456789")] != '\0') {
        match->values[0] = "1";
        --*index;
    }
    return true;
}

void mpirun_option_write(const struct vmi_option_match *match, struct vmi_words *words)
{
    const char *names = match->option->names;
    char *flag = vmi_text_format("-%.*s", (int) strcspn(names, " "), names);
    vmi_words_add(words, flag);
    for (size_t i = 0; i < VMI_COUNT_OF(match->values) && match->values[i]; i++)
        vmi_words_add(words, match->values[i]);
    free(flag);
}
