#include "net/bbr.h"

#include "net/socket.h"
#include "util/base.h"
#include "util/clock.h"

#include <linux/inet_diag.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* The rest of the ten seconds is for a transfer that has just missed a restart. */
#define RESTART_AFTER (7 * VMI_SECOND)

enum {
    NAME_SIZE = 16,
    PACKETS_IN_A_PAUSE = 4,
    SMALL_WRITE = 16 * 1024, /* not worth a look at the socket */
    WINDOWS_HELD = 4,
    GAIN_OF_TWO = 512, /* only a BBR that still seeks the path's rate has more */
    DELAYED_ACK_MICROSECONDS = 50000,
    SHORT_PATH_MICROSECONDS = 1000,
};

struct vmi_bbr vmi_bbr_start(uint64_t now)
{
    return (struct vmi_bbr){.restart_from = now + RESTART_AFTER};
}

static bool ask(int descriptor, int option, void *answer, socklen_t size)
{
    return getsockopt(descriptor, IPPROTO_TCP, option, answer, &size) == 0;
}

static bool uses_bbr(int descriptor)
{
    char name[NAME_SIZE + 1] = "";
    return ask(descriptor, TCP_CONGESTION, name, NAME_SIZE) && strcmp(name, "bbr") == 0;
}

static bool choose(int descriptor, const char *name)
{
    return setsockopt(descriptor, IPPROTO_TCP, TCP_CONGESTION, name, (socklen_t) strlen(name)) == 0;
}

void vmi_bbr_leave_on_short_path(int descriptor)
{
    struct tcp_info info = {0};
    /* A host may keep CUBIC for root. Reno, which is much the same on such a path, is for all. */
    if (uses_bbr(descriptor) && ask(descriptor, TCP_INFO, &info, sizeof info) &&
        info.tcpi_min_rtt < SHORT_PATH_MICROSECONDS && !choose(descriptor, "cubic"))
        choose(descriptor, "reno");
}

/* Linux resets a congestion control only when it changes. */
static bool reset(int descriptor)
{
    return choose(descriptor, "reno") && choose(descriptor, "bbr");
}

/* A host may let anyone leave BBR, and only root choose it. */
static bool may_return_to_bbr(void)
{
    int trial = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (trial < 0)
        return false;
    bool may = reset(trial);
    close(trial);
    return may;
}

static bool is_idle(const struct tcp_info *info)
{
    return info->tcpi_unacked <= PACKETS_IN_A_PAUSE && info->tcpi_notsent_bytes == 0;
}

/* A fresh BBR keeps the window, but would send it at several times the rate of the path, and crowd
 * out the other connections. So it begins at the old pace. Where that was the path's and not just
 * the program's, it stays near it until it has measured again. */
static bool restart(struct vmi_bbr *bbr, int descriptor, const struct tcp_info *info)
{
    struct tcp_bbr_info model = {0};
    if (!ask(descriptor, TCP_CC_INFO, &model, sizeof model))
        return false;
    uint64_t rate = (uint64_t) model.bbr_bw_hi << 32 | model.bbr_bw_lo;
    uint64_t window = (uint64_t) info->tcpi_snd_cwnd * info->tcpi_snd_mss;
    bool filled_a_queue = info->tcpi_rtt > 2 * info->tcpi_min_rtt + DELAYED_ACK_MICROSECONDS &&
                          rate * info->tcpi_rtt / (VMI_SECOND / VMI_MICROSECOND) >= window / 2;
    bool knows_path = rate > 0 && (model.bbr_pacing_gain < GAIN_OF_TWO || filled_a_queue);
    uint64_t pace = knows_path ? rate + rate / 4 : info->tcpi_pacing_rate;
    vmi_socket_cap_rate(descriptor, pace);
    bool restarted = reset(descriptor);
    bbr->held_bytes = restarted && knows_path ? WINDOWS_HELD * window : 0;
    if (bbr->held_bytes == 0)
        vmi_socket_cap_rate(descriptor, UINT64_MAX);
    return restarted;
}

void vmi_bbr_forestall_pause(struct vmi_bbr *bbr, int descriptor, size_t size, uint64_t now)
{
    if (bbr->held_bytes > 0) {
        bbr->held_bytes -= VMI_MIN(size, bbr->held_bytes);
        if (bbr->held_bytes == 0)
            vmi_socket_cap_rate(descriptor, UINT64_MAX);
    }
    if (now < bbr->restart_from || size <= SMALL_WRITE)
        return;
    struct tcp_info info = {0};
    if (!ask(descriptor, TCP_INFO, &info, sizeof info) || !is_idle(&info))
        return;
    bool restarted = uses_bbr(descriptor) && may_return_to_bbr() && restart(bbr, descriptor, &info);
    bbr->restart_from = restarted ? now + RESTART_AFTER : VMI_NEVER;
}
