/* Runs blocking collectives for every rank of a layout in one process, as the library does: with a
 * shared area on each host, and the real plans between them. One rank runs at a time, until it has
 * to wait. */
#ifndef VMI_TEST_HOSTS_H
#define VMI_TEST_HOSTS_H

#include "coll/shared/seat.h"
#include "simulator.h"

struct hosts {
    const struct scenario *calls; /* all with the same places */
    uint32_t call_count;
    uint32_t repeats;             /* further runs of each call, which must then not be in place */
    const struct vmi_seat *seats; /* by rank, or NULL */
    uint64_t without_area;        /* a bit for each host, modulo 64 */
    uint64_t seed;                /* of the order in which ranks run; 0 takes them in turn */

    /* While it runs. */
    uint32_t running;  /* a rank, or the number of ranks between two */
    uint32_t repeat;   /* of that rank's call */
    const char *areas; /* all of them, side by side */
    size_t areas_size;
    void (*on_send)(uint32_t from, uint32_t to); /* may be NULL */

    /* Afterwards. */
    uint64_t whole_calls, staged_calls; /* that ranks made on an area */
    uint64_t digest;                    /* of all results */
};

/* NULL if all ranks finished with the right results, and otherwise the fault. */
const char *hosts_run(struct hosts *hosts);

#endif
