/* Made-up profiles for tests. */
#ifndef VMI_TEST_PROFILE_SAMPLE_H
#define VMI_TEST_PROFILE_SAMPLE_H

#include "../scratch.h"
#include "profile/profile.h"

/* Two sites of one host each, with the ranks in blocks. Nobody has reported. */
static inline void start_sample(struct vmi_profile *profile, uint64_t id, uint32_t size,
                                const char *program, const char *arguments)
{
    static const char *const hosts[] = {"node", "node"}, *const sites[] = {"east", "west"};
    static const uint32_t site_of_host[] = {0, 1};
    uint32_t *host_of_rank = vmi_allocate_zeroed(size, sizeof *host_of_rank);
    for (uint32_t rank = size / 2; rank < size; rank++)
        host_of_rank[rank] = 1;
    const struct vmi_roster roster = {.job = id,
                                      .size = size,
                                      .host_count = 2,
                                      .site_count = 2,
                                      .host_of_rank = host_of_rank,
                                      .site_of_host = site_of_host,
                                      .host_names = hosts,
                                      .site_names = sites};
    vmi_profile_start(profile, &roster, program, arguments);
    profile->job.started = (int64_t) id * 1000000;
    free(host_of_rank);
}

/* The program sends 10 messages of 100 bytes two ranks on, so evens and odds keep to themselves.
 * Collectives send a megabyte to the next rank. */
static inline void write_sample_report(struct vmi_writer *report, uint32_t rank, uint32_t size)
{
    struct vmi_traffic own = {0}, collective = {0};
    own.sent[vmi_traffic_cell(VMI_ORIGIN_APPLICATION, VMI_PATH_EAGER, vmi_size_bucket(100))] =
        (struct vmi_tally){10, 1000};
    collective.sent[vmi_traffic_cell(VMI_ORIGIN_COLLECTIVE, VMI_PATH_RENDEZVOUS,
                                     vmi_size_bucket(1000000))] = (struct vmi_tally){1, 1000000};
    const struct vmi_report_head head = {
        rank, true, VMI_SECOND, {.chunks = 4, .chunks_in_flight_peak = rank}};
    const struct vmi_wait_tally waits[] = {{"MPI_Recv", 1, 3000000, 2},
                                           {"MPI_Probe", VMI_ANY_SITE, 1000000, 1}};
    vmi_report_write_head(report, &head, waits, VMI_COUNT_OF(waits));
    vmi_report_write_peer(report, (rank + 2) % size, VMI_DEVICE_TCP, &own);
    vmi_report_write_peer(report, (rank + 1) % size, VMI_DEVICE_SHM, &collective);
}

static inline void report_sample_ranks(struct vmi_profile *profile, uint32_t first, uint32_t end)
{
    for (uint32_t rank = first; rank < end; rank++) {
        struct vmi_writer report = {0};
        write_sample_report(&report, rank, profile->job.size);
        assert_true(vmi_profile_add_report(profile, report.bytes, report.size));
        vmi_writer_free(&report);
    }
}

static inline void make_sample(struct vmi_profile *profile, uint64_t id, uint32_t size,
                               const char *program, const char *arguments)
{
    start_sample(profile, id, size, program, arguments);
    report_sample_ranks(profile, 0, size);
}

#endif
