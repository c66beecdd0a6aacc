/* A wide-area link between sites: wan SITES DELAY_MS MBIT STATE_DIR
 *
 * Makes the TUN devices wan1 to wanN. A packet for 10.S.x.x leaves on wanS after the delay. Each
 * site's uplink and downlink carry MBIT each. STATE_DIR/bytes counts what crossed. SIGUSR1 cuts the
 * link, or mends it. */
#include <err.h>
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { SITE_LIMIT = 15, PACKET_LIMIT = 65536, IP_HEADER_SIZE = 20, IP_DESTINATION = 16 };
static const double queue_limit_seconds = 0.5;

struct packet {
    struct packet *next;
    double due;
    size_t size;
    unsigned char data[];
};

struct site {
    int fd;
    double uplink_free, downlink_free; /* times */
    struct packet *first, *last;       /* bound for this site, in the order they are due */
};

struct wan {
    struct site sites[SITE_LIMIT];
    int site_count;
    double delay, bytes_per_second;
    unsigned long long crossed;
};

static volatile sig_atomic_t is_cut;

static void toggle_cut(int signal_number)
{
    (void) signal_number;
    is_cut = !is_cut;
}

static double later(double a, double b)
{
    return a > b ? a : b;
}

static double read_clock(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double) time.tv_sec + (double) time.tv_nsec * 1e-9;
}

static int open_tunnel(int number)
{
    struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI};
    snprintf(request.ifr_name, IFNAMSIZ, "wan%d", number);
    int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &request) != 0)
        err(1, "%s", request.ifr_name);
    return fd;
}

static void enqueue(struct site *site, struct packet *packet)
{
    /* Nearly every packet goes last. */
    struct packet **place =
        site->first && site->last->due <= packet->due ? &site->last->next : &site->first;
    while (*place && (*place)->due <= packet->due)
        place = &(*place)->next;
    packet->next = *place;
    *place = packet;
    if (!packet->next)
        site->last = packet;
}

static struct site *find_destination(struct wan *wan, const unsigned char *data, size_t size)
{
    if (size < IP_HEADER_SIZE || data[0] >> 4 != 4 || data[IP_DESTINATION] != 10)
        return NULL;
    int number = data[IP_DESTINATION + 1];
    return number >= 1 && number <= wan->site_count ? &wan->sites[number - 1] : NULL;
}

static void take_packets(struct wan *wan, struct site *from, double now)
{
    static unsigned char data[PACKET_LIMIT];
    ssize_t received;
    while ((received = read(from->fd, data, sizeof data)) > 0) {
        size_t size = (size_t) received;
        struct site *to = find_destination(wan, data, size);
        if (is_cut || !to ||
            later(from->uplink_free, to->downlink_free) > now + queue_limit_seconds)
            continue;
        struct packet *packet = malloc(sizeof *packet + size);
        if (!packet)
            err(1, "malloc");
        memcpy(packet->data, data, size);
        packet->size = size;
        double duration = (double) size / wan->bytes_per_second;
        from->uplink_free = later(from->uplink_free, now) + duration;
        to->downlink_free = later(to->downlink_free, now) + duration;
        packet->due = later(from->uplink_free, to->downlink_free) + wan->delay;
        enqueue(to, packet);
        wan->crossed += size;
    }
}

static void deliver_packets(struct site *site, double now)
{
    while (site->first && site->first->due <= now) {
        struct packet *packet = site->first;
        site->first = packet->next;
        /* A packet that cannot be written is lost, as on a real link. */
        (void) !write(site->fd, packet->data, packet->size);
        free(packet);
    }
}

static void publish_count(int fd, unsigned long long count)
{
    char text[32];
    int length = snprintf(text, sizeof text, "%-20llu\n", count);
    if (pwrite(fd, text, (size_t) length, 0) != length)
        err(1, "bytes");
}

static void await_work(const struct wan *wan, double now)
{
    struct pollfd tunnels[SITE_LIMIT];
    double seconds = 0.5;
    for (int i = 0; i < wan->site_count; i++) {
        const struct site *site = &wan->sites[i];
        tunnels[i] = (struct pollfd){.fd = site->fd, .events = POLLIN};
        if (site->first && site->first->due - now < seconds)
            seconds = site->first->due - now;
    }
    struct timespec timeout = {.tv_nsec = (long) (seconds * 1e9)};
    ppoll(tunnels, (nfds_t) wan->site_count, &timeout, NULL);
}

int main(int argc, char **argv)
{
    static struct wan wan;
    if (argc != 5)
        errx(2, "usage: wan SITES DELAY_MS MBIT STATE_DIR");
    wan.site_count = (int) strtol(argv[1], NULL, 10);
    wan.delay = strtod(argv[2], NULL) / 1e3;
    wan.bytes_per_second = strtod(argv[3], NULL) * 1e6 / 8;
    if (wan.site_count < 1 || wan.site_count > SITE_LIMIT || wan.bytes_per_second <= 0)
        errx(2, "there must be 1 to %d sites, and a rate above 0", SITE_LIMIT);
    if (chdir(argv[4]) != 0)
        err(1, "%s", argv[4]);

    signal(SIGUSR1, toggle_cut);
    for (int i = 0; i < wan.site_count; i++)
        wan.sites[i].fd = open_tunnel(i + 1);
    int counter = open("bytes", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    for (;;) {
        double now = read_clock();
        for (int i = 0; i < wan.site_count; i++)
            take_packets(&wan, &wan.sites[i], now);
        publish_count(counter, wan.crossed);
        for (int i = 0; i < wan.site_count; i++)
            deliver_packets(&wan.sites[i], now);
        await_work(&wan, now);
    }
}
