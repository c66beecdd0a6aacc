/* mpirun's state, and what its files offer each other. Everything runs on one event loop, but for
 * the threads of output.c. A job goes through these steps:
 *
 *   place its ranks, start a daemon on each host, PREPARE there, (join the grid), START, run
 *
 * If placing depends on the hosts' processors, the job first stands in with one rank on each host,
 * and the daemons answer a SURVEY.
 */
#ifndef VMI_LAUNCH_MPIRUN_LAUNCHER_H
#define VMI_LAUNCH_MPIRUN_LAUNCHER_H

#include "launch/agent_protocol.h"
#include "launch/binding.h"
#include "launch/lines.h"
#include "launch/mpirun/arguments.h"
#include "launch/pattern.h"
#include "launch/process.h"
#include "launch/transfer/transfer.h"

#include <pthread.h>
#include <stdio.h>

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

enum start_method { START_HERE, START_BY_SRUN, START_BY_SHELL };
enum daemon_state { DAEMON_QUEUED, DAEMON_STARTING, DAEMON_READY, DAEMON_CLOSING, DAEMON_GONE };

/* A vmieyes, and the process through which we reach it. */
struct daemon {
    struct daemon *next;
    uint32_t number;
    const char *host;
    enum start_method method;
    enum daemon_state state;
    bool was_ready;
    pid_t process; /* 0 once reaped */
    int wait_status;
    struct vmi_channel *channel;
    struct vmi_error loss;         /* why the channel closed */
    struct event *error_pipe;      /* the process's standard error */
    struct vmi_writer complaints;  /* what came there before it was ready */
    struct vmi_line_source errors; /* and after */
    uint64_t last_heard, silent_seconds;
    uint32_t output_owed; /* bytes not yet reported as taken */
    uint64_t forgotten_ranks;
    struct vmi_survey survey;
};

/* A job's share of one host. */
struct part {
    struct daemon *daemon;
    uint32_t rank_count;
    bool asked, answered; /* to survey, and then to prepare */
    bool in_fence;
};

struct rank {
    struct job *job;
    uint32_t number, program, part;
    bool running;
    pid_t process;
    char *path;
    uint32_t joins;    /* calls of MPI_Init */
    const char *slots; /* from a rank file */
    bool has_exited;
    int wait_status;
    struct vmi_line_source outputs[VMI_STREAMS];
    struct {
        struct output_file *file; /* NULL for none */
        struct vmi_line_source source;
    } files[VMI_STREAMS];
    char *waits;
    bool asked_for_waits;
};

enum job_state { JOB_SURVEYING, JOB_PREPARING, JOB_JOINING, JOB_STARTED, JOB_ABANDONED };

struct job {
    struct job *next;
    uint32_t number;
    enum job_state state;
    char *name; /* its PMIx namespace, which is a secret */
    struct vmi_program *programs;
    uint32_t program_count;
    struct part *parts;
    uint32_t part_count;
    struct rank *ranks; /* this site's, in the order of placement */
    uint32_t rank_count, running, started;
    uint32_t size;               /* at all sites */
    struct rank **rank_numbered; /* NULL for those of other sites */

    struct vmi_writer fence_data;
    uint32_t parts_in_fence;
    bool fenced; /* all ranks have been through MPI_Init */
    uint32_t most_joins;
    const struct rank *absentee; /* of those that exited, the one with the fewest joins */
    uint64_t seconds_waited;     /* in the present step of the start */

    /* Of a spawned job. */
    const char *parent_port;
    struct daemon *requester;
    uint32_t request;
};

/* What main sets up, once. */
struct launcher {
    const char *name;
    const char *speaker; /* starts our messages: the name, and under -grid the site */
    struct arguments arguments;
    struct vmi_words environment; /* for the ranks, as it was before hwloc changed ours */
    struct event_base *base;
};

extern const struct launcher *const launcher;

/* Each file calls only those that come before it here. */

/* console.c */
/* Under mpirun -grid: reads the job from our input, and returns its command line. */
struct vmi_words console_adopt(void);
/* NULL unless we are a site's mpirun under mpirun -grid. */
const struct vmi_site_job *console_job(void);
struct console_listeners {
    void (*message)(uint16_t type, struct vmi_reader *body);
    void (*closed)(const char *reason);
};
void console_open(const struct console_listeners *given);
bool console_is_open(void);
/* Frees the body. Without a console, that is all. */
void console_send(enum vmi_agent_message type, struct vmi_writer *body);
/* `closed` follows, once all has been sent. */
void console_close(int exit_code);

