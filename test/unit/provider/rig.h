/* Endpoints of the provider in one process, each with a domain of its own, on loopback. */
#ifndef VMI_TEST_PROVIDER_RIG_H
#define VMI_TEST_PROVIDER_RIG_H

#include "../unit.h"
#include "util/base.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>

#define RIG_VERSION FI_VERSION(1, 11)
#define OK(call) assert_int_equal(call, 0)

enum { RIG_NODES = 3, RIG_LARGEST = 3 << 20 };

struct node {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *vector;
    struct fid_cq *queue;
    struct fid_cntr *counter; /* of all that it starts */
    struct fid_ep *endpoint;
    uint8_t address[FI_NAME_MAX];
};

/* What differs from the usual node. */
struct wishes {
    uint64_t capabilities, receive_capabilities, queue_flags;
    int mr_mode;
    enum fi_progress progress;
    enum fi_wait_obj wait;
    bool is_scalable; /* with two contexts of each kind, which the test opens */
};

struct outcome {
    struct fi_cq_err_entry entry;
    fi_addr_t source;
};

/* Each node's vector has all the others in this order, unless a test has opened them itself. */
extern struct node nodes[RIG_NODES];
/* out has a pattern, and in is zeros, before each test. */
extern uint8_t out[RIG_LARGEST], in[RIG_LARGEST];

/* Call first. */
void rig_find_provider(void);
/* Returns how many failed, over shared memory, resuming TCP, TLS and plain TCP. */
int rig_run_over_each_link(const struct CMUnitTest *tests, size_t count);
int rig_open_nodes(void **state);
int rig_prepare(void **state);
int rig_close_nodes(void **state);
#define WITH_NODES(test) cmocka_unit_test_setup_teardown(test, rig_open_nodes, rig_close_nodes)
#define WITHOUT_NODES(test) cmocka_unit_test_setup_teardown(test, rig_prepare, rig_close_nodes)

struct fi_info *rig_hints(void);
void node_open(struct node *node, struct wishes wishes);
void node_close(struct node *node);
fi_addr_t node_insert(struct node *node, const void *address);
/* Opens the first two, and has each know both. */
void rig_open_pair(struct wishes first, struct wishes second);

/* One round of progress at every node. It fails a test that has gone on for too long. */
void rig_step(void);
/* Long enough for a small message to have arrived, most of the time. */
void rig_settle(void);
/* Steps until the queue has an entry, good or bad. */
struct outcome rig_next(struct fid_cq *queue);
/* The same, for one that must have this context and this error. */
struct outcome rig_expect(struct node *node, const void *context, int error);
void rig_expect_nothing(struct node *node);

#endif
