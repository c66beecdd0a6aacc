/* mincut: prints the placement of a profiled job's ranks that sends least between sites. */
#include "profile/partition.h"
#include "profile/service.h"
#include "profile/verdict.h"
#include "util/base.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/options.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OPTION_JOB, OPTION_SERVER, OPTION_USER, OPTION_SECRET, OPTION_DATABASE, OPTION_SITES };

static const struct vmi_option options[] = {
    {"j job", "JOBID", "The job, or last for the newest that is not partial", OPTION_JOB},
    {"h server", "HOST[:PORT]", "Ask a vmiprofile server (port 7778)", OPTION_SERVER},
    {"u user", "USER", "Only a job of this user", OPTION_USER},
    {"p secret", "SECRETFILE", "The server's secret (default ~/.vmi/secret)", OPTION_SECRET},
    {"db", "FILE", "The store (default $VMI_PROFILE_DB, or ~/.local/state/vmi/profile.db)",
     OPTION_DATABASE},
    {"sites", "N,N...",
     "Ranks at each site (default the job's own sites, or two halves if it had one)", OPTION_SITES},
};

static const struct vmi_command command = {
    "mincut", "-j JOBID [OPTION...]",
    "Divides a profiled job's ranks among sites so that the fewest bytes pass between them.",
    options, VMI_COUNT_OF(options)};

struct sites {
    uint32_t *sizes, count;
    uint64_t ranks;
};

static void add_site(struct sites *sites, uint32_t size)
{
    if (size == 0)
        return;
    sites->sizes = vmi_reallocate(sites->sizes, sites->count + 1, sizeof size);
    sites->sizes[sites->count++] = size;
    sites->ranks += size;
}

static void parse_sites(const char *text, struct sites *sites)
{
    char *copy = vmi_text_copy(text), *rest = copy;
    while (rest) {
        struct vmi_error error;
        uint64_t size = 0;
        if (vmi_parse_count(strsep(&rest, ","), 1, VMI_PROFILE_RANK_LIMIT, &size, &error) != VMI_OK)
            vmi_usage_error(&command, "-sites: %s; write the sizes as 16,16", error.text);
        add_site(sites, (uint32_t) size);
    }
    free(copy);
}

static void take_sites_of_job(const struct vmi_profile *profile, struct sites *sites)
{
    if (profile->site_count == 1) {
        add_site(sites, (profile->job.size + 1) / 2);
        add_site(sites, profile->job.size / 2);
        return;
    }
    uint32_t *sizes = vmi_allocate_zeroed(profile->site_count, sizeof *sizes);
    for (uint32_t rank = 0; rank < profile->job.size; rank++)
        sizes[vmi_profile_site_of(profile, rank)]++;
    for (uint32_t site = 0; site < profile->site_count; site++)
        add_site(sites, sizes[site]);
    free(sizes);
}

static void print_partition(const struct vmi_profile *profile, const struct sites *sites)
{
    const struct vmi_parts parts = {sites->sizes, sites->count, false};
    uint32_t size = profile->job.size;
    uint32_t *site_of = vmi_allocate_zeroed(size, sizeof *site_of);
    struct vmi_graph graph;
    vmi_graph_of_profile(&graph, profile);
    vmi_partition_in_blocks(&parts, site_of);
    uint64_t block_cut = vmi_graph_cut(&graph, site_of);
    uint64_t cut = vmi_partition(&graph, &parts, site_of);
    uint32_t *order = vmi_partition_order(site_of, size, sites->count);
    printf("job: %" PRIu64 "\ncut: %" PRIu64 " bytes\nblock placement: %" PRIu64 " bytes\n",
           profile->job.id, cut, block_cut);
    for (uint32_t site = 0, next = 0; site < sites->count; site++) {
        printf("site %u:", site);
        for (uint32_t i = 0; i < sites->sizes[site]; i++)
            printf(" %u", order[next++]);
        putchar('\n');
    }
    if (ferror(stdout) || fflush(stdout) != 0)
        vmi_fatal("cannot write the output: %s", strerror(errno));
    free(order);
    free(site_of);
    vmi_graph_free(&graph);
}

int main(int argc, char **argv)
{
    const char *values[VMI_COUNT_OF(options)] = {0};
    struct vmi_option_match match;
    int index = 1;
    vmi_log_start(command.name, 0);
    while (vmi_options_next(&command, argc, argv, &index, &match))
        values[match.option->id] = match.values[0];
    if (index < argc)
        vmi_usage_error(&command, "unexpected \"%s\"; see mincut -help", argv[index]);
    if (!values[OPTION_JOB])
        vmi_usage_error(&command, "name a job with -j JOBID or -j last");
    if (values[OPTION_SERVER] && values[OPTION_DATABASE])
        vmi_usage_error(&command, "give -h or -db, not both");
    if (!values[OPTION_DATABASE])
        values[OPTION_SERVER] = vmi_profile_server(values[OPTION_SERVER]);
    if (values[OPTION_SECRET] && !values[OPTION_SERVER])
        vmi_usage_error(&command, "-secret is for a server; name one with -h");

    struct vmi_error error;
    struct vmi_query query = {.user = values[OPTION_USER]};
    struct sites sites = {0};
    if (vmi_job_id_parse(values[OPTION_JOB], &query.id, &error) != VMI_OK)
        vmi_usage_error(&command, "-j: %s", error.text);
    query.complete_only = query.id == 0;
    if (values[OPTION_SITES])
        parse_sites(values[OPTION_SITES], &sites);
    const struct vmi_profile_source source = {.server = values[OPTION_SERVER],
                                              .secret_file = values[OPTION_SECRET],
                                              .file = values[OPTION_DATABASE]};
    struct vmi_profile profile;
    vmi_status status = vmi_source_load(&source, &query, &profile, &error);
    if (status != VMI_OK)
        vmi_fatal("-j %s: %s%s", values[OPTION_JOB], error.text,
                  status == VMI_NOT_FOUND && query.complete_only
                      ? ". A partial profile is used only if -j gives its id"
                      : "");
    if (!values[OPTION_SITES])
        take_sites_of_job(&profile, &sites);
    if (sites.ranks != profile.job.size)
        vmi_usage_error(&command, "-sites holds %" PRIu64 " ranks, but the job has %u", sites.ranks,
                        profile.job.size);
    if (vmi_job_is_partial(&profile.job))
        vmi_log(VMI_LOG_ALWAYS, "warning: the profile is partial. %s",
                vmi_partial_note(&profile.job).text);
    print_partition(&profile, &sites);
    vmi_profile_free(&profile);
    free(sites.sizes);
    return 0;
}
