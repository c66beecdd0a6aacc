/* Runs a plan for one rank: a window of rounds at a time, and each step once all that it waits for
 * has finished. It never blocks. Its owner carries the messages, and says when each has arrived. */
#ifndef VMI_COLL_PLAN_EXECUTION_H
#define VMI_COLL_PLAN_EXECUTION_H

#include "coll/plan/plan.h"
#include "coll/stream.h"
#include "util/list.h"

/* Messages between two ranks that share a tag are started in the same order by both. */
enum { VMI_EXECUTION_TAG_BITS = 11 };

struct vmi_execution;

/* One step of a running plan. */
struct vmi_task {
    struct vmi_execution *execution;
    struct vmi_flight *flight; /* NULL in a direct plan */
    uint32_t step;
};

struct vmi_step_message {
    bool sends;
    uint32_t peer, tag;
    const struct vmi_coll_stream *stream;
    uint64_t offset, length;
    struct vmi_task task; /* for vmi_execution_arrived */
};

struct vmi_execution {
    /* The owner sets these. */
    struct vmi_plan plan;
    const struct vmi_coll_stream *input, *output;
    const struct vmi_reducer *reducer;
    void (*carry)(const struct vmi_step_message *message);
    /* NULL, or an empty round. It spares a plan of one round its planning at each later start. */
    struct vmi_round *kept_round;

    struct vmi_list flights; /* the rounds under way, oldest first */
    struct vmi_list ready;   /* those with steps ready to run */
    uint64_t next_round, scratch_size;
    /* Whole words, since a load of two halves at once would wait for all earlier stores. */
    uint64_t flight_count, direct_messages; /* under way */
    bool advancing;
};

/* Also starts a finished execution again. Nothing runs until it is advanced. */
void vmi_execution_start(struct vmi_execution *execution);

/* Notes that a message was sent or received. It runs no step, so carry may call it. */
void vmi_execution_arrived(const struct vmi_task *task);

/* Runs all that can run, and returns true if that finished the plan. A reducer may let another
 * thread in; its call returns false at once, and leaves the work to the first. */
bool vmi_execution_advance(struct vmi_execution *execution);

/* Between advances: whether a step that has not begun may read this space. */
bool vmi_execution_will_read(const struct vmi_execution *execution, enum vmi_space space);

/* Frees the memory kept for later executions. */
void vmi_execution_drop_spares(void);

#endif
