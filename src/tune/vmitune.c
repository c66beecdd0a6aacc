/* vmitune: times a program under many settings of the tunables, and writes the best as a specfile.
 */
#include "launch/mpirun/option_table.h"
#include "launch/process.h"
#include "tune/results.h"
#include "tune/trial.h"
#include "util/base.h"
#include "util/log.h"
#include "util/memory.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OPTION_SWEEP = -1, OPTION_REPEATS = -2, OPTION_OUTPUT = -3 };
enum { USUAL_REPEATS = 5, LEAST_TIMEOUT = 30, TIMEOUT_FACTOR = 20 };

static const struct vmi_option own_options[] = {
    {"sweep", "NAME=V1,V2...",
     "Values of a tunable to try; repeat it for more tunables (default eagerlen, rdmachunk and "
     "rdmapipeline)",
     OPTION_SWEEP},
    {"repeats", "N", "Runs of each setting, from 2 to 100 (default 5)", OPTION_REPEATS},
    {"o output", "NAME", "Write NAME.csv, NAME.svg and NAME.xml (default vmitune)", OPTION_OUTPUT},
};

static struct vmi_command command = {
    .name = "vmitune",
    .usage = "[OPTION...] [MPIRUN_OPTION...] [PROGRAM [ARGUMENT...]]",
    .summary = "Times PROGRAM, or a built-in benchmark, with every combination of some tunables, "
               "and writes the best as a specfile. It also takes the options of mpirun. For a grid "
               "job, give it -grid, or start the same sweep at every site.",
};

static const char *const extensions[] = {"csv", "svg", "xml"};

static struct {
    struct vmi_sweep sweep;
    uint64_t repeats;
    const char *output;
    struct vmi_words mpirun, program; /* mpirun and its options; the program and its arguments */
    const char *key;                  /* of a grid job */
    bool has_timeout, has_grid_file;
    unsigned timeout, runs;
    size_t turn, turns;
} tuner = {.repeats = USUAL_REPEATS, .output = "vmitune"};

static void gather_options(void)
{
    size_t own = VMI_COUNT_OF(own_options), count = 0;
    const struct vmi_option *of_mpirun = mpirun_options(&count);
    struct vmi_option *options = vmi_allocate_zeroed(own + count, sizeof *options);
    memcpy(options, own_options, sizeof own_options);
    for (size_t i = 0; i < count; i++) {
        options[own + i] = of_mpirun[i];
        options[own + i].help = NULL;
    }
    command.options = options;
    command.option_count = own + count;
}

static bool sets_tunable(const char *flag, const char *value)
{
    if (vmi_word_index("-env -genv -x", flag, strlen(flag), false) < 0)
        return false;
    for (size_t i = 0; i < VMI_TUNABLES; i++) {
        const struct vmi_tunable_text variable = vmi_tunable_variable(&vmi_tunables[i]);
        if (vmi_word_index(variable.text, value, strcspn(value, "="), false) == 0)
            return true;
    }
    return false;
}

static void take_mpirun_option(const struct vmi_option_match *match)
{
    const char *names = match->option->names;
    char *flag = vmi_text_format("-%.*s", (int) strcspn(names, " "), names);
    const struct vmi_tunable *tunable = vmi_tunable_find(flag, NULL);
    struct vmi_error error;
    /* As a flag, a tunable would beat the sweep, which sets the environment. */
    if (tunable) {
        if (vmi_tunable_export(tunable, match->values[0], &error) != VMI_OK)
            vmi_usage_error(&command, "%s", error.text);
    } else if (strcmp(flag, "-key") == 0) {
        tuner.key = match->values[0];
    } else if (sets_tunable(flag, match->values[0])) {
        vmi_usage_error(&command, "%s %s would hide the sweep; give the tunable as a flag", flag,
                        match->values[0]);
    } else {
        tuner.has_timeout |= strcmp(flag, "-timeout") == 0;
        tuner.has_grid_file |= match->option->id == GRID_FILE;
        mpirun_option_write(match, &tuner.mpirun);
    }
    free(flag);
}

