/* Stands between a program and libibverbs, and plays other adapters over Soft-RoCE's rxe0 and rxe1,
 * which are two fabrics. Bytes still travel through those. Each played adapter has one port. */
#ifndef VMI_TEST_ADAPTERS_H
#define VMI_TEST_ADAPTERS_H

#include <infiniband/verbs.h>
#include <stdbool.h>

struct played_adapter {
    const char *name;
    /* What its files in sysfs say. NULL leaves one out. */
    const char *pci_address, *local_cpulist, *rate, *traffic_class;
    unsigned fabric; /* 0 or 1 */
    /* With any it is InfiniBand: it is reached by LID, and drops packets that its keys forbid. */
    uint16_t keys[4];
    bool lacks_shared_queue;
    int max_qp; /* 0: Soft-RoCE's own */
};

/* What a context that has made a shared receive queue has been asked for. */
struct adapter_use {
    struct played_adapter adapter;
    uint16_t key;
    uint8_t traffic_class, service_level;
    unsigned relaxed_regions, strict_regions;
    unsigned early_signals; /* arms of a queue that was not empty, which NVIDIA's answer at once */
    unsigned events_to_acknowledge;
};

extern struct play {
    struct played_adapter adapters[9]; /* as libibverbs lists them, until one has no name */
    unsigned arp_timeouts;             /* so many moves to RTR still fail */
    bool link_is_cut;
    struct adapter_use *latest; /* lasts until that context is closed */
} play;

/* An event of a queue pair is for the latest one. */
void adapter_raise(struct adapter_use *use, enum ibv_event_type type);
void adapter_unplug(struct adapter_use *use);

#endif
