#include "net/path_mtu.h"

#include "util/base.h"
#include "util/log.h"

#include <linux/tcp.h>
#include <net/ethernet.h>
#include <pthread.h>
#include <string.h>

enum { PATH_LIMIT = 1024, RETRIES_AS_PROOF = 2 };

/* Segments that fit Ethernet, most tunnels, any IPv6 path, and any path at all. */
static const int smaller_segments[] = {1440, 1340, 1220, 536};

/* Those that have lost a probe. A new one replaces the oldest. */
static struct path {
    struct in6_addr host;
    int segment;
} paths[PATH_LIMIT];
static size_t paths_noted;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* A listener sees an IPv4 caller in IPv6's form. */
static struct in6_addr host_of(const struct vmi_ip_address *address)
{
    if (address->any.sa_family == AF_INET6)
        return address->v6.sin6_addr;
    struct in6_addr mapped = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(&mapped.s6_addr[12], &address->v4.sin_addr, sizeof address->v4.sin_addr);
    return mapped;
}

static struct path *find(const struct in6_addr *host)
{
    for (size_t i = 0; i < VMI_MIN(paths_noted, (size_t) PATH_LIMIT); i++)
        if (memcmp(&paths[i].host, host, sizeof *host) == 0)
            return &paths[i];
    return NULL;
}

/* 0 if there is none. */
static int limit_for(const struct vmi_ip_address *peer)
{
    const struct in6_addr host = host_of(peer);
    pthread_mutex_lock(&lock);
    const struct path *path = find(&host);
    int segment = path ? path->segment : 0;
    pthread_mutex_unlock(&lock);
    return segment;
}

static void lower_limit(const struct vmi_ip_address *peer, int segment)
{
    const struct in6_addr host = host_of(peer);
    pthread_mutex_lock(&lock);
    struct path *path = find(&host);
    if (!path)
        paths[paths_noted++ % PATH_LIMIT] = (struct path){host, segment};
    else if (segment < path->segment)
        path->segment = segment;
    pthread_mutex_unlock(&lock);
}

/* Zeros for a socket that is not TCP's. */
static struct tcp_info kernels_view(int descriptor)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size);
    return info;
}

size_t vmi_mtu_probe_size(int descriptor)
{
    uint32_t segment = kernels_view(descriptor).tcpi_snd_mss;
    return VMI_MIN(segment, (uint32_t) VMI_MTU_PROBE_LIMIT);
}

ssize_t vmi_mtu_send_probe(int descriptor, const void *bytes, size_t size)
{
    if (size <= (size_t) smaller_segments[VMI_COUNT_OF(smaller_segments) - 1])
        return send(descriptor, bytes, size, MSG_NOSIGNAL);
    ssize_t sent = send(descriptor, bytes, size - 1, MSG_NOSIGNAL | MSG_EOR);
    if (sent == (ssize_t) size - 1 &&
        send(descriptor, (const uint8_t *) bytes + sent, 1, MSG_NOSIGNAL | MSG_EOR) == 1)
        sent++;
    return sent;
}

static bool drops_some(const struct tcp_info *info)
{
    return info->tcpi_sacked > 0 && info->tcpi_retransmits >= RETRIES_AS_PROOF;
}

const char *vmi_mtu_explain_silence(int descriptor)
{
    const struct tcp_info info = kernels_view(descriptor);
    if (drops_some(&info))
        return "small packets arrive, and large ones do not. Check the path's MTU";
    /* With no small segment behind the lost ones, there is no proof. */
    return info.tcpi_snd_mss > ETH_DATA_LEN
               ? "it fell silent, or it drops our jumbo frames. Check the path's MTU"
               : "it fell silent";
}

bool vmi_mtu_probe_is_lost(int descriptor)
{
    const struct tcp_info info = kernels_view(descriptor);
    struct vmi_ip_address peer = {0};
    socklen_t size = sizeof peer;
    if (!drops_some(&info) || info.tcpi_bytes_acked > VMI_MTU_PROBE_LIMIT ||
        getpeername(descriptor, &peer.any, &size) != 0)
        return false;
    for (size_t i = 0; i < VMI_COUNT_OF(smaller_segments); i++) {
        if (smaller_segments[i] >= (int) info.tcpi_snd_mss)
            continue;
        vmi_log(VMI_LOG_WARNING,
                "the path to %s drops TCP segments of %u bytes; trying %d. Check its MTU",
                vmi_ip_address_text(&peer).text, info.tcpi_snd_mss, smaller_segments[i]);
        lower_limit(&peer, smaller_segments[i]);
        return true;
    }
    return false;
}

void vmi_mtu_apply(int descriptor, const struct vmi_ip_address *peer)
{
    int segment = limit_for(peer);
    if (segment > 0)
        setsockopt(descriptor, IPPROTO_TCP, TCP_MAXSEG, &segment, sizeof segment);
}

bool vmi_mtu_admit(int listener, int accepted, const struct vmi_ip_address *peer)
{
    int segment = limit_for(peer);
    if (segment == 0 || (int) kernels_view(accepted).tcpi_snd_mss <= segment)
        return true;
    vmi_mtu_apply(listener, peer);
    return false;
}
