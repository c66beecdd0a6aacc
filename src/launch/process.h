/* What mpirun and vmieyes both need as processes that start others. */
#ifndef VMI_LAUNCH_PROCESS_H
#define VMI_LAUNCH_PROCESS_H

#include <event2/event.h>
#include <sys/types.h>

/* Fills closed standard descriptors, ignores SIGPIPE, and raises the limit on descriptors. */
struct event_base *vmi_process_start(void);

/* Like fork. The child has default signals, the original limit on descriptors, and no descriptors
 * past exec but those that this process was given. It gets death_signal when its parent dies. */
pid_t vmi_process_fork(int death_signal);

/* The folder of the running program. */
const char *vmi_process_folder(void);
/* The path of a program in our libexec folder, for free. */
char *vmi_process_helper(const char *name);

/* Each of these is added to the loop, and lasts until it is freed. */
struct event *vmi_on_signal(struct event_base *base, int signal_number, event_callback_fn handler);
struct event *vmi_on_readable(struct event_base *base, int descriptor, event_callback_fn handler,
                              void *context);
void vmi_every(struct event_base *base, unsigned seconds, event_callback_fn handler);

/* Calls the handler once. */
void vmi_after(struct event_base *base, uint64_t milliseconds, void (*handler)(void));

#endif
