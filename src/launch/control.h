/* What mpirun and a vmieyes say to each other, over the daemon's standard input and output.
 *
 * Jobs are numbered from 0; the later ones are spawned. Numbers are u32 unless said, and "bytes"
 * run to the end of the message. Output and input each have a window, so that a stalled reader
 * stops its writer while other messages still pass. When its input ends, a daemon kills all that it
 * started and exits. */
#ifndef VMI_LAUNCH_CONTROL_H
#define VMI_LAUNCH_CONTROL_H

#include "launch/policy.h"
#include "net/control/channel.h"
#include "util/job/program.h"

extern const struct vmi_protocol vmi_control_protocol;

enum vmi_control_message {
    /* From mpirun. */
    VMI_CONTROL_PREPARE = 1,  /* job, struct vmi_launch, u8: whether to name the build */
    VMI_CONTROL_START,        /* job, namespace, job data blob, count * (rank, program) by rank */
    VMI_CONTROL_ADDRESSES,    /* a blob for each host of job 0: what its daemon gave as ADDRESS */
    VMI_CONTROL_FENCE_DONE,   /* job, bytes of all hosts */
    VMI_CONTROL_INPUT,        /* rank of job 0, bytes; none at the end of input */
    VMI_CONTROL_OUTPUT_TAKEN, /* count of bytes */
    VMI_CONTROL_CLOSE_STREAM, /* stream, which has lost its reader */
    VMI_CONTROL_SIGNAL,       /* signal */
    VMI_CONTROL_INTERRUPT,    /* rank of job 0, whose debugger gets SIGINT */
    VMI_CONTROL_DESCRIBE,     /* asks each rank for WAITS */
    VMI_CONTROL_REPLY,        /* request, vmi_status, text */
    VMI_CONTROL_FORGET,       /* job, of which nothing is left to run or to send */
    VMI_CONTROL_STOP,         /* ends the ranks, by force if need be */
    VMI_CONTROL_FINISH,       /* all ranks have exited; send what is left */
    VMI_CONTROL_SURVEY,       /* struct vmi_policy, of job 0, before it is placed */
    VMI_CONTROL_TAKE_PULSE,

    /* From vmieyes. */
    VMI_CONTROL_PREPARED = 64, /* job, exit code and reason, or 0 and any build */
    VMI_CONTROL_SURVEYED,      /* job, exit code or 0, reason, struct vmi_survey */
    VMI_CONTROL_ADDRESS,       /* job, bytes: how the daemons of a grid job reach this one */
    VMI_CONTROL_FENCE,         /* job, bytes */
    VMI_CONTROL_INPUT_TAKEN,   /* count of bytes */
    VMI_CONTROL_FAILURE,       /* exit code, reason */
    VMI_CONTROL_HEARTBEAT,
    VMI_CONTROL_FINISHED,   /* a remote shell may not pass on the mere end of our output */
    VMI_CONTROL_SPAWN,      /* request, parent port, count * (struct vmi_program, hosts) */
    VMI_CONTROL_PUBLISH,    /* request, name, value */
    VMI_CONTROL_LOOKUP,     /* request, name */
    VMI_CONTROL_UNPUBLISH,  /* request, name */
    VMI_CONTROL_PULSE,      /* struct vmi_pulse, of job 0 */
    VMI_CONTROL_LAST_PULSE, /* the same, unasked, when that job's last rank here has exited */

    /* From vmieyes about one rank. Each starts with its job and rank. */
    VMI_CONTROL_STARTED = 128, /* process id, path of the program */
    VMI_CONTROL_JOINED,        /* it is in MPI_Init */
    VMI_CONTROL_BOUND,         /* text that follows "rank 3 on host a", if the policy reports */
    VMI_CONTROL_OUTPUT,        /* stream, bytes; none at the end of the stream */
    VMI_CONTROL_METER,         /* goes no further than the daemon */
    VMI_CONTROL_REPORT,        /* bytes */
    VMI_CONTROL_WAITS,         /* text */
    VMI_CONTROL_ABORTED,       /* exit code, reason */
    VMI_CONTROL_FAULT,         /* exit code, text that follows "rank 3 on host a" */
    VMI_CONTROL_EXITED,        /* wait status, calls of MPI_Init, calls of MPI_Finalize */
};

enum vmi_stream { VMI_STDOUT, VMI_STDERR, VMI_STREAMS };

enum {
    VMI_CONTROL_WINDOW = 1 << 20,
    VMI_CONTROL_CHUNK = 1 << 16,
    VMI_HEARTBEAT_SECONDS = 1,
    VMI_EXIT_USAGE = 2,
    VMI_EXIT_NOT_EXECUTABLE = 126,
    VMI_EXIT_NOT_FOUND = 127,
    VMI_EXIT_SIGNAL_BASE = 128,
};

struct vmi_launch_ports {
    uint16_t low, high; /* -port-range; 0 and 0 for any */
    uint16_t forwarded; /* what mpirun's gateway is about to take, or 0 */
};

/* How to start a job's ranks on one host. */
struct vmi_launch {
    struct vmi_words environment; /* mpirun's */
    struct vmi_words settings;    /* NAME=VALUE, for every program */
    struct vmi_words debugger;    /* if any, runs each program; every rank then has an input */
    bool remote, preload;
    struct vmi_inheritance inheritance;
    struct vmi_policy policy;
    struct vmi_launch_ports ports;
    struct vmi_program *programs;
    uint32_t program_count;
};

void vmi_launch_free(struct vmi_launch *launch);
void vmi_launch_write(struct vmi_writer *writer, const struct vmi_launch *launch);
struct vmi_launch vmi_launch_read(struct vmi_reader *reader);

/* Sends a message of one number, and perhaps bytes. */
void vmi_control_send(struct vmi_channel *channel, enum vmi_control_message type, uint32_t number,
                      const void *bytes, size_t size);

#endif
