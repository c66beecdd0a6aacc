/* The messages of one collective call, sent and received through the protocols.
 *
 * Their callbacks only note what has arrived. The owner runs the steps that follow from its
 * progress hook, where a user's operation may safely be called. */
#ifndef VMI_NETMOD_CH4_COLL_TRAFFIC_H
#define VMI_NETMOD_CH4_COLL_TRAFFIC_H

#include "netmod/ch4/glue.h"

#include "coll/plan/execution.h"

struct vmi_ch4_traffic {
    struct vmi_execution execution;
    MPIR_Comm *comm;
    uint32_t context;
    /* An intercommunicator whose local group is comm, or NULL, and the other group's context. */
    MPIR_Comm *between;
    uint32_t other_context;
    int32_t first_tag;
    int error;
    /* A stream that may change once the call returns, or NULL. A send from it that has to wait is
     * copied, if it is no longer than longest_copy. */
    const struct vmi_coll_stream *fleeting;
    uint64_t longest_copy;
    struct vmi_list ready; /* in a list while arrivals have left it steps to run */
};

/* The execution's carry. */
void vmi_ch4_traffic_carry(const struct vmi_step_message *message);
/* The next whose execution should be advanced, or NULL. */
struct vmi_ch4_traffic *vmi_ch4_traffic_take_ready(void);

#endif
