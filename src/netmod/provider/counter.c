/* Counters. Reading one makes progress in its whole domain. */
#include "netmod/provider/state.h"

#include "util/memory.h"

#include <stdlib.h>

static void announce_change(struct vmi_fi_counter *counter)
{
    counter->domain->has_news = true;
    vmi_fi_signal_set(&counter->signal, true);
}

void vmi_fi_count(struct vmi_fi_counter *counter, bool has_failed)
{
    if (!counter)
        return;
    ++*(has_failed ? &counter->errors : &counter->successes);
    counter->has_untold_failure |= has_failed;
    announce_change(counter);
}

static uint64_t read_value(struct vmi_fi_counter *counter, const uint64_t *value)
{
    vmi_fi_lock(counter->domain);
    vmi_fi_progress(counter->domain);
    uint64_t result = *value;
    if (value == &counter->errors)
        counter->has_untold_failure = false;
    vmi_fi_unlock(counter->domain);
    return result;
}

static uint64_t read_successes(struct fid_cntr *handle)
{
    return read_value(VMI_FI_OBJECT(counter, handle), &VMI_FI_OBJECT(counter, handle)->successes);
}

static uint64_t read_errors(struct fid_cntr *handle)
{
    return read_value(VMI_FI_OBJECT(counter, handle), &VMI_FI_OBJECT(counter, handle)->errors);
}

enum change { ADD = 0, SET = 1, OF_ERRORS = 2 };

static int change(struct fid_cntr *handle, unsigned how, uint64_t amount)
{
    struct vmi_fi_counter *counter = VMI_FI_OBJECT(counter, handle);
    uint64_t *value = how & OF_ERRORS ? &counter->errors : &counter->successes;
    vmi_fi_lock(counter->domain);
    *value = how & SET ? amount : *value + amount;
    if (how == (SET | OF_ERRORS))
        counter->has_untold_failure = false;
    announce_change(counter);
    vmi_fi_unlock(counter->domain);
    return 0;
}

static int add_successes(struct fid_cntr *handle, uint64_t amount)
{
    return change(handle, ADD, amount);
}

static int set_successes(struct fid_cntr *handle, uint64_t amount)
{
    return change(handle, SET, amount);
}

static int add_errors(struct fid_cntr *handle, uint64_t amount)
{
    return change(handle, ADD | OF_ERRORS, amount);
}

static int set_errors(struct fid_cntr *handle, uint64_t amount)
{
    return change(handle, SET | OF_ERRORS, amount);
}

struct goal {
    const struct vmi_fi_counter *counter;
    uint64_t threshold, errors_before;
};

static bool is_decided(void *subject)
{
    const struct goal *goal = subject;
    return goal->counter->successes >= goal->threshold || goal->counter->has_untold_failure ||
           goal->counter->errors != goal->errors_before;
}

static int await(struct fid_cntr *handle, uint64_t threshold, int milliseconds)
{
    struct vmi_fi_counter *counter = VMI_FI_OBJECT(counter, handle);
    if (counter->signal.kind == FI_WAIT_NONE)
        return -FI_EINVAL;
    vmi_fi_lock(counter->domain);
    struct goal goal = {counter, threshold, counter->errors};
    int result = -FI_ETIMEDOUT;
    if (vmi_fi_wait(counter->domain, is_decided, &goal, milliseconds))
        result = counter->successes >= threshold ? 0 : -FI_EAVAIL;
    if (result == -FI_EAVAIL)
        counter->has_untold_failure = false;
    vmi_fi_unlock(counter->domain);
    return result;
}

static int control(struct fid *handle, int command, void *argument)
{
    return vmi_fi_signal_control(&VMI_FI_OBJECT(counter, handle)->signal, command, argument);
}

static int close_counter(struct fid *handle)
{
    struct vmi_fi_counter *counter = VMI_FI_OBJECT(counter, handle);
    if (vmi_fi_domain_disown(counter->domain, &counter->users) != 0)
        return -FI_EBUSY;
    vmi_fi_signal_close(&counter->signal);
    free(counter);
    return 0;
}

int vmi_fi_counter_open(struct fid_domain *domain, struct fi_cntr_attr *attributes,
                        struct fid_cntr **counter, void *context)
{
    static struct fi_ops object_ops = VMI_FI_OPS(close_counter, VMI_FI_NO_BIND, .control = control);
    static struct fi_ops_cntr ops = {sizeof ops,    read_successes,      read_errors,
                                     add_successes, set_successes,       await,
                                     add_errors,    .seterr = set_errors};
    if (attributes->events != FI_CNTR_EVENTS_COMP || attributes->flags)
        return -FI_EINVAL;
    struct vmi_fi_counter made = {{{FI_CLASS_CNTR, context, &object_ops}, &ops},
                                  .domain = VMI_FI_OBJECT(domain, domain)};
    int result = vmi_fi_signal_open(made.domain, attributes->wait_obj, &made.signal);
    if (result != 0)
        return result;
    vmi_fi_domain_adopt(made.domain);
    *counter = vmi_duplicate(&made, sizeof made);
    return 0;
}
