/* What vmitune tries, what it measured, and what can be said about it. */
#ifndef VMI_TUNE_SWEEP_H
#define VMI_TUNE_SWEEP_H

#include "util/config/tunables.h"
#include "util/words.h"

enum { VMI_SETTING_LIMIT = 1000, VMI_REPEAT_LIMIT = 100 };

/* One tunable and the values to try. */
struct vmi_axis {
    const struct vmi_tunable *tunable;
    char **values;
    size_t count;
};

enum vmi_verdict {
    VMI_VERDICT_BASELINE,
    VMI_VERDICT_NOISE,
    VMI_VERDICT_FASTER,
    VMI_VERDICT_SLOWER,
    VMI_VERDICT_FAILED,
    VMI_VERDICT_UNMEASURED,
    VMI_VERDICT_SAME,
};

struct vmi_setting {
    double seconds[VMI_REPEAT_LIMIT];
    size_t runs;
    char failure[200];    /* empty unless a run failed */
    bool equals_baseline; /* and so is not run */
    /* From vmi_sweep_judge. */
    double median, least, most;
    enum vmi_verdict verdict;
};

/* Starts as all zeros. Setting 0 is the baseline, which changes nothing; the others are all the
 * combinations of the axes' values. */
struct vmi_sweep {
    struct vmi_axis axes[VMI_TUNABLES];
    size_t axis_count;
    struct vmi_setting *settings;
    size_t setting_count, winner;
};

/* text is "NAME=VALUE,VALUE...". */
vmi_status vmi_sweep_add_axis(struct vmi_sweep *sweep, const char *text, struct vmi_error *error);
void vmi_sweep_start(struct vmi_sweep *sweep);
void vmi_sweep_free(struct vmi_sweep *sweep);

/* NULL for the baseline. */
const char *vmi_sweep_value(const struct vmi_sweep *sweep, size_t setting, size_t axis);
/* "eagerlen=4k rdmachunk=1M", or "baseline". */
struct vmi_tunable_text vmi_sweep_label(const struct vmi_sweep *sweep, size_t setting);
/* Puts the setting's values in this process's environment. */
void vmi_sweep_export(const struct vmi_sweep *sweep, size_t setting);

/* Only the ranks know their baseline, at every site, and which classes of link the job has. So the
 * benchmark is asked which values change nothing. This adds the arguments for that. */
void vmi_sweep_ask_for_repeats(const struct vmi_sweep *sweep, struct vmi_words *command);
/* Takes its answer, and marks the settings that equal the baseline. Returns how many remain to be
 * run, with the baseline. */
size_t vmi_sweep_mark_repeats(struct vmi_sweep *sweep, const char *answer);

/* Compares each setting with the baseline. The winner is the quickest of those that are faster
 * beyond the noise, or else the baseline. */
void vmi_sweep_judge(struct vmi_sweep *sweep);
const char *vmi_verdict_name(enum vmi_verdict verdict);

#endif
