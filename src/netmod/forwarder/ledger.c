#include "netmod/forwarder/ledger.h"

#include "util/clock.h"
#include "util/list.h"
#include "util/memory.h"

#include <stdlib.h>

/* A loan is idle after one to two of these, which gives its borrower time to use it. */
#define RECALL_INTERVAL (50 * VMI_MILLISECOND)

/* share + loan = the sender's credit + what is under way, either way + held + owed */
struct account {
    uint32_t place, sender;
    uint32_t loan, held, owed;
    uint32_t wanted;
    bool is_active, is_recalled;
    struct vmi_list in_waiting, in_borrowers, in_throttled;
};

struct creditor {
    struct account **accounts; /* by host */
    size_t lent, held;
    bool is_throttled;
    struct vmi_list waiting, borrowers, throttled;
};

struct vmi_ledger {
    struct vmi_ledger_setup setup;
    uint32_t share;
    size_t pool; /* what is left of it */
    size_t waiter_count;
    uint64_t recall_at;
    struct creditor ranks[];
};

uint32_t vmi_ledger_share(uint32_t rank_count, uint32_t remote_hosts)
{
    return (uint32_t) (VMI_MIN(VMI_LEDGER_RANK_LIMIT / 2, VMI_LEDGER_SHARES / rank_count) /
                       remote_hosts);
}

struct vmi_ledger *vmi_ledger_create(const struct vmi_ledger_setup *setup)
{
    struct vmi_ledger *ledger =
        vmi_allocate_zeroed(1, sizeof *ledger + setup->rank_count * sizeof *ledger->ranks);
    ledger->setup = *setup;
    ledger->share = vmi_ledger_share(setup->rank_count, setup->remote_hosts);
    ledger->pool = VMI_LEDGER_POOL;
    for (struct creditor *rank = ledger->ranks; rank < ledger->ranks + setup->rank_count; rank++) {
        rank->accounts = vmi_allocate_zeroed(setup->host_count, sizeof(struct account *));
        vmi_list_init(&rank->waiting);
        vmi_list_init(&rank->borrowers);
        vmi_list_init(&rank->throttled);
    }
    return ledger;
}

void vmi_ledger_destroy(struct vmi_ledger *ledger)
{
    for (uint32_t place = 0; place < ledger->setup.rank_count; place++) {
        for (uint32_t host = 0; host < ledger->setup.host_count; host++)
            free(ledger->ranks[place].accounts[host]);
        free(ledger->ranks[place].accounts);
    }
    free(ledger);
}

static struct account *account_of(struct vmi_ledger *ledger, struct vmi_account_key key)
{
    struct account **account = &ledger->ranks[key.place].accounts[key.senders_host];
    if (!*account) {
        *account = vmi_duplicate(&(struct account){.place = key.place, .sender = key.sender},
                                 sizeof **account);
        vmi_list_init(&(*account)->in_waiting);
        vmi_list_init(&(*account)->in_borrowers);
        vmi_list_init(&(*account)->in_throttled);
    }
    return *account;
}

static size_t taken_from_pool(const struct creditor *rank)
{
    return rank->lent - VMI_MIN(rank->lent, VMI_LEDGER_OWN);
}

static void set_loan(struct vmi_ledger *ledger, struct account *account, uint32_t loan)
{
    struct creditor *rank = &ledger->ranks[account->place];
    ledger->pool += taken_from_pool(rank);
    rank->lent = rank->lent - account->loan + loan;
    ledger->pool -= taken_from_pool(rank);
    account->loan = loan;
    vmi_list_remove(&account->in_borrowers);
    if (loan > 0)
        vmi_list_append(&rank->borrowers, &account->in_borrowers);
}

static void repay_with_owed(struct vmi_ledger *ledger, struct account *account)
{
    uint32_t repaid = VMI_MIN(account->owed, account->loan);
    account->owed -= repaid;
    if (repaid > 0)
        set_loan(ledger, account, account->loan - repaid);
}

static void send_credit(struct vmi_ledger *ledger, struct account *account, uint32_t bytes_lent)
{
    struct creditor *rank = &ledger->ranks[account->place];
    if (rank->is_throttled && vmi_list_is_empty(&account->in_throttled))
        vmi_list_append(&rank->throttled, &account->in_throttled);
    const struct vmi_packet_header credit = {.kind = VMI_PACKET_CREDIT,
                                             .flags = rank->is_throttled ? VMI_PACKET_THROTTLED : 0,
                                             .destination = account->sender,
                                             .amount = account->owed + bytes_lent};
    account->owed = 0;
    ledger->setup.send(ledger->setup.context, account->place, credit);
}

bool vmi_ledger_charge(struct vmi_ledger *ledger, struct vmi_account_key key, uint32_t cost)
{
    struct account *account = account_of(ledger, key);
    if (account->held + account->owed + cost > ledger->share + account->loan)
        return false;
    account->held += cost;
    account->is_active = true;
    ledger->ranks[key.place].held += cost;
    return true;
}

static void stop_waiting(struct vmi_ledger *ledger, struct account *account)
{
    ledger->waiter_count -= !vmi_list_is_empty(&account->in_waiting);
    vmi_list_remove(&account->in_waiting);
    account->wanted = 0;
}

