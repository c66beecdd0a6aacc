/* The last failure of a subjob that was still waiting, for each key. Sites that come later would
 * otherwise wait for it without a word. */
#include "grid/crm/state.h"

#include "util/clock.h"
#include "util/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LIFETIME (600 * VMI_SECOND)
enum { FAILURE_LIMIT = 1024 };

static struct vmi_crm_failure *failure_at(const struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct vmi_crm_failure, node);
}

void vmi_crm_failure_forget(struct vmi_crm *crm, struct vmi_crm_failure *failure)
{
    if (!failure)
        return;
    if (failure->client)
        failure->client->failure = NULL;
    crm->failure_count--;
    vmi_list_remove(&failure->node);
    free(failure);
}

struct vmi_crm_failure *vmi_crm_failure_find(struct vmi_crm *crm, const struct vmi_secret *user,
                                             const char *key)
{
    vmi_list_for_each (node, &crm->failures) {
        struct vmi_crm_failure *failure = failure_at(node);
        if (vmi_clock_now() - failure->time > LIFETIME)
            vmi_crm_failure_forget(crm, failure);
        else if (failure->user == user && strcmp(failure->key, key) == 0)
            return failure;
    }
    return NULL;
}

struct vmi_crm_failure *vmi_crm_failure_record(const struct vmi_crm_client *client,
                                               const struct vmi_join *join, const char *reason)
{
    struct vmi_crm *crm = client->crm;
    struct vmi_crm_failure *replaced = vmi_crm_failure_find(crm, client->user, join->key);
    if (!replaced && crm->failure_count == FAILURE_LIMIT)
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): one that was freed has left the list */
        replaced = failure_at(crm->failures.next);
    vmi_crm_failure_forget(crm, replaced);
    struct vmi_crm_failure *failure = vmi_allocate_zeroed(1, sizeof *failure);
    failure->user = client->user;
    failure->time = vmi_clock_now();
    snprintf(failure->key, sizeof failure->key, "%s", join->key);
    snprintf(failure->site, sizeof failure->site, "%s", join->site);
    vmi_error_set(&failure->reason, "%s", reason);
    vmi_list_append(&crm->failures, &failure->node);
    crm->failure_count++;
    return failure;
}
