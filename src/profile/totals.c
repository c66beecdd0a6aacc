#include "profile/totals.h"

#include "util/base.h"
#include "util/memory.h"

#include <inttypes.h>
#include <stdlib.h>

enum vmi_link_class vmi_flow_class(const struct vmi_profile *profile, const struct vmi_flow *flow)
{
    if (profile->ranks[flow->sender].host == profile->ranks[flow->receiver].host)
        return VMI_LINK_HOST;
    return vmi_profile_site_of(profile, flow->sender) ==
                   vmi_profile_site_of(profile, flow->receiver)
               ? VMI_LINK_SITE
               : VMI_LINK_WAN;
}

static void add_counters(struct vmi_counters *sum, const struct vmi_counters *more)
{
    for (size_t i = 0; i < VMI_COUNTER_COUNT; i++) {
        uint64_t so_far = vmi_counter_get(sum, i), value = vmi_counter_get(more, i);
        vmi_counter_set(sum, i,
                        vmi_counter_kinds[i].is_peak ? VMI_MAX(so_far, value) : so_far + value);
    }
}

void vmi_totals_compute(const struct vmi_profile *profile, struct vmi_totals *totals)
{
    size_t sites = profile->site_count;
    *totals = (struct vmi_totals){
        .site_pairs = vmi_allocate_zeroed(sites * sites, sizeof *totals->site_pairs)};
    for (size_t i = 0; i < profile->flow_count; i++) {
        const struct vmi_flow *flow = &profile->flows[i];
        enum vmi_link_class link_class = vmi_flow_class(profile, flow);
        size_t pair = vmi_profile_site_of(profile, flow->sender) * sites +
                      vmi_profile_site_of(profile, flow->receiver);
        vmi_tally_add(&totals->all, flow->tally);
        vmi_tally_add(&totals->paths[flow->path], flow->tally);
        vmi_tally_add(&totals->origins[flow->origin][flow->path], flow->tally);
        vmi_tally_add(&totals->devices[flow->device], flow->tally);
        vmi_tally_add(&totals->classes[link_class], flow->tally);
        vmi_tally_add(&totals->sizes[link_class][flow->path][flow->bucket], flow->tally);
        vmi_tally_add(&totals->site_pairs[pair], flow->tally);
    }
    for (uint32_t rank = 0; rank < profile->job.size; rank++)
        add_counters(&totals->counters, &profile->ranks[rank].counters);
}

void vmi_totals_free(struct vmi_totals *totals)
{
    free(totals->site_pairs);
    totals->site_pairs = NULL;
}

/* A site's name must stay one field of one line. */
static void print_word(FILE *output, const char *word)
{
    fputc(' ', output);
    for (; *word; word++)
        fputc((unsigned char) *word <= ' ' ? '_' : *word, output);
}

static void print_tally(FILE *output, const char *kind, const char *name, const char *second_name,
                        struct vmi_tally tally)
{
    fprintf(output, "stats: %s", kind);
    print_word(output, name);
    if (second_name)
        print_word(output, second_name);
    fprintf(output, " messages=%" PRIu64 " bytes=%" PRIu64 "\n", tally.messages, tally.bytes);
}

void vmi_stats_print(FILE *output, const struct vmi_profile *profile)
{
    struct vmi_totals totals;
    vmi_totals_compute(profile, &totals);
    fprintf(output, "stats: job %" PRIu64 " ranks=%u reported=%u seconds=%.3f\n", profile->job.id,
            profile->job.size, profile->job.reported,
            (double) profile->job.wall_microseconds / 1e6);
    for (enum vmi_path path = 0; path < VMI_PATHS; path++)
        print_tally(output, "path", vmi_path_name(path), NULL, totals.paths[path]);
    for (enum vmi_origin origin = 0; origin < VMI_ORIGINS; origin++)
        for (enum vmi_path path = 0; path < VMI_PATHS; path++)
            print_tally(output, vmi_origin_name(origin), vmi_path_name(path), NULL,
                        totals.origins[origin][path]);
    for (enum vmi_device_kind kind = 0; kind < VMI_DEVICE_KINDS; kind++)
        print_tally(output, "device", vmi_device_kind_name(kind), NULL, totals.devices[kind]);
    for (enum vmi_link_class link_class = 0; link_class < VMI_LINK_CLASSES; link_class++)
        print_tally(output, "link", vmi_link_class_name(link_class), NULL,
                    totals.classes[link_class]);
    for (size_t from = 0; from < profile->site_count; from++)
        for (size_t to = 0; to < profile->site_count; to++)
            print_tally(output, "sites", profile->sites[from].name, profile->sites[to].name,
                        totals.site_pairs[from * profile->site_count + to]);
    for (size_t i = 0; i < VMI_COUNTER_COUNT; i++)
        fprintf(output, "stats: counter %s=%" PRIu64 "\n", vmi_counter_kinds[i].name,
                vmi_counter_get(&totals.counters, i));
    if (vmi_job_is_partial(&profile->job))
        fprintf(output, "stats: partial recorded=%u\n", profile->job.recorded);
    vmi_totals_free(&totals);
}
