#include "net/control/switchboard.h"

#include "util/log.h"

#include <search.h>
#include <string.h>

static int compare_ids(const void *first, const void *second)
{
    uint64_t first_id = ((const struct vmi_relay_account *) first)->pass.id;
    uint64_t second_id = ((const struct vmi_relay_account *) second)->pass.id;
    return (first_id > second_id) - (first_id < second_id);
}

bool vmi_switchboard_add(struct vmi_switchboard *switchboard, struct vmi_relay_account *account)
{
    struct vmi_relay_account **slot = tsearch(account, &switchboard->accounts, compare_ids);
    if (!slot)
        vmi_fatal("out of memory for a relay's account");
    return *slot == account;
}

struct vmi_relay_account *vmi_switchboard_find(const struct vmi_switchboard *switchboard,
                                               uint64_t id)
{
    struct vmi_relay_account wanted = {.pass.id = id};
    struct vmi_relay_account **slot = tfind(&wanted, &switchboard->accounts, compare_ids);
    return slot ? *slot : NULL;
}

void vmi_switchboard_remove(struct vmi_switchboard *switchboard,
                            const struct vmi_relay_account *account)
{
    if (vmi_switchboard_find(switchboard, account->pass.id) == account)
        tdelete(account, &switchboard->accounts, compare_ids);
}

static vmi_status challenge(const struct vmi_switchboard *switchboard,
                            struct vmi_relay_caller *caller, int descriptor)
{
    vmi_status status = vmi_relay_receive(descriptor, &caller->inbox, VMI_RELAY_HELLO_SIZE, NULL);
    if (status != VMI_OK)
        return status;
    if (memcmp(caller->inbox.bytes, VMI_RELAY_MAGIC, VMI_RELAY_MAGIC_SIZE) != 0)
        return VMI_INVALID;
    struct vmi_reader hello = vmi_reader_of(caller->inbox.bytes + VMI_RELAY_MAGIC_SIZE,
                                            VMI_RELAY_HELLO_SIZE - VMI_RELAY_MAGIC_SIZE);
    caller->id = vmi_read_u64(&hello);
    const struct vmi_relay_account *account = vmi_switchboard_find(switchboard, caller->id);
    if (!account)
        return VMI_REFUSED;
    uint8_t proof[VMI_KEY_SIZE];
    struct vmi_writer reply = {0};
    vmi_random(caller->nonce, sizeof caller->nonce);
    vmi_relay_prove(&account->pass, VMI_PROOF_OF_RELAY, caller->nonce, hello, proof);
    vmi_write_raw(&reply, caller->nonce, sizeof caller->nonce);
    vmi_write_raw(&reply, proof, sizeof proof);
    caller->challenged = true;
    caller->inbox.size = 0;
    return vmi_relay_send(descriptor, &reply, NULL);
}

vmi_status vmi_switchboard_check(const struct vmi_switchboard *switchboard,
                                 struct vmi_relay_caller *caller, int descriptor,
                                 struct vmi_relay_account **account, struct vmi_reader *request)
{
    vmi_status status = caller->challenged ? VMI_OK : challenge(switchboard, caller, descriptor);
    if (status == VMI_OK)
        status = vmi_relay_receive_body(descriptor, &caller->inbox, VMI_KEY_SIZE, request, NULL);
    if (status != VMI_OK)
        return status;
    *account = vmi_switchboard_find(switchboard, caller->id);
    if (!*account)
        return VMI_REFUSED;
    uint8_t proof[VMI_KEY_SIZE];
    vmi_relay_prove(&(*account)->pass, VMI_PROOF_OF_CALLER, caller->nonce, *request, proof);
    return vmi_key_equal(proof, request->bytes + request->size) ? VMI_OK : VMI_REFUSED;
}
