/* vmi-grid-check HOSTS PRINTS: what mpirun -grid-check runs in place of the user's program, once on
 * each host, with the ranks in order of site. It is an ordinary MPI program, so it finds the routes
 * that a job would, and fails with the same errors. The first rank of a site prints the findings,
 * unless PRINTS is 0.
 *
 * Only the rank that opens a link can tell its route, from a counter. So until the routes are known
 * there are no collectives, and the lower rank of each pair speaks first. */
#include "grid/messages.h"
#include "util/base.h"
#include "util/log.h"
#include "util/memory.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { PINGS = 5, FIRST_LOAD = 64 * 1024, LARGEST_LOAD = 64 * 1024 * 1024 };
/* Of one timed message. Those before it have let TCP find its pace. */
static const double enough_seconds = 0.4;
enum { ENOUGH_ROUND_TRIPS = 20 };

struct site {
    char name[VMI_GRID_NAME_LIMIT + 1];
    int first, end; /* of its ranks; the first is its leader */
};

/* Summed over all ranks. */
struct finding {
    double links, relayed_links, round_trip, megabits_per_second;
};

static struct site sites[VMI_GRID_SITE_LIMIT];
static int site_count, rank, size;
static MPI_T_pvar_session session;
static MPI_T_pvar_handle relayed_connections;

static void watch_counter(void)
{
    int ignored = 0;
    int index = 0;
    if (MPI_T_init_thread(MPI_THREAD_SINGLE, &ignored) != MPI_SUCCESS ||
        MPI_T_pvar_get_index("vmi_relayed_connections", MPI_T_PVAR_CLASS_COUNTER, &index) !=
            MPI_SUCCESS)
        vmi_fatal("the MPI library that was loaded is not MPICH-VMI's");
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle_alloc(session, index, NULL, &relayed_connections, &ignored);
}

static void send_bytes(int peer, const void *bytes, int count)
{
    MPI_Send(bytes, count, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
}

static int receive_bytes(int peer, void *bytes, int room)
{
    MPI_Status status;
    int count = 0;
    MPI_Recv(bytes, room, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_BYTE, &count);
    return count;
}

/* Returns the seconds until the answer. */
static double ask(int peer, const void *bytes, int count)
{
    double start = MPI_Wtime();
    send_bytes(peer, bytes, count);
    receive_bytes(peer, NULL, 0);
    return MPI_Wtime() - start;
}

static int answer(int peer, void *bytes, int room)
{
    int count = receive_bytes(peer, bytes, room);
    send_bytes(peer, NULL, 0);
    return count;
}

/* Returns whether it goes through the gateways. */
static bool open_link(int peer)
{
    unsigned long long before = 0;
    unsigned long long after = 0;
    MPI_T_pvar_read(session, relayed_connections, &before);
    ask(peer, NULL, 0);
    MPI_T_pvar_read(session, relayed_connections, &after);
    return after > before;
}

static void receive_sites(int peer)
{
    site_count = receive_bytes(peer, sites, sizeof sites) / (int) sizeof *sites;
}

/* The table grows on its way up the ranks, and comes back whole. Returns the route to the next. */
static bool learn_sites(const char *name, int hosts)
{
    bool is_relayed = false;
    if (rank > 0) {
        answer(rank - 1, NULL, 0);
        receive_sites(rank - 1);
    }
    if (rank == 0 || rank == sites[site_count - 1].end) {
        struct site *own = &sites[site_count++];
        *own = (struct site){.first = rank, .end = rank + hosts};
        snprintf(own->name, sizeof own->name, "%s", name);
    }
    if (rank + 1 < size) {
        is_relayed = open_link(rank + 1);
        send_bytes(rank + 1, sites, site_count * (int) sizeof *sites);
        receive_sites(rank + 1);
    }
    if (rank > 0)
        send_bytes(rank - 1, sites, site_count * (int) sizeof *sites);
    return is_relayed;
}

static void try_link(int lower, int higher, bool next_is_relayed, struct finding *finding)
{
    if (rank == higher)
        answer(lower, NULL, 0);
    if (rank != lower)
        return;
    finding->links++;
    finding->relayed_links += open_link(higher) || (higher == rank + 1 && next_is_relayed);
}

/* Every host of each site, with the other's leader. */
static void try_routes(const struct site *from, const struct site *to, bool next_is_relayed,
                       struct finding *finding)
{
    for (int host = from->first; host < from->end; host++)
        try_link(host, to->first, next_is_relayed, finding);
    for (int host = to->first + 1; host < to->end; host++)
        try_link(from->first, host, next_is_relayed, finding);
}

static void measure(int peer, const char *load, struct finding *finding)
{
    finding->round_trip = ask(peer, load, 1);
    for (int ping = 1; ping < PINGS; ping++) {
        double seconds = ask(peer, load, 1);
        finding->round_trip = VMI_MIN(finding->round_trip, seconds);
    }
    double enough = VMI_MAX(enough_seconds, ENOUGH_ROUND_TRIPS * finding->round_trip);
    double seconds = 0;
    for (int count = FIRST_LOAD; count <= LARGEST_LOAD && seconds < enough; count *= 2) {
        seconds = ask(peer, load, count);
        finding->megabits_per_second = 8e-6 * count / seconds;
    }
    ask(peer, NULL, 0);
}

/* The pairs take turns, so that they do not share a link. */
static void time_pair(const struct site *from, const struct site *to, struct finding *finding)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank != from->first && rank != to->first)
        return;
    char *load = vmi_allocate_zeroed(LARGEST_LOAD, 1);
    if (rank == from->first)
        measure(to->first, load, finding);
    while (rank == to->first && answer(from->first, load, LARGEST_LOAD) > 0)
        continue;
    free(load);
}

