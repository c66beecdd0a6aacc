#include "profile/recorder.h"

#include "profile/export.h"
#include "profile/service.h"
#include "profile/totals.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/thread.h"
#include "util/words.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Time limits, to which a large profile adds a second for each ROWS_PER_SECOND. */
enum { SERVER_SECONDS = 2, STORE_SECONDS = 5, ROWS_PER_SECOND = 50000 };

struct vmi_recorder {
    struct vmi_profile profile;
    uint64_t started;
    uint32_t site;
    bool prints_stats, prints_verdict;
    bool stores; /* false if any site disabled profiling */
    char *server, *secret_file;
    void (*deliver)(const void *bytes, size_t size);
    struct vmi_error warning;
    struct vmi_error saving_warning; /* the saving thread's */
};

static char *copy_if_given(const char *text)
{
    return text && *text ? vmi_text_copy(text) : NULL;
}

struct vmi_recorder *vmi_recorder_create(const struct vmi_recorder_setup *setup)
{
    struct vmi_recorder *recorder = vmi_allocate_zeroed(1, sizeof *recorder);
    char *arguments = vmi_shell_join(setup->command + 1);
    vmi_profile_start(&recorder->profile, setup->roster, setup->command[0], arguments);
    free(arguments);
    struct vmi_profile_site *site = &recorder->profile.sites[setup->site];
    free(site->tunables);
    site->tunables = vmi_config_describe(setup->config);
    recorder->started = vmi_clock_now();
    recorder->prints_stats = setup->config->stats;
    recorder->prints_verdict = setup->prints_verdict;
    recorder->site = setup->site;
    recorder->stores = !setup->config->disable_profiling;
    recorder->server = copy_if_given(setup->server);
    recorder->secret_file = copy_if_given(setup->secret_file);
    recorder->deliver = setup->deliver;
    return recorder;
}

void vmi_recorder_add_report(struct vmi_recorder *recorder, const void *report, size_t size)
{
    if (!vmi_profile_add_report(&recorder->profile, report, size))
        vmi_error_set(&recorder->warning, "the profile leaves out a rank's unreadable report");
}

void vmi_recorder_add_trunks(struct vmi_recorder *recorder, const struct vmi_trunk_gauges *trunks)
{
    for (uint32_t i = 0; i < trunks->count; i++)
        vmi_trunk_gauges_add(&recorder->profile.trunks, &trunks->each[i]);
}

void vmi_recorder_mark_partial(struct vmi_recorder *recorder)
{
    recorder->profile.job.was_cut_short = true;
}

void vmi_recorder_cut_short(struct vmi_recorder *recorder)
{
    struct vmi_profile *profile = &recorder->profile;
    for (uint32_t rank = 0; rank < profile->job.size; rank++)
        if (vmi_profile_site_of(profile, rank) == recorder->site && !profile->ranks[rank].reported)
            profile->job.was_cut_short = true;
}

void vmi_recorder_write_share(const struct vmi_recorder *recorder, struct vmi_writer *share)
{
    vmi_write_u8(share, recorder->stores);
    if (recorder->stores || recorder->prints_stats)
        vmi_profile_write(share, &recorder->profile);
}

static bool merge(struct vmi_recorder *recorder, struct vmi_reader *encoded)
{
    struct vmi_profile other;
    bool is_first = recorder->profile.job.size == 0;
    bool is_read = vmi_profile_read(encoded, is_first ? &recorder->profile : &other);
    bool is_merged = is_read && (is_first || vmi_profile_merge(&recorder->profile, &other));
    if (is_read && !is_first)
        vmi_profile_free(&other);
    if (!is_merged)
        vmi_error_set(&recorder->warning, "the profile leaves out a site's unreadable share");
    return is_merged;
}

void vmi_recorder_add_share(struct vmi_recorder *recorder, const void *share, size_t size)
{
    struct vmi_reader reader = vmi_reader_of(share, size);
    if (!vmi_read_u8(&reader) && !reader.failed)
        recorder->stores = false;
    if (reader.size > 0)
        merge(recorder, &reader);
}

char *vmi_recorder_describe(const struct vmi_recorder *recorder)
{
    char *text = NULL;
    size_t size = 0;
    FILE *buffer = recorder->deliver ? NULL : open_memstream(&text, &size);
    if (!buffer)
        return vmi_text_copy("");
    if (recorder->prints_stats)
        vmi_stats_print(buffer, &recorder->profile);
    if (recorder->prints_verdict && recorder->profile.job.recorded > 0)
        vmi_export_text(buffer, &recorder->profile);
    fclose(buffer);
    return text;
}

