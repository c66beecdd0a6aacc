/* mpirun -grid: the front of a job whose sites each have an mpirun of their own. It has no ranks or
 * daemons, and shares with any other mpirun its terminal, its outcome and its transfers.
 *
 * Each file calls only those that come before it here. */
#ifndef VMI_LAUNCH_MPIRUN_FRONT_FRONT_H
#define VMI_LAUNCH_MPIRUN_FRONT_FRONT_H

#include "launch/mpirun/launcher.h"

/* In the order in which a site goes through them. */
enum site_state {
    SITE_NEW,
    SITE_LOGGING_IN,
    SITE_STAGING,
    SITE_STAGED,
    SITE_SUBMITTED,
    SITE_PREPARING,
    SITE_READY,
    SITE_RUNNING,
    SITE_EXITED,
    SITE_COLLECTING,
    SITE_DONE,
};

struct login {
    pid_t keeper; /* 0 once reaped */
    int complaints;
    struct vmi_channel *channel; /* until the agent's welcome */
    bool is_up, is_over;
    uint64_t attempt_ticks, pause_ticks;
    unsigned attempts;
    struct vmi_error trouble; /* that ended the last one */
};

struct site_output {
    struct event *readable; /* NULL after its end */
    struct vmi_line_source source;
    size_t burst, burst_at_tick; /* bytes since it was last known to have paused */
};

struct site {
    const struct site_plan *plan;
    enum site_state state;
    struct login login;
    struct vmi_tunnel *tunnel; /* from the first welcome until the site is lost */
    struct vmi_agent_contact agent;
    bool knows_route, is_tunnelled, has_ended_in_order, was_told_to_stop;
    uint32_t rank_count;
    struct bufferevent *input;
    struct site_output outputs[VMI_STREAMS];
    struct copy copy;
    struct vmi_words patterns;
    bool has_told_waits;
};

/* site_table.c */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): name is declared here */
#define for_each_site(name) for (struct site *name = first_site(); name < end_of_sites(); name++)
struct site *first_site(void);
struct site *end_of_sites(void);
void sites_create(void);
bool all_sites_have_reached(enum site_state state);
/* Sends a number, unless the site has no tunnel. */
void site_send(const struct site *site, enum vmi_agent_message type, uint32_t number);
/* Only the first failure counts. It is shown later, after the ranks' own last words. */
void front_fail(int exit_code, const char *format, ...) PRINTF_LIKE(2);
void front_show_failure(void);

/* private_crm.c */
void private_crm_start(void);
const struct vmi_secret *private_crm_secret(void);
/* Those at which the site may try it. */
struct vmi_ip_addresses private_crm_addresses(const struct site *site);
/* A new connection to it, or -1. */
int private_crm_dial(void);

/* keeper.c */
bool has_terminal(void);
/* Runs the command, with the socket as its input and output, under a process that ends with it. On
 * keeper_dismiss, or our death, that process says farewell through the socket. */
pid_t keeper_start(char *const *command, int our_end, int its_end, int errors);
void keeper_dismiss(pid_t keeper);

/* terminal.c */
/* Opens the site's three streams. Its input starts with these bytes. */
void terminal_connect(struct site *site, const struct vmi_writer *opening);
/* From now on its standard error is not only a batch system's. */
void terminal_on_mpirun(struct site *site);
void terminal_give_input(struct site *site);
/* At each tick in which the site was heard. */
void terminal_on_sign_of_life(struct site *site);
/* Goes on reading where our readers have caught up; in a hurry, regardless. */
void terminal_advance(bool in_a_hurry);
bool terminal_is_done_with(const struct site *site);

/* hang_report.c */
void hang_report_add(struct site *site, struct vmi_reader *waits, uint32_t job_size);
/* Prints what has come so far. */
void hang_report_finish(void);

/* profile.c */
void profile_on_site_started(void);
void profile_add(struct vmi_reader delivery);
void profile_print(void);
void profile_store(void);

/* login.c */
struct login_listeners {
    void (*welcomed)(struct site *site);
    void (*message)(struct site *site, uint16_t type, struct vmi_reader *body);
    void (*lost)(struct site *site, const char *reason);
};
void logins_listen(const struct login_listeners *given);
void login_start(struct site *site);
void login_end(struct site *site);
void logins_tick(void);
void logins_reap(void);

/* sites.c */
void sites_start(void);
/* Takes each site as far as it can go. Returns whether all are done. */
bool sites_advance(void);
void sites_tick(void);
bool sites_have_joined(void);
/* Gives up all that is left, even transfers. */
void sites_abandon(void);

/* waiting.c */
/* Once a second: says what the sites are doing before the job starts. */
void waiting_tick(void);

#endif