/* complaints.c */
/* The last of what a process said, as indented lines that each follow a newline. For free. */
char *complaints_quote(const uint8_t *bytes, size_t size);
/* A descriptor for a process's standard error, and what has come there, quoted. */
int complaints_open(void);
char *complaints_close(int descriptor);

/* shell.c */
enum start_method start_method_for(const char *host);
/* Starts one of our programs on the daemon's host, with these as its standard descriptors. argument
 * may be NULL. */
pid_t shell_start(const struct daemon *daemon, const char *program, const char *argument,
                  int channel, int errors);
const char *shell_name(const struct daemon *daemon);
/* After a failed start: takes another method, if srun was only our own choice. */
bool daemon_leaves_srun(struct daemon *daemon);

/* daemon_table.c */
struct daemon *first_daemon(void);
/* It gets no more jobs, and ends with its last. */
bool daemon_is_worn_out(const struct daemon *daemon);
/* Finds the host's daemon, or queues a new one. */
struct daemon *daemon_for(const char *host);
/* Frees the message. These two skip a daemon that is not ready. */
void daemon_send(const struct daemon *daemon, enum vmi_control_message type,
                 struct vmi_writer *message);
void daemons_send(enum vmi_control_message type, uint32_t number);
void daemon_reply(const struct daemon *daemon, uint32_t request, vmi_status status,
                  const char *text);

/* job_table.c */
/* The command line's. Spawned ones follow it, until they are over. */
struct job *first_job(void);
uint32_t jobs_ever_made(void);
struct job *job_add(void);
/* For a spawned one. */
void job_free(struct job *job);
struct job *job_numbered(uint32_t number);
struct rank_name {
    char text[600];
};
/* "rank 3 on host a" */
struct rank_name rank_name(const struct rank *rank);
struct vmi_pattern_facts rank_facts(const struct rank *rank);
/* "exited with code 3", or "was killed by SIGSEGV (Segmentation fault)" */
struct vmi_error describe_exit(int wait_status);

/* outcome.c */
/* The watcher runs from the loop after each outcome_changed, so that no caller loses what it
 * uses. */
void outcome_watch(void (*watcher)(void));
void outcome_changed(void);
/* The first code that is not 0 stays, as does the first reason. Any reason ends the job at every
 * site. */
void outcome_set(int exit_code, const char *reason);
int outcome_code(void);
/* NULL unless the job has failed. */
const char *outcome_failure(void);

/* mapping.c */
/* Rewrites the list as the policy asks, so that ranks simply fill it in order. */
void mapping_apply(struct vmi_hosts *hosts);
/* Reorders ranks that have their hosts, as -rank-by asks. */
void mapping_order(const struct job *job, struct rank *ranks, uint32_t count);

/* placement.c */
/* The command line's job, placed or surveying. Bad lists of hosts end the process. */
struct job *place_first_job(void);
vmi_status place_surveyed_job(struct job *job, struct vmi_error *error);
/* host_lists[i] may be NULL, for the default. */
struct job *place_job(struct vmi_program *programs, struct vmi_hosts *const *host_lists,
                      uint32_t count);
/* What MPI_UNIVERSE_SIZE is, unless more ranks run. */
uint32_t placement_slots(void);

/* labels.c */
void label_lines(const struct rank *rank, enum vmi_stream stream, struct vmi_line_source *source);

/* output.c */
/* Returns 0 or an errno. */
int write_all(int descriptor, const uint8_t *bytes, size_t size);
void output_start(void);
void output_add_rank(struct rank *rank);
void output_write(enum vmi_stream stream, struct vmi_line_source *source, const void *bytes,
                  size_t size);
void output_end(enum vmi_stream stream, struct vmi_line_source *source);
/* Lets the daemon send as much again, once our readers have caught up. */
void output_repay(struct daemon *daemon, size_t size);
/* mpirun's own text, in its place among the ranks' lines. */
void output_text(enum vmi_stream stream, const char *text);
/* The lines of -watch, for standard error. In place, they stay below all else until the next, and
 * none takes them away. Otherwise the caller has made sure that no line is open. */
