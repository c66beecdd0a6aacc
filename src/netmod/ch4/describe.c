#include "netmod/ch4/describe.h"

#include "netmod/ch4/p2p/out_of_band.h"
#include "netmod/ch4/waiting_call.h"
#include "util/clock.h"
#include "util/options.h"

#include <pthread.h>

enum { LINES_OF_A_KIND = 4 };
#define PATIENCE (700 * VMI_MILLISECOND)

atomic_bool vmi_ch4_is_asked;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t answered = PTHREAD_COND_INITIALIZER;
static bool is_running;
static char *answer;

struct description {
    FILE *text;
    size_t counts[VMI_UNFINISHED_KINDS];
};

static void print_unfinished(const struct vmi_unfinished *unfinished, void *context)
{
    struct description *description = context;
    FILE *text = description->text;
    if (description->counts[unfinished->kind]++ >= LINES_OF_A_KIND)
        return;
    const struct vmi_match *match = &unfinished->match;
    uint32_t context_id = (uint32_t) (match->bits >> 32);
    if (context_id == VMI_OOB_CONTEXT + VMI_OOB_FILE_REQUEST ||
        context_id == VMI_OOB_CONTEXT + VMI_OOB_FILE_REPLY) {
        fprintf(text, "forwards a file to or from world rank %u\n", match->source);
        return;
    }
    if (context_id == VMI_OOB_CONTEXT + VMI_OOB_PUT ||
        context_id == VMI_OOB_CONTEXT + VMI_OOB_GET) {
        fprintf(text, "moves one-sided data to or from world rank %u\n", match->source);
        return;
    }
    if (context_id >> VMI_CH4_CONTEXT_BITS == VMI_OOB_CONTEXT >> VMI_CH4_CONTEXT_BITS) {
        fputs("is meeting the processes of another job\n", text);
        return;
    }
    if (unfinished->kind == VMI_UNFINISHED_RECEIVE && match->source == VMI_ANY_PEER) {
        fputs("waits to receive from any rank", text);
    } else if (unfinished->kind == VMI_UNFINISHED_RECEIVE) {
        fprintf(text, "waits to receive from rank %u", match->data);
    } else {
        fprintf(text,
                unfinished->kind == VMI_UNFINISHED_SEND
                    ? "waits to send %zu bytes to world rank %u"
                    : "has not asked for %zu bytes that came from world rank %u",
                unfinished->size, match->source);
    }
    if (context_id & MPIR_CONTEXT_COLL_OFFSET || context_id >> VMI_CH4_CONTEXT_BITS) {
        fputs(", inside a collective\n", text);
        return;
    }
    if (match->ignore)
        fputs(", with any tag", text);
    else
        fprintf(text, ", with tag %d", (int) match->bits);
    if (MPIR_Process.comm_world && context_id == MPIR_Process.comm_world->context_id)
        fputs(", on MPI_COMM_WORLD\n", text);
    else
        fprintf(text, ", on communicator %u\n", vmi_ch4_context_family(context_id));
}

void vmi_ch4_answer(void)
{
    pthread_mutex_lock(&mutex);
    size_t size;
    struct description description = {0};
    if (atomic_exchange(&vmi_ch4_is_asked, false))
        description.text = open_memstream(&answer, &size);
    if (description.text) {
        fprintf(description.text, "in %s\n", vmi_ch4_waiting_call().name);
        if (vmi_engine_is_at_unexpected_limit(vmi_ch4.engine))
            fprintf(description.text,
                    "has used up -unexpected-limit %s, so its senders wait until it receives\n",
                    vmi_size_text(vmi_ch4.config.unexpected_limit).text);
        vmi_engine_survey(vmi_ch4.engine, print_unfinished, &description);
        size_t unlisted = 0;
        for (unsigned kind = 0; kind < VMI_UNFINISHED_KINDS; kind++)
            unlisted +=
                VMI_MAX(description.counts[kind], (size_t) LINES_OF_A_KIND) - LINES_OF_A_KIND;
        if (unlisted > 0)
            fprintf(description.text, "and %zu more\n", unlisted);
        fclose(description.text);
        pthread_cond_broadcast(&answered);
    }
    pthread_mutex_unlock(&mutex);
}

static char *ask(void)
{
    struct timespec deadline = vmi_clock_wall_time_after(PATIENCE);
    pthread_mutex_lock(&mutex);
    if (is_running) {
        atomic_store(&vmi_ch4_is_asked, true);
        vmi_links_wake(vmi_ch4.links);
    }
    while (is_running && !answer && pthread_cond_timedwait(&answered, &mutex, &deadline) == 0)
        continue;
    atomic_store(&vmi_ch4_is_asked, false);
    char *text = answer;
    answer = NULL;
    pthread_mutex_unlock(&mutex);
    return text;
}

static void set_running(bool running)
{
    pthread_mutex_lock(&mutex);
    is_running = running;
    pthread_cond_broadcast(&answered);
    pthread_mutex_unlock(&mutex);
}

void vmi_ch4_describe_start(void)
{
    struct vmi_meter *meter = vmi_engine_meter(vmi_ch4.engine);
    bool is_reported =
        vmi_ch4.job->has_daemon && (!vmi_ch4.config.disable_profiling || vmi_ch4.config.stats);
    vmi_shared_memory_unname(&meter->memory);
    vmi_meter_start(meter, is_reported);
    if (is_reported)
        vmi_engine_blame_waits(vmi_ch4.engine, vmi_ch4_waiting_call);
    set_running(true);
    vmi_job_on_describe(ask);
}

void vmi_ch4_describe_stop(void)
{
    set_running(false);
}
