/* Asks the ranks what they wait for, and prints each different answer once. */
#include "launch/mpirun/launcher.h"

#include "launch/rank_sets.h"
#include "util/memory.h"

#include <inttypes.h>
#include <stdlib.h>

static const struct timeval patience = {.tv_sec = 1};

static uint32_t answers_due;
static struct event *deadline;

bool waits_are_pending(void)
{
    return answers_due > 0;
}

static char *text_for(const struct rank *rank)
{
    if (rank->waits)
        return *rank->waits ? rank->waits : "is in no MPI call";
    if (!rank->running)
        return "has exited";
    return rank->joins ? "does not answer; it may be stopped, or past MPI_Finalize"
                       : "has not called MPI_Init";
}

void waits_print(const char *whose, char *const *texts, uint32_t size)
{
    char *merged = vmi_rank_texts_merge(texts, size);
    say("what each rank%s is waiting for:", whose);
    output_text(VMI_STDERR, merged);
    free(merged);
}

static void print_job(const struct job *job)
{
    char **texts = vmi_allocate_zeroed(job->size, sizeof *texts);
    for (uint32_t i = 0; i < job->rank_count; i++)
        texts[job->ranks[i].number] = text_for(&job->ranks[i]);
    char *whose = job->number > 0
                      ? vmi_text_format(" of spawned job %" PRIu32, job->number)
                      : vmi_text_copy(launcher->arguments.in_grid ? " at this site" : "");
    waits_print(whose, texts, job->size);
    free(whose);
    free(texts);
}

static void tell_front(const struct job *job)
{
    struct vmi_writer body = {0};
    vmi_write_u8(&body, job->most_joins > 0);
    for (uint32_t i = 0; i < job->rank_count && job->state == JOB_STARTED; i++) {
        vmi_write_u32(&body, job->ranks[i].number);
        vmi_write_text(&body, text_for(&job->ranks[i]));
    }
    console_send(VMI_CONSOLE_WAITS, &body);
}

static void print(void)
{
    for (const struct job *job = first_job(); job; job = job->next) {
        if (job == first_job() && console_is_open())
            tell_front(job);
        else if (job->running > 0 && job->most_joins > 0)
            print_job(job);
        for (uint32_t i = 0; i < job->rank_count; i++) {
            free(job->ranks[i].waits);
            job->ranks[i].waits = NULL;
            job->ranks[i].asked_for_waits = false;
        }
    }
    answers_due = 0;
}

static void on_deadline(VMI_UNUSED int descriptor, VMI_UNUSED short events,
                        VMI_UNUSED void *context)
{
    print();
    outcome_changed();
}

void waits_ask(void)
{
    if (waits_are_pending())
        return;
    for (struct job *job = first_job(); job; job = job->next)
        for (uint32_t i = 0; i < job->rank_count; i++) {
            job->ranks[i].asked_for_waits = job->ranks[i].running && job->ranks[i].joins > 0;
            answers_due += job->ranks[i].asked_for_waits;
        }
    if (answers_due == 0) {
        if (console_is_open())
            tell_front(first_job());
        else if (!outcome_failure())
            say("no rank has called MPI_Init");
        return;
    }
    if (!deadline)
        deadline = evtimer_new(launcher->base, on_deadline, NULL);
    evtimer_add(deadline, &patience);
    daemons_send(VMI_CONTROL_DESCRIBE, 0);
}

void waits_on_answer(struct rank *rank, const char *text)
{
    if (!rank->asked_for_waits || rank->waits)
        return;
    rank->waits = vmi_text_copy(text);
    if (--answers_due > 0)
        return;
    evtimer_del(deadline);
    print();
    outcome_changed();
}
