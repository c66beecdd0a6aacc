/* Threads of our own, which leave all signals to the program's. */
#ifndef VMI_UTIL_THREAD_H
#define VMI_UTIL_THREAD_H

#include "util/status.h"

#include <pthread.h>

/* Returns 0 or an errno. */
int vmi_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* For work that a dead file server or name server would block beyond any timeout. After VMI_TIMEOUT
 * the thread runs on, so the argument must never be freed. */
vmi_status vmi_thread_run_within(unsigned seconds, void *(*run)(void *), void *argument,
                                 struct vmi_error *error);

#endif