void output_status(const char *text, bool in_place);
bool output_status_is_in_place(void);
bool output_is_in_mid_line(void);
void output_prompt(const char *text);
void say(const char *format, ...) PRINTF_LIKE(1);
bool output_is_broken(void);
bool output_has_lost_reader(enum vmi_stream stream);
bool output_is_file(enum vmi_stream stream);
/* Whether writers should wait. The outcome changes when there is room again. */
bool output_is_behind(void);
/* Shows all that is held. The outcome changes when it has been written. */
bool output_flush(void);
bool output_is_done_with(const struct job *job);

/* copies.c */
/* The owner fills in the first three fields. */
struct copy {
    struct vmi_transfer transfer;
    char where[VMI_HOST_NAME_LIMIT + 16]; /* such as: host a */
    void (*done)(struct copy *copy);
    struct event *event; /* NULL unless it runs */
    pthread_t thread;
    int socket, doorbell;
    uint64_t started;
    bool has_shown_progress;
};
/* Returns the socket for its far end. It ends soon after that closes. */
int copy_start(struct copy *copy);
/* It then ends soon, and leaves no unfinished file. */
void copy_cancel(struct copy *copy);
char *copy_explain_failure(const struct copy *copy);

/* mpir.c */
/* Replaces this process by TotalView, unless that is what started it. */
void mpir_run_totalview(char **argv);
bool mpir_is_debugged(void);
void mpir_announce(const struct job *job);
void mpir_announce_abort(const char *reason);

/* failure.c */
/* Prints the reason and ends the job at every site. Only the first failure counts. */
void fail(int exit_code, const char *format, ...) PRINTF_LIKE(2);
/* The same for a reason that is the whole job's, or that names its site. */
void fail_at_large(int exit_code, const char *reason);
/* The same as fail, but after spare_ranks the others keep their time to end by themselves. */
void fail_for_rank(const struct rank *rank, int exit_code, const char *cause);
void spare_ranks(void);

/* output_files.c */
/* Before a grid job joins: empties the files that other sites may share, while none can be writing
 * to them. */
void output_files_empty_shared(const struct job *job);
/* Opens those of a job whose ranks have their numbers. */
vmi_status output_files_open(struct job *job, struct vmi_error *error);
/* Takes a rank's output to wherever it is to go. No bytes end the stream. */
void output_deliver(struct rank *rank, enum vmi_stream stream, const void *bytes, size_t size);
/* Ends the job's streams. False while a file still needs the job for an unfinished line. */
bool output_files_finish(struct job *job);

/* input.c */
/* Reads our standard input while resumed. take gets no bytes at its end. */
void input_start(void (*take)(const char *bytes, size_t size));
void input_resume(bool reading);
void input_forward_to(const struct rank *rank);
void input_on_taken(uint32_t size);
void rank_give_input(const struct rank *rank, const void *bytes, size_t size);

/* waits.c */
/* Prints what each rank waits for, and then the outcome changes. */
void waits_ask(void);
/* whose follows "each rank". Ranks whose text is NULL are left out. */
void waits_print(const char *whose, char *const *texts, uint32_t size);
void waits_on_answer(struct rank *rank, const char *text);
bool waits_are_pending(void);

/* gdb.c */
struct vmi_words gdb_command(void);
bool gdb_has_rank(const struct rank *rank);
void gdb_start(struct job *job);
void gdb_on_output(const struct rank *rank, const void *bytes, size_t size);
/* False if there is no debugger to take the interrupt. */
bool gdb_interrupt(void);

/* parent.c */
/* The port of the process that started us through MPI_Comm_spawn, or NULL. Call it first. */
const char *parent_adopt(void);
/* Tells that process that its children are in MPI_Init. */
void parent_release(void);
/* Unless it hears this before we exit, the parent ends too. */
void parent_spare(void);

