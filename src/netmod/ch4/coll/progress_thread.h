/* The progress thread, for work that must go on while the application computes even without
 * -progress thread. */
#ifndef VMI_NETMOD_CH4_COLL_PROGRESS_THREAD_H
#define VMI_NETMOD_CH4_COLL_PROGRESS_THREAD_H

#include "netmod/ch4/glue.h"

/* Starts the thread if there is none, and with it MPICH's locks, so the caller must be outside the
 * global one. The thread then lasts until MPI ends. Unless it is held, it looks for work only ten
 * times a second. Inside MPI_Finalize this does nothing. */
void vmi_ch4_progress_thread_require(void);
bool vmi_ch4_progress_thread_runs(void);

/* These two are called under the global lock. */
void vmi_ch4_progress_thread_hold(void);
void vmi_ch4_progress_thread_release(void);

#endif
