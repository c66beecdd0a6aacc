/* vmieyes starts and watches the ranks of one host for one mpirun, and is their PMIx server.
 * All of it runs on one event loop; only upcalls.c has code on PMIx's thread. In a grid job it
 * also runs a forwarder, which has its own. */
#ifndef VMI_LAUNCH_VMIEYES_DAEMON_H
#define VMI_LAUNCH_VMIEYES_DAEMON_H

#include "launch/binding.h"
#include "launch/control.h"
#include "launch/process.h"
#include "util/job/pulse.h"
#include "util/list.h"

#include <stdatomic.h>

struct job;
struct missing_symbol;
struct rank;

struct output_pipe {
    struct rank *rank;
    enum vmi_stream stream;
    struct event *event; /* NULL once closed */
    struct vmi_list node;
};

struct rank {
    struct job *job;
    uint32_t number, program;
    pid_t process; /* also its process group; 0 when it is not running */
    atomic_uint joins, leaves;
    struct rank *next_client; /* a list of PMIx's thread */
    struct upcall *hello;     /* that thread's too: one that awaits its answer */
    struct upcall *address;   /* the loop's: one that awaits the other ranks' */
    int *start_error; /* shared with the child, which leaves errno there if it cannot exec */
    struct output_pipe outputs[VMI_STREAMS];
    struct bufferevent *input; /* NULL if it has none */
    uint32_t input_owed;       /* bytes not yet reported as taken */
    bool input_ended;
    struct missing_symbol *missing; /* what the loader complained of, or NULL */
    struct vmi_shared_memory meter; /* of a running rank of job 0 */
    bool has_reported;
};

/* PMIx's thread keeps pointers to a job that has started, so that thread frees it. */
struct job {
    struct job *next;
    uint32_t number, size;
    char *name; /* the PMIx namespace; NULL until started */
    struct vmi_launch launch;
    /* For each program. */
    struct vmi_words *environments, *commands;
    char **paths, **executables; /* they differ under a debugger */
    struct rank *ranks;
    uint32_t rank_count;
    struct vmi_cpusets bindings; /* for each rank */
    struct vmi_shared_memory address_book;
    struct vmi_activity past_activity; /* of the ranks that have exited */
    bool has_sent_last_pulse;
};

struct host {
    struct event_base *base;
    struct vmi_channel *channel;
    struct vmi_words environment; /* as this process got it */
    hwloc_topology_t topology;
};

extern const struct host *const host;

/* Each file calls only those that come before it here. */

/* job_table.c */
/* The others follow it. */
struct job *newest_job(void);
struct job *job_add(uint32_t number);
void job_remove(const struct job *job);
void job_free(struct job *job);
struct job *job_numbered(uint32_t number);
/* NULL unless the job has that rank on this host. Takes NULL. */
struct rank *job_rank(struct job *job, uint32_t number);
/* The start of a message about the rank. */
struct vmi_writer rank_message(const struct rank *rank);
void rank_fault(const struct rank *rank, int exit_code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Fails the job for a cause that is no rank's. */
void host_fault(int exit_code, const char *reason);
/* The running rank whose process this is, or NULL. */
struct rank *rank_of_process(pid_t process);

/* other_mpi.c */
/* What to give ranks as PMI_FD. */
int other_mpi_descriptor(void);
/* Fails the job if a rank whose PMIx client is not ours has loaded an MPI library. */
void other_mpi_check(const struct rank *rank);

/* environment.c */
/* What the program would get if it had no need of our libraries. */
struct vmi_words environment_of_user(const struct vmi_launch *launch,
                                     const struct vmi_program *program);
struct vmi_words environment_of_program(const struct vmi_launch *launch,
                                        const struct vmi_program *program);
void environment_add_preload(struct vmi_words *environment, bool has_standard_abi);
void environment_add_rank(struct vmi_words *environment, const struct rank *rank);
const char *library_folder(void);

/* missing_symbol.c */
/* Looks at a piece of the rank's standard error. */
void missing_symbol_watch(struct rank *rank, const char *bytes, size_t size);
/* Fails the job if the rank, which has exited with this code, lacked a symbol of MPI's. */
void missing_symbol_report(const struct rank *rank, int exit_code);
/* True if the program, or a library that it links, needs libmpi_abi. */
bool links_standard_abi(const struct job *job, uint32_t program);

/* streams.c */
/* Gives the child's standard input, output and error. On failure, errno says why. */
bool streams_open(struct rank *rank, int child_ends[3]);
/* Forwards what the rank has written, whatever the window. */
void streams_drain(struct rank *rank);
void streams_grant(uint32_t bytes);
void streams_close(enum vmi_stream stream);
void streams_give_input(struct vmi_reader *message);
/* Calls done when all output has been sent, or soon if a stray process keeps a pipe open. */
void streams_finish(void (*done)(void));

/* server_port.c */
vmi_status server_claim_port(struct vmi_launch_ports ports, int *port, struct vmi_error *error);
/* 0 if there is no -port-range. */
uint16_t server_claimed_port(void);

/* trunks.c */
/* Writes the job data as the ranks are to get it. */
vmi_status trunks_prepare(const struct job *job, struct vmi_reader job_data,
                          struct vmi_writer *for_ranks, struct vmi_error *error);
void trunks_open(struct vmi_reader *message);
/* Once job 0 has started, even at one site. */
const struct vmi_roster *trunks_roster(void);
void trunks_read_gauges(struct vmi_trunk_gauges *gauges);

/* meters.c */
void meters_attach(struct rank *rank, struct vmi_reader encoded);
void meters_send_pulse(void);
void meters_on_exit(struct rank *rank);

/* ranks.c */
void rank_report_exit(struct rank *rank, int wait_status);
void ranks_reap(void);
/* Takes NULL. */
void rank_interrupt(const struct rank *rank);
void ranks_signal(int signal_number);
void ranks_stop(void);
/* Kills every descendant of this process, and waits for them. */
void ranks_kill_all(void);

/* upcalls.c */
/* Passes on what PMIx has queued. */
void upcalls_serve(void);
void upcalls_fence_done(struct vmi_reader *message);
void upcalls_reply(struct vmi_reader *message);
/* Has PMIx forget a job that is in the table no more, and then frees it. */
void upcalls_forget(struct job *job);

/* server_guard.c */
void server_guard_start(void);

/* server.c */
vmi_status server_start(struct vmi_launch_ports ports, struct vmi_error *error);
vmi_status server_add_job(struct job *job, struct vmi_reader job_data, struct vmi_error *error);
void server_add_variables(struct vmi_words *environment, const struct rank *rank);
void server_ask_for_waits(void);

/* processors.c */
void processors_survey(struct vmi_reader *message);
vmi_status processors_choose(struct job *job, struct vmi_error *error);
/* NULL if the rank stays unbound. */
hwloc_const_cpuset_t processors_of(const struct rank *rank);
void processors_report(const struct rank *rank);

/* start.c */
void rank_start(struct rank *rank);

/* jobs.c */
void jobs_prepare(struct vmi_reader *message);
void jobs_start(struct vmi_reader *message);
void jobs_forget(struct vmi_reader *message);

#endif