/* profiling.c */
void profiling_start(const struct vmi_roster *roster, uint32_t site);
void profiling_add_report(struct vmi_reader report);
void profiling_add_last_pulse(struct vmi_reader *encoded);
/* The ranks are about to be ended. */
void profiling_cut_short(void);
void profiling_write_share(struct vmi_writer *share);
void profiling_add_share(struct vmi_reader share);
void profiling_mark_partial(void);
/* -stats and the verdict, after the ranks' last lines: of any recorder, and of our job. */
struct vmi_recorder;
void profiling_print(const struct vmi_recorder *of);
void profiling_report(void);
void profiling_finish(void);

/* start.c */
/* The job's parts are the roster's hosts from first_host on. */
void job_start(struct job *job, const struct vmi_roster *roster, uint32_t first_host);
void job_finish_fence(struct job *job, const struct vmi_writer *data);

/* grid.c */
struct grid_listeners {
    void (*signalled)(int signal_number);
    void (*told)(struct vmi_reader message);
    void (*ended)(int exit_code);
};
void grid_listen(const struct grid_listeners *given);
/* With -grid-check, makes a placed job one rank of the checking program on each of its hosts. */
void grid_replace_with_check(struct job *job);
/* The rest do nothing outside a grid job. */
void grid_note_build(const char *noted);
void grid_join(struct job *job);
/* Under -grid, the front has heard from every site. */
void grid_on_join_message(struct vmi_reader *body);
/* After fail: tells the other sites, if this one has not joined. */
void grid_report_failure(const char *reason);
void grid_fence(const struct vmi_writer *data);
/* Tells the other sites that ours will never get through MPI_Init. */
void grid_report_absence(const struct rank *rank, const char *cause);
/* Our number among the sites. */
uint32_t grid_site(void);
/* NULL until the sites have met. */
const struct vmi_roster *grid_roster(void);
/* To every other site. It starts with an enum vmi_control_message. Frees it. */
void grid_tell(struct vmi_writer *message);
void grid_signal(int signal_number);
void grid_abort_if_failed(void);
/* False if there is nothing to wait for; else `ended` follows. */
bool grid_finish(void);

/* host_files.c */
/* Each calls done when it is, perhaps at once. A failure to stage ends the job instead. */
void host_files_stage(void (*done)(void));
bool host_files_are_being_staged(void);
void host_files_collect(void (*done)(void));
void host_files_cancel(void);

/* watch.c */
/* Does nothing without -watch, or a second time. */
void watch_start(const char *const *site_names, uint32_t count);
/* A site's, as pulses.c writes it. */
void watch_add_pulse(struct vmi_reader message);
void watch_stop(void);

/* pulses.c */
/* When the first rank has started. */
void pulses_start(void);
void pulses_on_answer(const struct daemon *daemon, struct vmi_reader pulse);
/* By another site. */
void pulses_on_asked(void);

/* names.c */
void names_on_request(const struct daemon *daemon, enum vmi_control_message type,
                      struct vmi_reader *request);
void names_on_told(struct vmi_reader message);

/* trunks.c */
void trunks_on_address(uint32_t part, struct vmi_reader address);
/* After its type. */
void trunks_on_told(struct vmi_reader message);

/* ranks.c */
void rank_on_started(struct rank *rank, pid_t process, const char *path);
void rank_on_joined(struct rank *rank);
void rank_on_aborted(const struct rank *rank, int exit_code, const char *reason);
void rank_on_exited(struct rank *rank, int wait_status, uint32_t joins, uint32_t leaves);
void ranks_list_exit_codes(void);

/* jobs.c */
void jobs_prepare_where_ready(void);
/* For the answers to SURVEY and to PREPARE. */
void job_on_answer(struct job *job, struct part *part, int exit_code, const char *reason);
void job_on_fence(struct job *job, struct part *part, struct vmi_reader data);
void jobs_on_daemon_lost(const struct daemon *daemon, const char *reason);
void jobs_tick(void);

/* spawn.c */
void spawn_on_request(struct daemon *daemon, struct vmi_reader *request);

/* messages.c */
void daemon_on_message(struct daemon *daemon, uint16_t type, struct vmi_reader *body);

/* daemons.c */
void daemons_start_queued(void);
void daemons_reap(void);
void daemons_tick(void);
/* Asks each to close. With force, gives them up at once. */
void daemons_finish(bool force);
bool daemons_are_gone(void);

/* ending.c */
void ending_start(void);

/* front/front.c */
/* With -grid, in place of all from placement.c on but output, input and copies. */
void front_start(void);

#endif
