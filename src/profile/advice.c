#include "profile/advice.h"

#include "profile/escape.h"
#include "util/base.h"
#include "util/options.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Fewer events than this cost too little to be worth a change. */
enum { NOTABLE = 100 };

#define SET(field, ...) snprintf(field, sizeof(field), __VA_ARGS__)

void vmi_review_start(struct vmi_review *review, const struct vmi_profile *profile)
{
    review->profile = profile;
    vmi_totals_compute(profile, &review->totals);
    vmi_placement_review(profile, &review->placement);
    vmi_times_compute(profile, &review->times);
}

void vmi_review_free(struct vmi_review *review)
{
    vmi_totals_free(&review->totals);
    vmi_placement_free(&review->placement);
    vmi_times_free(&review->times);
}

double vmi_review_waiting(const struct vmi_review *review)
{
    const struct vmi_job_summary *job = &review->profile->job;
    double nanoseconds = 1e3 * (double) job->wall_microseconds * job->recorded;
    if (review->times.timed > 0)
        nanoseconds = 1e9 * review->times.span * review->times.timed;
    double waited = (double) review->totals.counters.wait_nanoseconds;
    return nanoseconds > 0 ? VMI_MIN(waited / nanoseconds, 1) : 0;
}

/* The largest value that a size or count had inside a host or a site. */
static uint64_t setting(const struct vmi_review *review, const char *name)
{
    char key[VMI_NAME_SIZE], word[VMI_NAME_SIZE];
    uint64_t largest = 0;
    SET(key, " %s=", name);
    for (uint32_t site = 0; site < review->profile->site_count; site++) {
        const char *value = strstr(review->profile->sites[site].tunables, key);
        value = value ? value + strlen(key) - 1 : "";
        for (int read = 0; read < VMI_LINK_WAN && (*value == '=' || *value == '/'); read++) {
            int length = (int) strcspn(++value, "/ ");
            uint64_t number = VMI_USUAL_EAGERLEN; /* the only one of them that can be auto */
            SET(word, "%.*s", length, value);
            if (strcmp(word, "auto") == 0 ||
                vmi_parse_size(word, 0, UINT32_MAX, &number, NULL) == VMI_OK)
                largest = VMI_MAX(largest, number);
            value += length;
        }
    }
    return largest;
}

static bool is_notable(uint64_t events, uint64_t among)
{
    return events >= NOTABLE && events >= among / 10;
}

static bool advise_placement(const struct vmi_review *review, struct vmi_advice *advice)
{
    uint64_t now = review->placement.cut, best = review->placement.best_cut;
    SET(advice->options, "-allocator-uri mincut");
    SET(advice->reason,
        "The program sent %s between sites. With its ranks placed by this profile it would send "
        "%s.",
        vmi_byte_amount((double) now).text, vmi_byte_amount((double) best).text);
    return now - best > now / 10;
}

/* Rendezvous messages of under limit bytes, on links from first to last. */
static bool advise_handshakes(const struct vmi_review *review, enum vmi_link_class first,
                              enum vmi_link_class last, uint64_t limit, struct vmi_advice *advice)
{
    const char *name = first == VMI_LINK_WAN ? "wan-eagerlen" : "eagerlen";
    uint64_t handshakes = 0, messages = 0, wanted = 0;
    for (enum vmi_link_class link_class = first; link_class <= last; link_class++) {
        messages += review->totals.classes[link_class].messages;
        for (unsigned bucket = 0; vmi_bucket_start(bucket + 1) <= limit; bucket++) {
            uint64_t count = review->totals.sizes[link_class][VMI_PATH_RENDEZVOUS][bucket].messages;
            handshakes += count;
            wanted = count ? VMI_MAX(wanted, vmi_bucket_start(bucket + 1)) : wanted;
        }
    }
    SET(advice->options, "-%s %s", name, vmi_size_text(wanted).text);
    SET(advice->reason, "%s messages of under %s waited for a handshake %s.",
        vmi_count_amount(handshakes).text, vmi_byte_amount((double) wanted).text,
        first == VMI_LINK_WAN ? "between sites, a round trip each" : "inside a site");
    return is_notable(handshakes, messages) && wanted > setting(review, name) &&
           review->totals.counters.budget_rendezvous < handshakes / 2;
}

static bool advise_wan_eagerlen(const struct vmi_review *review, struct vmi_advice *advice)
{
    return advise_handshakes(review, VMI_LINK_WAN, VMI_LINK_WAN, 4 * VMI_MIB, advice);
}

static bool advise_eagerlen(const struct vmi_review *review, struct vmi_advice *advice)
{
    return advise_handshakes(review, VMI_LINK_HOST, VMI_LINK_SITE, 64 * VMI_KIB, advice);
}

