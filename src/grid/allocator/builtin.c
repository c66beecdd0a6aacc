/* The allocators default, random and mincut. They see only what a loaded module sees. */
#include "grid/allocator/module.h"
#include "net/key.h"
#include "profile/partition.h"
#include "util/base.h"
#include "util/memory.h"
#include "util/options.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SERVER_SECONDS = 10 };

#define SAY(job, ...) snprintf((job)->message, sizeof(job)->message, __VA_ARGS__)

static int init_nothing(int argc VMI_UNUSED, char *argv[] VMI_UNUSED)
{
    return 0;
}

static int terminate_nothing(void)
{
    return 0;
}

static bool takes_arguments(PCRM_JOB job, struct vmi_words uri, const char *keys)
{
    for (size_t i = 1; i < uri.count; i++) {
        size_t length = strcspn(uri.items[i], "=");
        if (uri.items[i][length] && vmi_word_index(keys, uri.items[i], length, false) >= 0)
            continue;
        SAY(job, "unknown argument \"%.200s\"; it takes %s%s", uri.items[i],
            *keys ? "KEY=VALUE, with the keys: " : "none", keys);
        return false;
    }
    return true;
}

/* With no order, ranks ascend. */
static void fill_slots(PCRM_JOB job, const uint32_t *order)
{
    uint32_t next = 0;
    for (uint32_t i = 0; i < job->subjob_count; i++)
        for (uint32_t slot = 0; slot < job->subjobs[i].size; slot++, next++)
            job->subjobs[i].ranks[slot] = (int) (order ? order[next] : next);
}

static int allocate_by_arrival(PCRM_JOB job, int argc, char *argv[])
{
    fill_slots(job, NULL);
    return takes_arguments(job, (struct vmi_words){argv, (size_t) argc}, "") ? 0 : 1;
}

static char *default_name(void)
{
    return "ranks in order of arrival, version 1";
}

const struct vmi_allocator_functions vmi_default_allocator = {init_nothing, allocate_by_arrival,
                                                              terminate_nothing, default_name};

static int allocate_at_random(PCRM_JOB job, int argc, char *argv[])
{
    struct vmi_words uri = {argv, (size_t) argc};
    const char *seed_text = vmi_words_value(uri, "seed");
    struct vmi_error error;
    uint64_t seed = 0;
    if (!takes_arguments(job, uri, "seed"))
        return 1;
    if (!seed_text) {
        vmi_random(&seed, sizeof seed);
    } else if (vmi_parse_count(seed_text, 0, UINT32_MAX, &seed, &error) != VMI_OK) {
        SAY(job, "seed: %.400s", error.text);
        return 1;
    }
    unsigned short state[3] = {(unsigned short) (seed >> 32), (unsigned short) seed,
                               (unsigned short) (seed >> 16)};
    uint32_t *order = vmi_allocate_zeroed(job->size, sizeof *order);
    for (uint32_t rank = 1; rank < job->size; rank++) {
        uint32_t slot = 1 + (uint32_t) (erand48(state) * rank);
        order[rank] = order[slot];
        order[slot] = rank;
    }
    fill_slots(job, order);
    free(order);
    return 0;
}

static char *random_name(void)
{
    return "ranks shuffled, version 1";
}

const struct vmi_allocator_functions vmi_random_allocator = {init_nothing, allocate_at_random,
                                                             terminate_nothing, random_name};

const struct vmi_allocator_request *vmi_mincut_request;

static void place_on_hosts(const struct vmi_graph *graph, const uint32_t *members,
                           uint32_t *scratch, const CRM_SUBJOB *subjob)
{
    struct vmi_graph site;
    vmi_graph_subset(graph, members, subjob->size, scratch, &site);
    uint32_t *host_of = vmi_allocate_zeroed(subjob->size, sizeof *host_of);
    vmi_partition(&site, &(struct vmi_parts){subjob->host_sizes, subjob->host_count, false},
                  host_of);
    uint32_t *order = vmi_partition_order(host_of, subjob->size, subjob->host_count);
    for (uint32_t slot = 0; slot < subjob->size; slot++)
        subjob->ranks[slot] = (int) members[order[slot]];
    free(order);
    free(host_of);
    vmi_graph_free(&site);
}