static void take_option(const struct vmi_option_match *match)
{
    struct vmi_error error;
    const char *value = match->values[0];
    if (match->option->id == OPTION_SWEEP) {
        if (vmi_sweep_add_axis(&tuner.sweep, value, &error) != VMI_OK)
            vmi_usage_error(&command, "-sweep: %s", error.text);
    } else if (match->option->id == OPTION_REPEATS) {
        if (vmi_parse_count(value, 2, VMI_REPEAT_LIMIT, &tuner.repeats, &error) != VMI_OK)
            vmi_usage_error(&command, "-repeats: %s", error.text);
    } else if (match->option->id == OPTION_OUTPUT) {
        tuner.output = value;
    } else {
        take_mpirun_option(match);
    }
}

static void add_benchmark(struct vmi_words *program)
{
    char *path = vmi_process_helper("vmitune-benchmark");
    vmi_words_add(program, path);
    free(path);
}

static void add_usual_axes(void)
{
    const char *const at_one_site[] = {"eagerlen=4k,16k,64k", "rdmachunk=64k,256k,1M",
                                       "rdmapipeline=1,4,16"};
    const char *const across_sites[] = {"wan-eagerlen=64k,1M,8M", "rdmachunk=64k,256k,1M",
                                        "rdmapipeline=16,256"};
    for (size_t i = 0; i < VMI_COUNT_OF(at_one_site); i++)
        vmi_sweep_add_axis(
            &tuner.sweep, (tuner.key || tuner.has_grid_file ? across_sites : at_one_site)[i], NULL);
}

static void parse(int argc, char **argv)
{
    char *mpirun = vmi_text_format("%s/mpirun", vmi_process_folder());
    vmi_words_add(&tuner.mpirun, mpirun);
    free(mpirun);
    gather_options();
    struct vmi_option_match match;
    int index = 1;
    while (mpirun_option_next(&command, argc, argv, &index, &match))
        take_option(&match);
    vmi_words_add_all(&tuner.program, argv + index);
    if (tuner.program.count == 0)
        add_benchmark(&tuner.program);
    if (tuner.sweep.axis_count == 0)
        add_usual_axes();
    tuner.has_timeout |= getenv("MPIEXEC_TIMEOUT") != NULL;
    struct vmi_config config;
    struct vmi_error error;
    if (vmi_config_load_and_carry(&config, &error) != VMI_OK)
        vmi_usage_error(&command, "%s", error.text);
}

static FILE *open_output(const char *extension, const char *mode)
{
    char *name = vmi_text_format("%s.%s", tuner.output, extension);
    FILE *file = fopen(name, mode);
    if (!file)
        vmi_fatal("cannot write %s: %s", name, strerror(errno));
    free(name);
    return file;
}

static void add_option(struct vmi_words *words, const char *name, char *value)
{
    vmi_words_add(words, name);
    vmi_words_add(words, value);
    free(value);
}

static bool run_once(const struct vmi_words *program, size_t setting, struct vmi_trial *trial)
{
    struct vmi_words words = {0};
    vmi_words_add_all(&words, tuner.mpirun.items);
    /* The sites keep step because each run is a job with a key of its own. */
    if (tuner.key)
        add_option(&words, "-key", vmi_text_format("%s-%u", tuner.key, tuner.runs));
    if (tuner.timeout && !tuner.has_timeout)
        add_option(&words, "-timeout", vmi_text_format("%u", tuner.timeout));
    vmi_words_add_all(&words, program->items);
    tuner.runs++;
    bool succeeded = vmi_trial_run(words.items, &tuner.sweep, setting, trial);
    vmi_words_free(&words);
    return succeeded;
}

/* An untimed run fills the caches, waits for the other sites, and shows a wrong command at once. */
static void warm_up(void)
{
    struct vmi_trial trial;
    vmi_log(VMI_LOG_ALWAYS, "%zu settings, %u runs of each; warming up", tuner.sweep.setting_count,
            (unsigned) tuner.repeats);
    if (!run_once(&tuner.program, 0, &trial))
        vmi_fatal("the job fails before any tuning, with %s", trial.failure.text);
    tuner.timeout = LEAST_TIMEOUT + (unsigned) (TIMEOUT_FACTOR * trial.elapsed);
}

/* If the benchmark cannot run here, every setting is timed. */
static void find_repeats(void)
{
    struct vmi_words question = {0};
    struct vmi_trial trial = {0};
    add_benchmark(&question);
    vmi_sweep_ask_for_repeats(&tuner.sweep, &question);
    const char *answer = run_once(&question, 0, &trial) ? trial.answer.text : "";
    tuner.turns = tuner.repeats * vmi_sweep_mark_repeats(&tuner.sweep, answer);
    vmi_words_free(&question);
}