static bool advise_credits(const struct vmi_review *review, struct vmi_advice *advice)
{
    uint64_t overflowed = 0, credits = setting(review, "short-rdma-credits");
    uint64_t short_messages = review->totals.paths[VMI_PATH_SHORT].messages;
    for (size_t i = 0; i < review->profile->flow_count; i++) {
        const struct vmi_flow *flow = &review->profile->flows[i];
        if (flow->path == VMI_PATH_EAGER && flow->device != VMI_DEVICE_TCP &&
            flow->sender != flow->receiver)
            overflowed += flow->tally.messages;
    }
    SET(advice->options, "-short-rdma-credits %" PRIu64, VMI_MIN(4 * credits, 4096));
    SET(advice->reason,
        "%s messages found no credit or no room on the short path, and took the eager one.",
        vmi_count_amount(overflowed).text);
    return short_messages && credits && credits < 4096 &&
           is_notable(overflowed, overflowed + short_messages);
}

static bool advise_budget(const struct vmi_review *review, struct vmi_advice *advice)
{
    uint64_t slowed = review->totals.counters.budget_rendezvous;
    SET(advice->reason,
        "%s small messages needed a handshake, because their receiver held too much "
        "unexpected data. Post receives earlier.",
        vmi_count_amount(slowed).text);
    return slowed >= NOTABLE;
}

static bool advise_unexpected(const struct vmi_review *review, struct vmi_advice *advice)
{
    uint64_t copied = review->totals.counters.unexpected_copied_out;
    uint64_t pooled = setting(review, "eagerunexcount");
    SET(advice->options, "-eagerunexcount %" PRIu64, VMI_MIN(VMI_MAX(4 * pooled, 1024), 1 << 20));
    SET(advice->reason,
        "%s unexpected messages found the pool full, and each needed an allocation.",
        vmi_count_amount(copied).text);
    return is_notable(copied, review->totals.all.messages);
}

static bool advise_isend_copy(const struct vmi_review *review, struct vmi_advice *advice)
{
    uint64_t held = review->totals.counters.isend_held, eagerlen = setting(review, "eagerlen");
    SET(advice->options, "-eagerisendcopy %s", vmi_size_text(eagerlen).text);
    SET(advice->reason,
        "%s nonblocking sends were too large to be copied aside, and waited for room.",
        vmi_count_amount(held).text);
    return is_notable(held, review->totals.all.messages) &&
           eagerlen > setting(review, "eagerisendcopy");
}

static bool advise_registration(const struct vmi_review *review, struct vmi_advice *advice)
{
    const struct vmi_counters *counters = &review->totals.counters;
    if (setting(review, "mmapthreshold") < 32 * VMI_MIB)
        SET(advice->options, "-mmapthreshold 32M");
    SET(advice->reason,
        "The registration cache missed %s times and hit %s times. Reuse buffers, or keep freed "
        "ones in the heap.",
        vmi_count_amount(counters->registration_misses).text,
        vmi_count_amount(counters->registration_hits).text);
    return counters->registration_misses >= VMI_MAX(NOTABLE, counters->registration_hits);
}

static bool advise_progress(const struct vmi_review *review, struct vmi_advice *advice)
{
    const struct vmi_totals *totals = &review->totals;
    SET(advice->options, "-progress thread");
    SET(advice->reason,
        "Ranks waited for %.0f%% of the run, and most bytes went in large messages, which move "
        "only while their ranks are in MPI.",
        100 * vmi_review_waiting(review));
    return vmi_review_waiting(review) > 0.5 && review->profile->job.wall_microseconds > 1000000 &&
           totals->paths[VMI_PATH_RENDEZVOUS].bytes > totals->all.bytes / 2 &&
           !strstr(review->profile->sites[0].tunables, "progress=thread");
}

static bool advise_breaks(const struct vmi_review *review, struct vmi_advice *advice)
{
    SET(advice->reason,
        "Connections broke and were re-opened %" PRIu64 " times. Check the network.",
        review->totals.counters.link_resumes);
    return review->totals.counters.link_resumes > 0;
}

size_t vmi_advise(const struct vmi_review *review, struct vmi_advice advice[VMI_ADVICE_LIMIT])
{
    static bool (*const rules[])(const struct vmi_review *, struct vmi_advice *) = {
        advise_placement, advise_wan_eagerlen, advise_budget,     advise_registration,
        advise_eagerlen,  advise_credits,      advise_unexpected, advise_isend_copy,
        advise_progress,  advise_breaks,
    };
    _Static_assert(VMI_COUNT_OF(rules) <= VMI_ADVICE_LIMIT, "every rule may speak");
    size_t count = 0;
    for (size_t i = 0; i < VMI_COUNT_OF(rules); i++) {
        advice[count] = (struct vmi_advice){"", ""};
        count += rules[i](review, &advice[count]);
    }
    return count;
}
