/* One report of what the ranks of all sites wait for. */
#include "launch/mpirun/front/front.h"

#include "net/control/loop.h"
#include "util/memory.h"

#include <stdlib.h>

/* From the first site's answer; a site gives its own ranks a second. */
enum { PATIENCE_SECONDS = 3 };

static char **texts; /* NULL between reports */
static uint32_t size;
static bool has_mpi_ranks, was_last;
static struct event *deadline;

void hang_report_finish(void)
{
    if (!texts)
        return;
    evtimer_del(deadline);
    front_show_failure();
    was_last = outcome_failure() != NULL;
    if (has_mpi_ranks)
        waits_print("", texts, size);
    else if (!was_last)
        say("no rank has called MPI_Init");
    for_each_site (site) {
        if (!site->has_told_waits && has_mpi_ranks)
            say("site \"%s\" has not answered", site->plan->name);
        site->has_told_waits = false;
    }
    for (uint32_t rank = 0; rank < size; rank++)
        free(texts[rank]);
    free((void *) texts);
    texts = NULL;
}

static void on_deadline(VMI_UNUSED int descriptor, VMI_UNUSED short events,
                        VMI_UNUSED void *context)
{
    hang_report_finish();
}

static void open_report(uint32_t job_size)
{
    size = job_size;
    texts = vmi_allocate_zeroed(size, sizeof *texts);
    has_mpi_ranks = false;
    if (!deadline)
        deadline = vmi_event_new(launcher->base, -1, 0, on_deadline, NULL);
    vmi_event_after(deadline, PATIENCE_SECONDS * VMI_SECOND);
}

void hang_report_add(struct site *site, struct vmi_reader *waits, uint32_t job_size)
{
    /* At -timeout every site asks every other, and the later answers only show the job ending. */
    if (was_last || site->has_told_waits)
        return;
    if (!texts)
        open_report(job_size);
    site->has_told_waits = true;
    has_mpi_ranks |= vmi_read_u8(waits);
    while (waits->size > 0 && !waits->failed) {
        uint32_t rank = vmi_read_u32(waits);
        const char *text = vmi_read_text(waits);
        if (rank < size && !texts[rank])
            texts[rank] = vmi_text_copy(text);
    }
    for_each_site (other)
        if (!other->has_told_waits)
            return;
    hang_report_finish();
}
