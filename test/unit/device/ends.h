/* Ranks in this process, each with one device that has offer and join, and no link above it. */
#ifndef VMI_TEST_ENDS_H
#define VMI_TEST_ENDS_H

#include "netmod/device/device.h"

/* Ranks 0 to 7 are on one host, and 8 to 15 on another. */
enum { RANKS_ON_A_HOST = 8, RANKS = 2 * RANKS_ON_A_HOST };

struct end {
    struct vmi_roster roster;
    struct vmi_counters counters;
    struct vmi_device *device;
    struct vmi_endpoint *endpoint; /* the latest */
    unsigned delivered, failures;
    struct vmi_error why; /* of the last refusal or failure */
};

extern struct ends {
    struct vmi_config config;
    struct vmi_link_config *link; /* the device under test, and then TCP */
    vmi_device_opener *open;
    struct end all[RANKS];
} ends;

void ends_start(enum vmi_device_kind kind, vmi_device_opener *open);
void ends_close(void);

vmi_status end_try_open(uint32_t rank);
struct end *end_open(uint32_t rank);
/* The first failure of either end, whose text goes to one->why. */
vmi_status ends_join(struct end *one, struct end *other);
/* Both ends probe, by turns, until each is sure or one fails. */
vmi_status ends_probe(struct end *one, struct end *other);
enum vmi_sent end_send(struct end *end, unsigned flags);
unsigned end_poll(struct end *end);
/* A frame each way, which must arrive. */
void ends_exchange(struct end *one, struct end *other);
/* Puts a chunk, which must land. */
void ends_put(struct end *source, struct end *target);
/* Polls until it is idle, and arms it. Returns the descriptor to sleep on. */
int end_arm(struct end *end);
bool wakes_within(int descriptor, int milliseconds);
void assert_says(const struct end *end, const char *text);

#endif