static void print_pair(const struct site *from, const struct site *to, const struct finding *found)
{
    printf("\"%s\" to \"%s\": round trip %.1f ms, %.1f Mbit/s, ", from->name, to->name,
           1e3 * found->round_trip, found->megabits_per_second);
    if (found->relayed_links == 0)
        puts("direct");
    else if (found->relayed_links == found->links)
        puts("through the gateways");
    else
        printf("%.0f of %.0f links through the gateways\n", found->relayed_links, found->links);
}

/* By ourselves, since the links must still be unopened. */
static void find_site_name(char name[MPI_MAX_OBJECT_NAME])
{
    MPI_Info info;
    MPI_Comm site;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_hw_resource_type", "site");
    MPI_Comm_split_type(MPI_COMM_SELF, MPI_COMM_TYPE_HW_GUIDED, 0, info, &site);
    MPI_Comm_get_name(site, name, &(int){0});
    MPI_Comm_free(&site);
    MPI_Info_free(&info);
}

int main(int argc, char **argv)
{
    vmi_log_start("vmi-grid-check", VMI_LOG_ALWAYS);
    if (argc != 3)
        vmi_fatal("this program is for mpirun -grid-check to run");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    watch_counter();
    char name[MPI_MAX_OBJECT_NAME];
    find_site_name(name);
    bool next_is_relayed = learn_sites(name, (int) strtol(argv[1], NULL, 10));
    struct finding *findings =
        vmi_allocate_zeroed((size_t) site_count * site_count, sizeof *findings);
    bool prints = false;
    for (int from = 0; from < site_count; from++) {
        prints |= rank == sites[from].first && *argv[2] != '0';
        for (int to = from + 1; to < site_count; to++)
            try_routes(&sites[from], &sites[to], next_is_relayed,
                       &findings[from * site_count + to]);
    }
    for (int from = 0; from < site_count; from++) {
        for (int to = from + 1; to < site_count; to++) {
            struct finding *finding = &findings[from * site_count + to];
            struct finding sum;
            time_pair(&sites[from], &sites[to], finding);
            MPI_Allreduce(finding, &sum, (int) (sizeof sum / sizeof(double)), MPI_DOUBLE, MPI_SUM,
                          MPI_COMM_WORLD);
            if (prints)
                print_pair(&sites[from], &sites[to], &sum);
            fflush(stdout);
        }
    }
    if (prints)
        printf("The secret, the versions and the routes are good; sites: %d, hosts: %d.\n",
               site_count, size);
    free(findings);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    return MPI_Finalize();
}
