/* A real CRM and real subjobs in one process, on loopback, with the test in place of mpirun. */
#ifndef VMI_TEST_GRID_RIG_H
#define VMI_TEST_GRID_RIG_H

#include "../unit.h"
#include "grid/crm/crm.h"
#include "grid/subjob/subjob.h"
#include "net/key.h"
#include "util/list.h"

enum { RIG_USERS = 2 };

struct rig {
    struct event_base *base;
    char directory[64];
    char *secret_files[RIG_USERS];
    struct vmi_secrets secrets;
    struct vmi_allocators *allocators;
    struct vmi_store *store;
    struct vmi_crm *crm;
    size_t job_limit, client_limit; /* of the next CRM */
    uint16_t port;
    char address[32];
    struct vmi_config config;
    struct vmi_list sites;
    uint64_t deadline;
};

/* What a subjob has told its mpirun. */
struct site {
    struct vmi_list node;
    struct vmi_subjob *subjob;
    const struct vmi_allocation *allocation;
    struct vmi_writer gathered; /* every blob that was gathered or told, end to end */
    unsigned gathers;
    int signal_number;
    bool failed, ended;
    int exit_code;
    struct vmi_error reason;
};

int rig_set_up(void **state);
int rig_tear_down(void **state);
#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

/* A later CRM has the first one's port and state. */
void rig_start_crm(struct rig *rig);
void rig_stop_crm(struct rig *rig);

/* Fills in the CRM, the config, and if they are missing the secret and one host with these ranks.
 */
struct site *rig_join(struct rig *rig, struct vmi_subjob_request request, uint32_t ranks);
/* As when its mpirun is killed. */
void rig_kill(struct site *site);

/* One turn of the loop. Fails the test when its time is up. */
void rig_turn(struct rig *rig);
#define RIG_RUN_UNTIL(rig, condition)                                                              \
    while (!(condition))                                                                           \
    rig_turn(rig)

/* How many of a user's jobs the CRM lists in this state, with at least this many ranks joined. */
unsigned rig_count_jobs(struct rig *rig, unsigned user, enum vmi_job_state state, uint32_t joined);
void rig_expect_failure(struct rig *rig, struct site *site, const char *words);

#endif