static void measure(size_t index)
{
    struct vmi_setting *setting = &tuner.sweep.settings[index];
    if (setting->equals_baseline)
        return;
    tuner.turn++;
    /* Another site may not have seen the failure, and would wait for us. */
    if (*setting->failure && !tuner.key)
        return;
    struct vmi_trial trial;
    struct vmi_error outcome;
    bool succeeded = run_once(&tuner.program, index, &trial);
    /* A program may well end in order when it is interrupted, but its time then means nothing. */
    if (vmi_trial_interruption())
        return;
    if (succeeded) {
        setting->seconds[setting->runs++] = trial.seconds;
        vmi_error_set(&outcome, "%.4g s", trial.seconds);
    } else {
        int length = (int) VMI_MIN(strcspn(trial.failure.text, "\n"), sizeof setting->failure - 1);
        snprintf(setting->failure, sizeof setting->failure, "%.*s", length, trial.failure.text);
        vmi_error_set(&outcome, "failed with %s", setting->failure);
    }
    vmi_log(VMI_LOG_ALWAYS, "[%zu/%zu] %s: %s", tuner.turn, tuner.turns,
            vmi_sweep_label(&tuner.sweep, index).text, outcome.text);
}

/* Each round runs every setting once, in a new order, so that a drift in the machine's speed
 * favours none. The seed is fixed, so every site has the same order. */
static void run_rounds(void)
{
    unsigned short seed[3] = {1, 2, 3};
    size_t order[VMI_SETTING_LIMIT + 1] = {0}, count = tuner.sweep.setting_count;
    for (size_t round = 0; round < tuner.repeats; round++) {
        for (size_t i = 0; i < count; i++) {
            size_t other = (size_t) nrand48(seed) % (i + 1);
            order[i] = order[other];
            order[other] = i;
        }
        for (size_t i = 0; i < count && !vmi_trial_interruption(); i++)
            measure(order[i]);
    }
}

static void close_output(FILE *file, const char *extension)
{
    if ((ferror(file) | fclose(file)) != 0)
        vmi_fatal("cannot write %s.%s: %s", tuner.output, extension, strerror(errno));
}

static void write_results(void)
{
    const struct vmi_sweep *sweep = &tuner.sweep;
    struct vmi_config winner;
    struct vmi_error error;
    vmi_results_table(stdout, sweep);
    fflush(stdout);
    vmi_sweep_export(sweep, sweep->winner);
    if (vmi_config_load(&winner, &error) != VMI_OK)
        vmi_fatal("%s", error.text);
    FILE *files[VMI_COUNT_OF(extensions)];
    for (size_t i = 0; i < VMI_COUNT_OF(extensions); i++)
        files[i] = open_output(extensions[i], "w");
    vmi_results_csv(files[0], sweep);
    vmi_results_svg(files[1], sweep);
    vmi_results_specfile(files[2], &winner);
    for (size_t i = 0; i < VMI_COUNT_OF(extensions); i++)
        close_output(files[i], extensions[i]);
    if (sweep->winner)
        printf("\nThe winner is %s.\n", vmi_sweep_label(sweep, sweep->winner).text);
    else
        printf(
            "\nNo setting beat the baseline beyond the noise, so the specfile changes nothing.\n");
    printf("Wrote %s.csv, %s.svg and %s.xml; use it with mpirun -specfile %s.xml\n", tuner.output,
           tuner.output, tuner.output, tuner.output);
}

int main(int argc, char **argv)
{
    vmi_log_start(command.name, 0);
    parse(argc, argv);
    vmi_sweep_start(&tuner.sweep);
    warm_up();
    for (size_t i = 0; i < VMI_COUNT_OF(extensions); i++)
        fclose(open_output(extensions[i], "a")); /* find out before the sweep, not after it */
    find_repeats();
    vmi_trial_catch_signals();
    run_rounds();
    if (vmi_trial_interruption())
        vmi_log(VMI_LOG_ALWAYS, "interrupted; these are the runs so far");
    vmi_sweep_judge(&tuner.sweep);
    write_results();
    return vmi_trial_interruption() ? 128 + vmi_trial_interruption() : 0;
}
