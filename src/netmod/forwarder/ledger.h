/* The credit that other sites have with this host's ranks. Nothing leaves its sender without
 * credit, so whatever arrives has room here, and a rank that does not read holds up no trunk.
 *
 * Each remote host has an account with each rank. It starts with an equal share, which needs no
 * message, and borrows more by asking. A rank has a little to lend of its own, and beyond that
 * draws on a pool that all share.
 *
 *   event                                  action
 *   a frame reaches the rank's mailbox     CREDIT, once a quarter of the account is owed
 *   ... and another is first in turn       its cost repays the loan instead
 *   ASK                                    CREDIT for what is owed; wait in turn for a loan
 *   first in turn, and there is enough     CREDIT that doubles the account
 *   somebody waits, and a loan lies idle   RECALL
 */
#ifndef VMI_NETMOD_FORWARDER_LEDGER_H
#define VMI_NETMOD_FORWARDER_LEDGER_H

#include "netmod/device/trunk/mailroom.h"

/* A daemon holds at most the first two, and the third for each of its ranks. */
#define VMI_LEDGER_SHARES (64 * VMI_MIB)
#define VMI_LEDGER_POOL (64 * VMI_MIB)
#define VMI_LEDGER_OWN ((size_t) VMI_ASK_LIMIT)
#define VMI_LEDGER_RANK_LIMIT (32 * VMI_MIB)

struct vmi_ledger;

/* A rank by its place on this host, and one that sends to it. */
struct vmi_account_key {
    uint32_t place, sender, senders_host;
};

struct vmi_ledger_setup {
    uint32_t rank_count, host_count, remote_hosts;
    void *context;
    /* The header lacks its source, which is the rank at that place. */
    void (*send)(void *context, uint32_t place, struct vmi_packet_header header);
};

uint32_t vmi_ledger_share(uint32_t rank_count, uint32_t remote_hosts);
struct vmi_ledger *vmi_ledger_create(const struct vmi_ledger_setup *setup);
void vmi_ledger_destroy(struct vmi_ledger *ledger);

/* These three take a FRAME, an ASK and a RETURN. False: no honest sender would send it. */
bool vmi_ledger_charge(struct vmi_ledger *ledger, struct vmi_account_key key, uint32_t cost);
bool vmi_ledger_ask(struct vmi_ledger *ledger, struct vmi_account_key key, uint32_t bytes);
bool vmi_ledger_take_back(struct vmi_ledger *ledger, struct vmi_account_key key, uint32_t bytes);
/* A frame that was charged has reached the mailbox. */
void vmi_ledger_refund(struct vmi_ledger *ledger, struct vmi_account_key key, uint32_t cost);
/* Whether the rank is over its budget for unexpected messages, which its credits then say. */
void vmi_ledger_throttle(struct vmi_ledger *ledger, uint32_t place, bool is_throttled);
/* Lends and recalls. Call it after any of the others, and at the time that it returns. */
uint64_t vmi_ledger_tend(struct vmi_ledger *ledger, uint64_t now);

#endif
