#include "tune/sweep.h"

#include "util/base.h"
#include "util/memory.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The chance of calling any setting of a sweep different when none is; and the least difference
 * that is worth a change. */
static const double false_alarm = 0.05, least_difference = 0.02;

static size_t combinations(const struct vmi_sweep *sweep)
{
    size_t count = 1;
    for (size_t axis = 0; axis < sweep->axis_count; axis++)
        count *= sweep->axes[axis].count;
    return count;
}

static vmi_status add_values(struct vmi_axis *axis, char *values, struct vmi_error *error)
{
    while (values) {
        const char *value = strsep(&values, ",");
        struct vmi_config scratch;
        struct vmi_error cause;
        value += strspn(value, " ");
        if (vmi_tunable_assign(axis->tunable, value, VMI_ALL_CLASSES, &scratch, &cause) != VMI_OK)
            return vmi_fail(error, VMI_INVALID, "%s: %s", axis->tunable->name, cause.text);
        axis->values = vmi_reallocate(axis->values, axis->count + 1, sizeof *axis->values);
        axis->values[axis->count++] = vmi_text_copy(value);
    }
    return VMI_OK;
}

static vmi_status add_axis(struct vmi_sweep *sweep, char *text, struct vmi_error *error)
{
    const char *name = strsep(&text, "=");
    if (!text)
        return vmi_fail(error, VMI_INVALID,
                        "\"%.200s\" is not NAME=VALUES, such as rdmachunk=64k,256k,1M", name);
    const struct vmi_tunable *tunable = vmi_tunable_find(name, error);
    if (!tunable)
        return VMI_INVALID;
    size_t axis = 0;
    while (axis < sweep->axis_count && sweep->axes[axis].tunable != tunable)
        axis++;
    if (axis == sweep->axis_count)
        sweep->axes[sweep->axis_count++].tunable = tunable;
    if (add_values(&sweep->axes[axis], text, error) != VMI_OK)
        return VMI_INVALID;
    if (combinations(sweep) > VMI_SETTING_LIMIT)
        return vmi_fail(error, VMI_INVALID, "that makes %zu combinations; the limit is %d",
                        combinations(sweep), VMI_SETTING_LIMIT);
    return VMI_OK;
}

vmi_status vmi_sweep_add_axis(struct vmi_sweep *sweep, const char *text, struct vmi_error *error)
{
    char *copy = vmi_text_copy(text);
    vmi_status status = add_axis(sweep, copy, error);
    free(copy);
    return status;
}

void vmi_sweep_start(struct vmi_sweep *sweep)
{
    sweep->setting_count = 1 + combinations(sweep);
    sweep->settings = vmi_allocate_zeroed(sweep->setting_count, sizeof *sweep->settings);
}

void vmi_sweep_free(struct vmi_sweep *sweep)
{
    for (size_t axis = 0; axis < sweep->axis_count; axis++) {
        for (size_t i = 0; i < sweep->axes[axis].count; i++)
            free(sweep->axes[axis].values[i]);
        free(sweep->axes[axis].values);
    }
    free(sweep->settings);
    *sweep = (struct vmi_sweep){0};
}

static size_t value_index(const struct vmi_sweep *sweep, size_t setting, size_t axis)
{
    size_t combination = setting - 1;
    for (size_t later = axis + 1; later < sweep->axis_count; later++)
        combination /= sweep->axes[later].count;
    return combination % sweep->axes[axis].count;
}

const char *vmi_sweep_value(const struct vmi_sweep *sweep, size_t setting, size_t axis)
{
    return setting ? sweep->axes[axis].values[value_index(sweep, setting, axis)] : NULL;
}

struct vmi_tunable_text vmi_sweep_label(const struct vmi_sweep *sweep, size_t setting)
{
    struct vmi_tunable_text label = {"baseline"};
    size_t used = 0;
    for (size_t axis = 0; setting && axis < sweep->axis_count && used < sizeof label.text; axis++)
        used += (size_t) snprintf(label.text + used, sizeof label.text - used, "%s%s=%s",
                                  axis ? " " : "", sweep->axes[axis].tunable->name,
                                  vmi_sweep_value(sweep, setting, axis));
    return label;
}

void vmi_sweep_export(const struct vmi_sweep *sweep, size_t setting)
{
    for (size_t axis = 0; setting && axis < sweep->axis_count; axis++)
        vmi_tunable_export(sweep->axes[axis].tunable, vmi_sweep_value(sweep, setting, axis), NULL);
}

void vmi_sweep_ask_for_repeats(const struct vmi_sweep *sweep, struct vmi_words *command)
{
    for (const struct vmi_axis *axis = sweep->axes; axis < sweep->axes + sweep->axis_count; axis++)
        for (size_t i = 0; i < axis->count; i++) {
            char *assignment =
                vmi_text_format("%s=%s", vmi_tunable_variable(axis->tunable).text, axis->values[i]);
            vmi_words_add(command, assignment);
            free(assignment);
        }
}