static void place(PCRM_JOB job, const struct vmi_graph *graph, uint64_t profile_id)
{
    uint32_t *sizes = vmi_allocate_zeroed(job->subjob_count, sizeof *sizes);
    uint32_t *site_of = vmi_allocate_zeroed(job->size, sizeof *site_of);
    uint32_t *scratch = vmi_allocate_zeroed(job->size, sizeof *scratch);
    for (uint32_t i = 0; i < job->subjob_count; i++)
        sizes[i] = job->subjobs[i].size;
    const struct vmi_parts sites = {sizes, job->subjob_count, true};
    vmi_partition_in_blocks(&sites, site_of);
    uint64_t block_cut = vmi_graph_cut(graph, site_of);
    uint64_t cut = vmi_partition(graph, &sites, site_of);
    uint32_t *order = vmi_partition_order(site_of, job->size, job->subjob_count);
    for (uint32_t i = 0, first = 0; i < job->subjob_count; first += sizes[i++])
        place_on_hosts(graph, order + first, scratch, &job->subjobs[i]);
    SAY(job,
        "placed by the profile of job %" PRIu64 ": %" PRIu64
        " bytes between sites, against %" PRIu64 " in order of arrival",
        profile_id, cut, block_cut);
    free(order);
    free(scratch);
    free(site_of);
    free(sizes);
}

static void build_from_hints(const CRM_JOB *job, struct vmi_graph *graph)
{
    struct vmi_edge *edges = vmi_allocate_zeroed(job->edge_count, sizeof *edges);
    for (size_t i = 0; i < job->edge_count; i++)
        edges[i] =
            (struct vmi_edge){job->edges[i].sender, job->edges[i].receiver, job->edges[i].bytes};
    vmi_graph_build(graph, job->size, edges, job->edge_count);
    free(edges);
}

static vmi_status find_graph(const CRM_JOB *job, struct vmi_words uri, struct vmi_graph *graph,
                             uint64_t *profile_id, struct vmi_error *error)
{
    const struct vmi_profile_source source = {.server = vmi_words_value(uri, "host"),
                                              .secret_file = vmi_mincut_request->secret_file,
                                              .secret = vmi_mincut_request->user,
                                              .seconds = SERVER_SECONDS};
    if (!source.server) {
        if (!job->profile_id)
            return vmi_fail(error, VMI_NOT_FOUND, "no site's profile store has one");
        build_from_hints(job, graph);
        *profile_id = job->profile_id;
        return VMI_OK;
    }
    struct vmi_query query;
    struct vmi_profile profile;
    vmi_status status =
        vmi_allocator_query(uri, job->program, job->arguments, job->size, &query, error);
    if (status == VMI_OK)
        status = vmi_source_load(&source, &query, &profile, error);
    if (status != VMI_OK)
        return status;
    if (profile.job.size == job->size)
        vmi_graph_of_profile(graph, &profile);
    else
        status = vmi_fail(error, VMI_INVALID, "the profile server sent a job of another size");
    *profile_id = profile.job.id;
    vmi_profile_free(&profile);
    return status;
}

static int allocate_by_mincut(PCRM_JOB job, int argc, char *argv[])
{
    struct vmi_words uri = {argv, (size_t) argc};
    if (!takes_arguments(job, uri, "host user jobid"))
        return 1;
    struct vmi_graph graph;
    struct vmi_error error;
    uint64_t profile_id = 0;
    if (find_graph(job, uri, &graph, &profile_id, &error) == VMI_OK) {
        place(job, &graph, profile_id);
        vmi_graph_free(&graph);
        return 0;
    }
    const char *wanted = vmi_words_value(uri, "jobid");
    if (wanted) {
        SAY(job, "found no job %.30s of %u ranks: %.400s", wanted, job->size, error.text);
        return 1;
    }
    /* So that one command line serves the first run and the later ones. */
    SAY(job, "found no earlier run like this one (%.400s); ranks go in order of arrival",
        error.text);
    fill_slots(job, NULL);
    return 0;
}

static char *mincut_name(void)
{
    return "least traffic between sites and hosts, by an earlier run's profile, version 1";
}

const struct vmi_allocator_functions vmi_mincut_allocator = {init_nothing, allocate_by_mincut,
                                                             terminate_nothing, mincut_name};
