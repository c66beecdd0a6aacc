# shellcheck shell=bash
# Latency at every size from 1 B to 64 MiB, contiguous and strided

table() { in_bed netns -- rows; }

rows() {
    # Protocols switch just past a power of two, so the sizes between show a dip.
    local sizes=(1 4 8 32 64 256 512 {1,2,4,8,12,16,17,24,32,48,64,96,128,256,260,512}k
        {1,2,4,16,64}M) transport
    BENCH_SECONDS=0.04 TIME_LIMIT=120
    for transport in shm tcp; do
        compare_over $transport
        measure $transport "${sizes[*]/#/latency/} ${sizes[*]/#/strided/}" \
            launch $transport 2 bench/programs/micro.c
    done
}

after_table() {
    awk -f "$BENCH_TOP/bench/lib/plot.awk" "$MEDIANS" >"$BENCH_OUTPUT/sweep.svg"
    [[ $BENCH_OUTPUT == "$BENCH_WORK" ]] || echo "The plot is $BENCH_OUTPUT/sweep.svg."
}
