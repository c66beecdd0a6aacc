/* One collective call under way: its plan's executor, over the protocols' messages. */
#ifndef VMI_NETMOD_CH4_COLL_OPERATION_H
#define VMI_NETMOD_CH4_COLL_OPERATION_H

#include "netmod/ch4/coll/buffer.h"
#include "netmod/ch4/coll/reducer.h"

#include "coll/plan/execution.h"

/* A call's arguments, in the plans' terms. */
struct vmi_ch4_arguments {
    struct vmi_coll_call call;
    struct vmi_ch4_buffer input, output;
    bool input_is_output;
    /* The output is memory of our own, to be copied over the start of the input at the end. */
    bool output_is_staged;
    const struct vmi_reducer *kernel;
    struct vmi_ch4_reducer reducer; /* open only for a reduction without a kernel */
    int error;
};

/* Part by part, since the compiler would clear the whole with a slow string instruction. */
static inline void vmi_ch4_arguments_init(struct vmi_ch4_arguments *arguments,
                                          enum vmi_collective collective)
{
    arguments->call = (struct vmi_coll_call){.collective = collective};
    arguments->input = arguments->output = (struct vmi_ch4_buffer){0};
    arguments->input_is_output = arguments->output_is_staged = false;
    arguments->kernel = NULL;
    arguments->reducer = (struct vmi_ch4_reducer){0};
    arguments->error = MPI_SUCCESS;
}

/* Each takes over the arguments, and closes them. */
int vmi_ch4_run_blocking(struct vmi_ch4_arguments *arguments, MPIR_Comm *comm);
int vmi_ch4_run_nonblocking(struct vmi_ch4_arguments *arguments, MPIR_Comm *comm,
                            MPIR_Request **request);
/* A part of a blocking call that goes on beside the rest. It is numbered among the blocking calls.
 */
int vmi_ch4_start_within_blocking(struct vmi_ch4_arguments *arguments, MPIR_Comm *comm,
                                  MPIR_Request **request);
int vmi_ch4_run_persistent(struct vmi_ch4_arguments *arguments, MPIR_Comm *comm,
                           MPIR_Request **request);

void vmi_ch4_operations_start(void);
void vmi_ch4_operations_stop(void);

#endif
