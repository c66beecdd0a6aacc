# shellcheck shell=bash
# Latency, message rate and bandwidth between two ranks of one host

table() { in_bed netns -- rows; }

rows() {
    local transport
    for transport in shm tcp; do
        compare_over $transport
        measure $transport 'latency/8 rate/8 bandwidth/64k bandwidth/4M' \
            launch $transport 2 bench/programs/micro.c
    done
}
