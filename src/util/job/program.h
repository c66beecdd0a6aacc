/* One program of a job, as a rank that spawns, mpirun and its daemons pass it on. */
#ifndef VMI_UTIL_JOB_PROGRAM_H
#define VMI_UTIL_JOB_PROGRAM_H

#include "util/words.h"

/* Which of mpirun's variables a program gets. All zeros leaves that to the job. */
struct vmi_inheritance {
    enum { VMI_INHERIT_AS_JOB, VMI_INHERIT_ALL, VMI_INHERIT_LISTED } kind;
    struct vmi_words names;
};

void vmi_inheritance_write(struct vmi_writer *writer, const struct vmi_inheritance *inheritance);
struct vmi_inheritance vmi_inheritance_read(struct vmi_reader *reader);

struct vmi_program {
    struct vmi_words command;
    struct vmi_words settings; /* NAME=VALUE */
    struct vmi_inheritance inheritance;
    char *directory;
    char *search_path; /* searched before PATH; may be empty */
    uint32_t count;    /* of ranks: in the job, or in a message to a daemon, on its host */
};

void vmi_program_write(struct vmi_writer *writer, const struct vmi_program *program);
struct vmi_program vmi_program_read(struct vmi_reader *reader);
void vmi_program_free(struct vmi_program *program);

#endif
