# shellcheck shell=bash
# Single collectives of 8 ranks, one a host, at sites 20 ms apart with 200 Mbit/s each

table() { in_bed lab 4 4 20 200 -- rows; }

# hosts_of RANKS_AT_SITE...
hosts_of() {
    local site
    for ((site = 1; site <= $#; site++)); do
        seq -f "s${site}h%g" "${!site}"
    done | paste -sd,
}

# collectives CALLS OPTION... CASE...: on the hosts that the caller has chosen.
collectives() { launch lab "$hosts" bench/programs/collectives.c -single "$@"; }

rows() {
    local sizes group hosts
    local small='barrier bcast/8 reduce/8 allreduce/8 allgather/8'
    local large='bcast/1M reduce/1M allreduce/1M allgather/1M'
    # BBR has a cycle of 10 s, and Alltoall has so many connections that seven calls would show only
    # where in that cycle they fell.
    local cycles=41
    TIME_LIMIT=180
    for sizes in '4 4' '3 3 2' '2 2 2 2'; do
        # shellcheck disable=SC2086 # a list of words
        hosts=$(hosts_of $sizes) group=$(wc -w <<<"$sizes")-sites
        CONTENDERS=(vmi openmpi mpich:ofi)
        measure "$group" "$small $large" collectives 7
        measure "$group" alltoall/1M collectives $cycles
        CONTENDERS=(vmi)
        measure "$group-interleaved" "$small $large" collectives 7 -deal "${sizes%% *}"
        measure "$group-interleaved" alltoall/1M collectives $cycles -deal "${sizes%% *}"
    done
    # The computation takes a core, so there are only two ranks.
    CONTENDERS=(vmi vmi-manual openmpi mpich:ofi)
    VMI_OPTIONS['vmi']='-progress thread'
    measure not-hidden overlap/1M launch lab s1h1,s2h1 bench/programs/collectives.c

    CONTENDERS=(vmi)
    VMI_OPTIONS['vmi']=
    use_congestion_control cubic "$hosts" || return 0
    measure "$group-cubic" "$large alltoall/1M" collectives 7
}

# Each row's yardstick: the latencies of its route, plus the bytes that its busiest link must carry.
after_table() {
    awk '$3 == "vmi" && split($1, part, "/") && (sites = part[1] + 0) {
        most = int((8 + sites - 1) / sites); fewest = int(8 / sites); hops = 1
        if (part[3] != "1M") mebibytes = 0
        else if (part[2] == "alltoall") mebibytes = most * (8 - most)
        else if (part[2] == "allgather") mebibytes = 8 - fewest
        else {
            hops += sites > 2
            mebibytes = part[2] == "allreduce" ? 2 * (sites - 1) / sites : 1
        }
        limit = 20 * hops + mebibytes * 8 * 1048576 / 200e3
        if (!shown++) print "\n| row | latency + bytes, ms | ours above that |\n| --- | --- | --- |"
        printf "| %s | %.0f | %.0f%% |\n", $1, limit, 100 * ($4 / limit - 1) }' "$MEDIANS"
}
