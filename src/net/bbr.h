/* Ten seconds after BBR last timed the empty path, it all but stops a busy connection for 200 ms,
 * to time it again. A program that waits for many connections meets one such pause after another.
 * An idle connection has no queue to drain, so BBR is started afresh on it before the pause is due.
 */
#ifndef VMI_NET_BBR_H
#define VMI_NET_BBR_H

#include <stddef.h>
#include <stdint.h>

struct vmi_bbr {
    uint64_t restart_from; /* VMI_NEVER under another congestion control */
    uint64_t held_bytes;   /* still to go at the pace from before a restart */
};

/* For a new connection inside a site. Where the round trip is short, BBR has no queue to save, and
 * only its pauses and the cost of pacing remain. Other congestion controls are left as they are. */
void vmi_bbr_leave_on_short_path(int descriptor);

/* For a new connection between sites. */
struct vmi_bbr vmi_bbr_start(uint64_t now);
/* Call it before each write. */
void vmi_bbr_forestall_pause(struct vmi_bbr *bbr, int descriptor, size_t size, uint64_t now);

#endif
