/* One rank's steps in one round of a collective, and the means to write them down.
 *
 * Plans are written in terms of values: a value is some bytes and the step that produces them.
 * Using a value makes the new step wait for that one, so plans state no order of their own. */
#ifndef VMI_COLL_PLAN_ROUND_H
#define VMI_COLL_PLAN_ROUND_H

#include <stdbool.h>
#include <stdint.h>

/* Input and output are the caller's buffers, as streams of packed bytes. Scratch is the round's. */
enum vmi_space { VMI_INPUT, VMI_OUTPUT, VMI_SCRATCH };

struct vmi_coll_region {
    enum vmi_space space;
    uint64_t offset, length;
};

enum vmi_step_kind {
    VMI_STEP_SEND,    /* source to peer */
    VMI_STEP_RECEIVE, /* peer to target */
    VMI_STEP_COPY,    /* source to target */
    VMI_STEP_REDUCE,  /* source (op) operand to target, which may be either of them */
    VMI_STEP_JOIN,    /* only waits */
};

/* In one round, a rank sends another at most one message on each channel. */
enum vmi_coll_channel {
    VMI_CHANNEL_UP,
    VMI_CHANNEL_DOWN,
    VMI_CHANNEL_ACROSS,
    VMI_CHANNEL_ONWARD,
    VMI_CHANNELS
};

#define VMI_NO_STEP UINT32_MAX

struct vmi_step {
    enum vmi_step_kind kind;
    enum vmi_coll_channel channel;
    uint32_t peer;       /* a rank */
    uint32_t waits;      /* how many steps must finish first */
    uint32_t first_edge; /* the steps that wait for this one */
    struct vmi_coll_region source, operand, target;
};

struct vmi_step_edge {
    uint32_t step, next;
};

/* All zeros is an empty round. */
struct vmi_round {
    struct vmi_step *steps;
    struct vmi_step_edge *edges;
    uint32_t step_count, step_capacity, edge_count, edge_capacity;
    uint64_t scratch_size;
    bool output_overwrites_input;
};

struct vmi_value {
    struct vmi_coll_region region;
    uint32_t producer;
};

/* Empties the round, but keeps its memory. */
void vmi_round_reset(struct vmi_round *round, bool output_overwrites_input);
/* For a round whose steps have all run, and so wait for nothing. They then wait as at first. */
void vmi_round_rewind(struct vmi_round *round);
void vmi_round_free(struct vmi_round *round);

/* Bytes that are there from the start. */
static inline struct vmi_value vmi_value_at(enum vmi_space space, uint64_t offset, uint64_t length)
{
    return (struct vmi_value){{space, offset, length}, VMI_NO_STEP};
}

static inline struct vmi_value vmi_value_slice(struct vmi_value value, uint64_t offset,
                                               uint64_t length)
{
    value.region.offset += offset;
    value.region.length = length;
    return value;
}

void vmi_round_send(struct vmi_round *round, struct vmi_value value, uint32_t peer,
                    enum vmi_coll_channel channel);
struct vmi_value vmi_round_receive(struct vmi_round *round, uint64_t length, uint32_t peer,
                                   enum vmi_coll_channel channel);
/* Into scratch that is no longer needed once its producer has run. */
struct vmi_value vmi_round_receive_over(struct vmi_round *round, struct vmi_value spent,
                                        uint32_t peer, enum vmi_coll_channel channel);

/* left (op) right. It may reuse the memory of either, so neither can be used afterwards. */
struct vmi_value vmi_round_combine(struct vmi_round *round, struct vmi_value left,
                                   struct vmi_value right);
struct vmi_value vmi_round_combine_keeping(struct vmi_round *round, struct vmi_value left,
                                           struct vmi_value right);

/* Puts a value in the output, where possible by producing it there. The result replaces it. */
struct vmi_value vmi_round_store(struct vmi_round *round, struct vmi_value value, uint64_t offset);

/* Scratch that is filled part by part. It is ready once all the parts put in it are. */
struct vmi_value vmi_round_assembly(struct vmi_round *round, uint64_t length);
/* The part cannot be used afterwards. */
void vmi_round_put(struct vmi_round *round, struct vmi_value assembly, uint64_t offset,
                   struct vmi_value part);

#endif
