/* The thread that makes the system calls for other ranks on one file, so that a slow disk holds up
 * no message. It knows nothing of MPI. */
#ifndef VMI_NETMOD_CH4_IO_WORKER_H
#define VMI_NETMOD_CH4_IO_WORKER_H

#include "netmod/ch4/io/request.h"
#include "util/list.h"

struct vmi_file_worker;

struct vmi_file_task {
    struct vmi_list node;
    struct vmi_file_request request;
    uint8_t *data;           /* of a write */
    struct vmi_writer reply; /* a whole message, once the task is finished */
};

/* Called on the worker's thread. */
typedef void vmi_file_task_finished(struct vmi_file_task *task);

/* Returns 0 or an errno. No other thread may use the descriptor, which stays the caller's. */
int vmi_file_worker_start(int descriptor, vmi_file_task_finished *finished,
                          struct vmi_file_worker **result);
/* Tasks run in any order. */
void vmi_file_worker_give(struct vmi_file_worker *worker, struct vmi_file_task *task);
/* Finishes every task. Those that still wait for a lock fail. */
void vmi_file_worker_stop(struct vmi_file_worker *worker);

#endif