size_t vmi_sweep_mark_repeats(struct vmi_sweep *sweep, const char *answer)
{
    size_t remaining = 1, length = strlen(answer);
    for (size_t setting = 1; setting < sweep->setting_count; setting++) {
        bool is_same = true;
        for (size_t axis = 0, first = 0; axis < sweep->axis_count;
             first += sweep->axes[axis++].count) {
            size_t at = first + value_index(sweep, setting, axis);
            is_same &= at < length && answer[at] == '=';
        }
        sweep->settings[setting].equals_baseline = is_same;
        remaining += !is_same;
    }
    return remaining;
}

static int compare_seconds(const void *left, const void *right)
{
    double first = *(const double *) left, second = *(const double *) right;
    return (first > second) - (first < second);
}

static void summarise(struct vmi_setting *setting)
{
    double sorted[VMI_REPEAT_LIMIT];
    size_t runs = setting->runs;
    if (runs == 0)
        return;
    memcpy(sorted, setting->seconds, runs * sizeof *sorted);
    qsort(sorted, runs, sizeof *sorted, compare_seconds);
    setting->least = sorted[0];
    setting->most = sorted[runs - 1];
    setting->median = (sorted[(runs - 1) / 2] + sorted[runs / 2]) / 2;
}

/* Of the logarithms, since noise in timings is a factor. */
struct estimate {
    double mean, variance_of_mean, freedom;
};

static struct estimate estimate(const struct vmi_setting *setting)
{
    double runs = (double) setting->runs, mean = 0, squares = 0;
    for (size_t i = 0; i < setting->runs; i++)
        mean += log(setting->seconds[i]) / runs;
    for (size_t i = 0; i < setting->runs; i++)
        squares += pow(log(setting->seconds[i]) - mean, 2);
    return (struct estimate){mean, squares / (runs - 1) / runs + 1e-12, runs - 1};
}

/* The chance that Student's t lies further from 0 than this. With t = sqrt(freedom) tan(angle),
 * its density is a power of the angle's cosine. */
static double chance_beyond(double t, double freedom)
{
    enum { STEPS = 4000 };
    double limit = atan(fabs(t) / sqrt(freedom)), beyond = 0, all = 0;
    for (int i = 0; i < STEPS; i++) {
        double step = (i + 0.5) / STEPS;
        all += pow(cos(step * M_PI_2), freedom - 1) * M_PI_2;
        beyond += pow(cos(limit + step * (M_PI_2 - limit)), freedom - 1) * (M_PI_2 - limit);
    }
    return beyond / all;
}

/* Welch's test, with Bonferroni's correction for the number of settings. */
static enum vmi_verdict compare(const struct vmi_setting *setting,
                                const struct vmi_setting *baseline, size_t comparisons)
{
    if (setting->runs < 2 || baseline->runs < 2)
        return VMI_VERDICT_UNMEASURED;
    struct estimate own = estimate(setting), base = estimate(baseline);
    double difference = own.mean - base.mean;
    double variance = own.variance_of_mean + base.variance_of_mean;
    double freedom = pow(variance, 2) / (pow(own.variance_of_mean, 2) / own.freedom +
                                         pow(base.variance_of_mean, 2) / base.freedom);
    if (fabs(difference) < least_difference ||
        chance_beyond(difference / sqrt(variance), freedom) * (double) comparisons > false_alarm)
        return VMI_VERDICT_NOISE;
    return difference < 0 ? VMI_VERDICT_FASTER : VMI_VERDICT_SLOWER;
}

void vmi_sweep_judge(struct vmi_sweep *sweep)
{
    size_t comparisons = 0;
    for (size_t i = 1; i < sweep->setting_count; i++)
        comparisons += !sweep->settings[i].equals_baseline;
    sweep->winner = 0;
    for (size_t i = 0; i < sweep->setting_count; i++) {
        struct vmi_setting *setting = &sweep->settings[i];
        summarise(setting);
        if (*setting->failure)
            setting->verdict = VMI_VERDICT_FAILED;
        else if (i == 0)
            setting->verdict = VMI_VERDICT_BASELINE;
        else if (setting->equals_baseline)
            setting->verdict = VMI_VERDICT_SAME;
        else
            setting->verdict = compare(setting, sweep->settings, comparisons);
        if (setting->verdict == VMI_VERDICT_FASTER &&
            setting->median < sweep->settings[sweep->winner].median)
            sweep->winner = i;
    }
}

const char *vmi_verdict_name(enum vmi_verdict verdict)
{
    static const char *const names[] = {"baseline", "within noise", "faster",          "slower",
                                        "failed",   "too few runs", "same as baseline"};
    return names[verdict];
}