static unsigned extra_seconds(const struct vmi_recorder *recorder)
{
    size_t rows = recorder->profile.flow_count + recorder->profile.wait_count;
    return (unsigned) (rows / ROWS_PER_SECOND);
}

static void *save(void *context)
{
    struct vmi_recorder *recorder = context;
    struct vmi_error remote = {""}, local;
    const struct vmi_profile_source server = {.server = recorder->server,
                                              .secret_file = recorder->secret_file,
                                              .seconds = SERVER_SECONDS + extra_seconds(recorder)};
    if (server.server && vmi_source_save(&server, &recorder->profile, &remote) == VMI_OK)
        return NULL;
    if (vmi_source_save(&(struct vmi_profile_source){0}, &recorder->profile, &local) != VMI_OK)
        vmi_error_set(&recorder->saving_warning, "the profile was not stored: %s%s%s", remote.text,
                      server.server ? "; " : "", local.text);
    else if (server.server)
        vmi_error_set(&recorder->saving_warning, "the profile went to the local store instead: %s",
                      remote.text);
    return NULL;
}

/* With signals blocked in the thread, a file size limit gives an error instead of killing us. */
static void save_in_time(struct vmi_recorder *recorder)
{
    if (!recorder->stores || recorder->profile.job.recorded == 0)
        return;
    unsigned seconds = STORE_SECONDS + extra_seconds(recorder);
    if (recorder->server)
        seconds += SERVER_SECONDS + extra_seconds(recorder);
    struct vmi_error cause;
    if (vmi_thread_run_within(seconds, save, recorder, &cause) != VMI_OK)
        vmi_error_set(&recorder->warning, "the profile was not stored: %s", cause.text);
    else if (*recorder->saving_warning.text)
        recorder->warning = recorder->saving_warning;
    else
        vmi_log(VMI_LOG_STARTUP, "stored the profile as job %" PRIu64, recorder->profile.job.id);
}

static void deliver(const struct vmi_recorder *recorder)
{
    struct vmi_writer bytes = {0};
    vmi_write_u8(&bytes, recorder->stores);
    vmi_write_u8(&bytes, recorder->prints_stats);
    vmi_write_u8(&bytes, recorder->prints_verdict);
    vmi_profile_write(&bytes, &recorder->profile);
    recorder->deliver(bytes.bytes, bytes.size);
    vmi_writer_free(&bytes);
}

static void warn(const struct vmi_recorder *recorder)
{
    if (*recorder->warning.text)
        vmi_log(VMI_LOG_ALWAYS, "warning: %s", recorder->warning.text);
}

void vmi_recorder_note_end(struct vmi_recorder *recorder, int exit_code)
{
    struct vmi_job_summary *job = &recorder->profile.job;
    job->wall_microseconds = (vmi_clock_now() - recorder->started) / VMI_MICROSECOND;
    job->exit_code = (uint32_t) exit_code;
}

void vmi_recorder_finish(struct vmi_recorder *recorder, int exit_code)
{
    vmi_recorder_note_end(recorder, exit_code);
    if (!recorder->deliver)
        save_in_time(recorder);
    else if (recorder->stores || recorder->prints_stats || recorder->prints_verdict)
        deliver(recorder);
    warn(recorder);
}

struct vmi_recorder *vmi_recorder_create_for_deliveries(const char *server, const char *secret_file)
{
    return vmi_duplicate(&(struct vmi_recorder){.stores = true,
                                                .server = copy_if_given(server),
                                                .secret_file = copy_if_given(secret_file)},
                         sizeof(struct vmi_recorder));
}

void vmi_recorder_add_delivery(struct vmi_recorder *recorder, const void *bytes, size_t size)
{
    struct vmi_reader reader = vmi_reader_of(bytes, size);
    bool stores = vmi_read_u8(&reader), prints_stats = vmi_read_u8(&reader),
         prints_verdict = vmi_read_u8(&reader);
    if (!merge(recorder, &reader))
        return;
    recorder->stores &= stores;
    recorder->prints_stats |= prints_stats;
    recorder->prints_verdict |= prints_verdict;
}

void vmi_recorder_store(struct vmi_recorder *recorder)
{
    save_in_time(recorder);
    warn(recorder);
}
