#include "util/counters.h"

enum { REPORT_VERSION = 1 };

void vmi_report_write_head(struct vmi_writer *report, uint32_t rank,
                           const struct vmi_counters *counters)
{
    vmi_write_u8(report, REPORT_VERSION);
    vmi_write_u32(report, rank);
    vmi_write_u32(report, sizeof *counters / sizeof(uint64_t));
#define WRITE_COUNTER(name, is_peak, meaning) vmi_write_u64(report, counters->name);
    VMI_COUNTERS(WRITE_COUNTER)
#undef WRITE_COUNTER
}

void vmi_report_write_peer(struct vmi_writer *report, uint32_t peer, enum vmi_device_kind device,
                           const struct vmi_traffic *traffic)
{
    struct vmi_writer cells = {0};
    for (unsigned origin = 0; origin < VMI_ORIGINS; origin++)
        for (unsigned path = 0; path < VMI_PATHS; path++)
            for (unsigned bucket = 0; bucket < VMI_SIZE_BUCKETS; bucket++) {
                const struct vmi_tally *tally = &traffic->sent[origin][path][bucket];
                if (tally->messages == 0)
                    continue;
                const uint8_t cell[] = {(uint8_t) origin, (uint8_t) path, (uint8_t) bucket};
                vmi_write_raw(&cells, cell, sizeof cell);
                vmi_write_u64(&cells, tally->messages);
                vmi_write_u64(&cells, tally->bytes);
            }
    if (cells.size > 0) {
        vmi_write_u32(report, peer);
        vmi_write_u8(report, (uint8_t) device);
        vmi_write_blob(report, cells.bytes, cells.size);
    }
    vmi_writer_free(&cells);
}
