/* The three ways to start a daemon. Only its path is on the command line; all else, with the
 * users' words and the job's secrets, goes through its standard input. */
#include "launch/mpirun/launcher.h"

#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum start_method start_method_for(const char *host)
{
    int choice = launcher->arguments.start.choice;
    if (choice == START_ALWAYS_HERE)
        return START_HERE;
    if (strcmp(host, "localhost") != 0 &&
        (choice == START_ALWAYS_BY_SRUN || (choice == START_AS_FITS && getenv("SLURM_JOB_ID"))))
        return START_BY_SRUN;
    return vmi_host_is_local(host) ? START_HERE : START_BY_SHELL;
}

const char *shell_name(const struct daemon *daemon)
{
    if (daemon->method == START_BY_SHELL)
        return launcher->arguments.start.shell_name;
    return daemon->method == START_BY_SRUN ? launcher->arguments.start.srun : "vmieyes";
}

bool daemon_leaves_srun(struct daemon *daemon)
{
    if (daemon->method != START_BY_SRUN || launcher->arguments.start.choice == START_ALWAYS_BY_SRUN)
        return false;
    daemon->method = vmi_host_is_local(daemon->host) ? START_HERE : START_BY_SHELL;
    return true;
}

static void add_srun(struct vmi_words *command, const char *host)
{
    vmi_words_add(command, launcher->arguments.start.srun);
    /* --unbuffered also passes on bytes that end in no newline. */
    vmi_words_add_all(command, (char *[]){"--nodes=1", "--ntasks=1", "--ntasks-per-node=1",
                                          "--overlap", "--whole", "--cpu-bind=none", "--mpi=none",
                                          "--unbuffered", "--quiet", "--export=ALL",
                                          "--job-name=vmieyes", "--nodelist", (char *) host, NULL});
}

static void add_remote_shell(struct vmi_words *command, const char *host)
{
    vmi_words_add_all(command, launcher->arguments.start.shell.items);
    vmi_words_add(command, host);
}

static char *path_of(const struct daemon *daemon, const char *program)
{
    const char *prefix = launcher->arguments.start.prefix;
    if (prefix && daemon->method != START_HERE && !vmi_host_is_local(daemon->host))
        return vmi_text_format("%s/bin/%s", prefix, program);
    return vmi_text_format("%s/%s", vmi_process_folder(), program);
}

static struct vmi_words command_for(const struct daemon *daemon, const char *program,
                                    const char *argument)
{
    struct vmi_words command = {0};
    char *path = path_of(daemon, program);
    char *quoted = vmi_shell_join((char *[]){path, NULL});
    if (daemon->method == START_BY_SRUN)
        add_srun(&command, daemon->host);
    else if (daemon->method == START_BY_SHELL)
        add_remote_shell(&command, daemon->host);
    vmi_words_add(&command, daemon->method == START_BY_SHELL ? quoted : path);
    if (argument)
        vmi_words_add(&command, argument);
    free(quoted);
    free(path);
    return command;
}

static struct vmi_words environment_for(const struct daemon *daemon)
{
    /* With these, srun would change the daemon's output, or its share of the node. */
    static const char *const srun_settings[] = {
        "SLURM_LABELIO",       "SLURM_STDINMODE",     "SLURM_STDOUTMODE",    "SLURM_STDERRMODE",
        "SLURM_DISTRIBUTION",  "SRUN_CPUS_PER_TASK",  "SLURM_CPUS_PER_TASK", "SLURM_EXACT",
        "SLURM_TRES_PER_TASK", "SLURM_GPUS_PER_TASK", "SLURM_CPUS_PER_GPU",  "SLURM_NTASKS_PER_GPU",
    };
    struct vmi_words environment = {0};
    vmi_words_add_all(&environment, launcher->environment.items);
    for (size_t i = 0; daemon->method == START_BY_SRUN && i < VMI_COUNT_OF(srun_settings); i++)
        vmi_words_unset(&environment, srun_settings[i]);
    return environment;
}

static _Noreturn void become_shell(const struct daemon *daemon, char *const *command,
                                   char *const *environment)
{
    /* The terminal's signals are for mpirun to pass on. A remote shell stays in the foreground,
     * where it can ask for a password. */
    if (daemon->method == START_BY_SHELL) {
        signal(SIGINT, SIG_IGN);
        signal(SIGQUIT, SIG_IGN);
        signal(SIGTSTP, SIG_IGN);
        signal(SIGHUP, SIG_IGN);
    } else {
        setpgid(0, 0);
    }
    execvpe(command[0], command, environment);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", command[0], strerror(errno));
    _exit(VMI_EXIT_NOT_FOUND);
}

pid_t shell_start(const struct daemon *daemon, const char *program, const char *argument,
                  int channel, int errors)
{
    struct vmi_words command = command_for(daemon, program, argument),
                     environment = environment_for(daemon);
    char *line = vmi_shell_join(command.items);
    vmi_log(VMI_LOG_STARTUP, "host %s: running %s", daemon->host, line);
    free(line);
    pid_t process = vmi_process_fork(SIGTERM);
    if (process == 0) {
        dup2(channel, STDIN_FILENO);
        dup2(channel, STDOUT_FILENO);
        dup2(errors, STDERR_FILENO);
        become_shell(daemon, command.items, environment.items);
    }
    vmi_words_free(&environment);
    vmi_words_free(&command);
    return process;
}
