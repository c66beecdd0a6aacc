#include "tune/trial.h"

#include "util/base.h"
#include "util/clock.h"
#include "util/log.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t interruption, running_child;

static void on_signal(int number)
{
    int saved_errno = errno;
    interruption = number;
    if (running_child > 0)
        kill(running_child, SIGTERM);
    errno = saved_errno;
}

void vmi_trial_catch_signals(void)
{
    const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < VMI_COUNT_OF(numbers); i++) {
        struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART}, before;
        sigaction(numbers[i], NULL, &before);
        if (before.sa_handler != SIG_IGN) /* as under nohup */
            sigaction(numbers[i], &action, NULL);
    }
}

int vmi_trial_interruption(void)
{
    return interruption;
}

static _Noreturn void become_mpirun(char *const *command, const struct vmi_sweep *sweep,
                                    size_t setting, int output, int errors)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    setenv("VMI_DISABLE_PROFILING", "1", 1);
    setenv("VMITUNE_TIMES_JOB", "1", 1);
    vmi_sweep_export(sweep, setting);
    /* Every run must read the same input, and only a file can be read again. */
    if (isatty(STDIN_FILENO) || lseek(STDIN_FILENO, 0, SEEK_SET) != 0)
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
    execvp(command[0], command);
    vmi_fatal("cannot run %s: %s", command[0], strerror(errno));
}

static void take_figure(const char *line, const char *label, double *seconds)
{
    const char *found = strstr(line, label);
    double figure = found ? strtod(found + strlen(label), NULL) : 0;
    if (figure > 0 && isfinite(figure))
        *seconds = figure;
}

/* The last figure that the program printed, or else that of mpirun -grid, or 0. */
static double read_own_timing(int descriptor, struct vmi_error *answer)
{
    static const char answer_label[] = "vmitune-answer ";
    FILE *output = fdopen(descriptor, "r");
    if (!output)
        vmi_fatal("cannot read mpirun's output: %s", strerror(errno));
    double seconds = 0, job_seconds = 0;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, output) >= 0;) {
        take_figure(line, "vmitune-seconds ", &seconds);
        take_figure(line, "vmitune-job-seconds ", &job_seconds);
        const char *found = strstr(line, answer_label);
        if (found)
            vmi_error_set(answer, "%s", found + strlen(answer_label));
    }
    free(line);
    fclose(output);
    return seconds > 0 ? seconds : job_seconds;
}

/* The cause is in the last lines: the program's own last, and then mpirun's. */
static void explain_failure(int status, FILE *errors, struct vmi_error *failure)
{
    struct vmi_error own = {""}, launchers = {""};
    char *line = NULL;
    rewind(errors);
    for (size_t capacity = 0; getline(&line, &capacity, errors) >= 0;) {
        line[strcspn(line, "\n")] = '\0';
        bool is_launchers = strncmp(line, "mpirun: ", strlen("mpirun: ")) == 0;
        if (*line && *line != ' ')
            vmi_error_set(is_launchers ? &launchers : &own, "%.200s", line);
    }
    free(line);
    vmi_error_set(failure, "%s %d%s%s%s%s", WIFSIGNALED(status) ? "signal" : "exit code",
                  WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status),
                  *own.text ? ": " : "", own.text, *launchers.text ? "; " : "", launchers.text);
}

bool vmi_trial_run(char *const *command, const struct vmi_sweep *sweep, size_t setting,
                   struct vmi_trial *trial)
{
    int output[2], status = 0;
    FILE *errors = tmpfile();
    if (!errors || pipe2(output, O_CLOEXEC) != 0)
        vmi_fatal("cannot keep mpirun's output: %s", strerror(errno));
    uint64_t start = vmi_clock_now();
    pid_t child = fork();
    if (child < 0)
        vmi_fatal("cannot start mpirun: %s", strerror(errno));
    if (child == 0)
        become_mpirun(command, sweep, setting, output[1], fileno(errors));
    running_child = child;
    close(output[1]);
    double own_timing = read_own_timing(output[0], &trial->answer);
    waitpid(child, &status, 0);
    running_child = 0;
    trial->elapsed = (double) (vmi_clock_now() - start) / VMI_SECOND;
    trial->seconds = own_timing > 0 ? own_timing : trial->elapsed;
    if (status != 0)
        explain_failure(status, errors, &trial->failure);
    fclose(errors);
    return status == 0;
}