void vmi_ledger_refund(struct vmi_ledger *ledger, struct vmi_account_key key, uint32_t cost)
{
    struct account *account = account_of(ledger, key);
    account->held -= cost;
    account->owed += cost;
    ledger->ranks[key.place].held -= cost;
    const struct vmi_list *waiting = &ledger->ranks[key.place].waiting;
    /* A recalled loan may be on its way back already. */
    if (!vmi_list_is_empty(waiting) && waiting->next != &account->in_waiting &&
        !account->is_recalled)
        repay_with_owed(ledger, account);
    if (account->owed <= (ledger->share + account->loan) / 4)
        return;
    if (account->owed >= account->wanted)
        stop_waiting(ledger, account);
    send_credit(ledger, account, 0);
}

bool vmi_ledger_ask(struct vmi_ledger *ledger, struct vmi_account_key key, uint32_t bytes)
{
    if (bytes == 0 || bytes > VMI_ASK_LIMIT)
        return false;
    struct account *account = account_of(ledger, key);
    account->wanted = VMI_MAX(account->wanted, bytes);
    if (vmi_list_is_empty(&account->in_waiting)) {
        vmi_list_append(&ledger->ranks[key.place].waiting, &account->in_waiting);
        ledger->waiter_count++;
    }
    if (account->owed > 0)
        send_credit(ledger, account, 0);
    return true;
}

bool vmi_ledger_take_back(struct vmi_ledger *ledger, struct vmi_account_key key, uint32_t bytes)
{
    struct account *account = account_of(ledger, key);
    if (!account->is_recalled || bytes > account->loan)
        return false;
    account->is_recalled = false;
    set_loan(ledger, account, account->loan - bytes);
    return true;
}

void vmi_ledger_throttle(struct vmi_ledger *ledger, uint32_t place, bool is_throttled)
{
    struct creditor *rank = &ledger->ranks[place];
    rank->is_throttled = is_throttled;
    while (!is_throttled && !vmi_list_is_empty(&rank->throttled)) {
        struct account *account =
            VMI_CONTAINER_OF(rank->throttled.next, struct account, in_throttled);
        vmi_list_remove(&account->in_throttled);
        send_credit(ledger, account, 0);
    }
}

/* Ranks that are behind with their reading leave half of the pool to those that are not. */
static size_t within_reach(const struct vmi_ledger *ledger, const struct creditor *rank)
{
    size_t kept = rank->held > 0 ? VMI_MIN(ledger->pool, VMI_LEDGER_POOL / 2) : 0;
    size_t own = VMI_LEDGER_OWN - VMI_MIN(rank->lent, VMI_LEDGER_OWN);
    return own + ledger->pool - kept;
}

static size_t may_lend(const struct vmi_ledger *ledger, const struct creditor *rank)
{
    size_t shares = (size_t) ledger->share * ledger->setup.remote_hosts;
    return VMI_MIN(within_reach(ledger, rank), VMI_LEDGER_RANK_LIMIT - shares - rank->lent);
}

static void lend(struct vmi_ledger *ledger, struct creditor *rank)
{
    vmi_list_for_each (node, &rank->waiting) {
        struct account *account = VMI_CONTAINER_OF(node, struct account, in_waiting);
        size_t most = may_lend(ledger, rank);
        if (most < account->wanted)
            return;
        uint32_t doubling = VMI_MAX(account->wanted, ledger->share + account->loan);
        uint32_t bytes = (uint32_t) VMI_MIN(doubling, most);
        set_loan(ledger, account, account->loan + bytes);
        account->is_active = true;
        stop_waiting(ledger, account);
        send_credit(ledger, account, bytes);
    }
}

static void recall_if_idle(struct vmi_ledger *ledger, struct account *account)
{
    bool is_idle = !account->is_active && !account->is_recalled;
    account->is_active = false;
    if (!is_idle || account->loan <= account->held)
        return;
    account->is_recalled = true;
    /* The sender can return only what it has. */
    if (account->owed > 0)
        send_credit(ledger, account, 0);
    ledger->setup.send(
        ledger->setup.context, account->place,
        (struct vmi_packet_header){.kind = VMI_PACKET_RECALL, .destination = account->sender});
}

static void recall_idle_loans(struct vmi_ledger *ledger)
{
    struct creditor *end = ledger->ranks + ledger->setup.rank_count;
    bool pool_is_short = false;
    for (const struct creditor *rank = ledger->ranks; rank < end; rank++)
        pool_is_short |=
            !vmi_list_is_empty(&rank->waiting) && within_reach(ledger, rank) < VMI_ASK_LIMIT;
    for (struct creditor *rank = ledger->ranks; rank < end; rank++)
        if (pool_is_short || !vmi_list_is_empty(&rank->waiting))
            vmi_list_for_each (node, &rank->borrowers)
                recall_if_idle(ledger, VMI_CONTAINER_OF(node, struct account, in_borrowers));
}

uint64_t vmi_ledger_tend(struct vmi_ledger *ledger, uint64_t now)
{
    if (ledger->waiter_count > 0 && now >= ledger->recall_at) {
        ledger->recall_at = now + RECALL_INTERVAL;
        recall_idle_loans(ledger);
    }
    for (uint32_t place = 0; ledger->waiter_count > 0 && place < ledger->setup.rank_count; place++)
        lend(ledger, &ledger->ranks[place]);
    return ledger->waiter_count > 0 ? ledger->recall_at : VMI_NEVER;
}
