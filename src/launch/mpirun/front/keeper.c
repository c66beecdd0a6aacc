/* To an agent, our death looks like a login that has dropped, for which it would wait. So a small
 * process stands between us and each remote shell, and outlives us to say farewell. It runs after
 * a fork among threads, and so makes only system calls. */
#include "launch/mpirun/front/front.h"

#include "util/clock.h"
#include "util/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define DISMISSAL SIGRTMIN
#define ROUND (100 * VMI_MILLISECOND)

enum { FAREWELL_ROUNDS = 100, ZEROS = 80 * 1024, OUR_END = STDIN_FILENO };

static _Noreturn void become_shell(char *const *command, int its_end, int errors)
{
    /* The terminal's signals are for mpirun to pass on. The shell stays in the foreground, where
     * it can ask for a password. */
    static const int ignored[] = {SIGINT, SIGQUIT, SIGTSTP, SIGHUP, SIGUSR1, SIGUSR2};
    for (size_t i = 0; i < VMI_COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(its_end, STDIN_FILENO);
    dup2(its_end, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(command[0], command);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", command[0], strerror(errno));
    _exit(VMI_EXIT_NOT_EXECUTABLE);
}

static void exit_if_ended(pid_t shell)
{
    int status = 0;
    if (waitpid(shell, &status, WNOHANG) == shell)
        _exit(WIFEXITED(status) ? WEXITSTATUS(status) : VMI_EXIT_SIGNAL_BASE + WTERMSIG(status));
}

static _Noreturn void keep(pid_t shell, const sigset_t *awaited)
{
    static const uint8_t zeros[ZEROS];
    static uint8_t unread[ZEROS];
    while (sigwaitinfo(awaited, NULL) != DISMISSAL)
        exit_if_ended(shell);
    const struct timespec round = vmi_clock_timespec(ROUND);
    for (unsigned i = 0; i < FAREWELL_ROUNDS; i++) {
        send(OUR_END, zeros, sizeof zeros, MSG_DONTWAIT | MSG_NOSIGNAL);
        while (recv(OUR_END, unread, sizeof unread, MSG_DONTWAIT) > 0)
            continue;
        exit_if_ended(shell);
        sigtimedwait(awaited, NULL, &round);
    }
    _exit(1);
}

bool has_terminal(void)
{
    int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC);
    if (terminal >= 0)
        close(terminal);
    return terminal >= 0;
}

pid_t keeper_start(char *const *command, int our_end, int its_end, int errors)
{
    pid_t keeper = vmi_process_fork(DISMISSAL);
    if (keeper != 0)
        return keeper;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    /* With no terminal to ask at, both can leave our group, and outlive a SIGKILL to all of it. */
    if (!has_terminal())
        setsid();
    pid_t shell = fork();
    if (shell == 0)
        become_shell(command, its_end, errors);
    if (shell < 0)
        _exit(1);
    prctl(PR_SET_NAME, "vmi_login");
    dup2(our_end, OUR_END);
    vmi_descriptors_close_from(OUR_END + 1);
    keep(shell, &all);
}

void keeper_dismiss(pid_t keeper)
{
    kill(keeper, DISMISSAL);
}
