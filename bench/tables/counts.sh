# shellcheck shell=bash
# Cache lines and messages of one collective call, counted at 8, 64 and 256 ranks

# The program runs this tree's src/coll. Its opening comment explains the figures.
build_counter() {
    local flags=(-O1 -D_GNU_SOURCE -I"$BENCH_TOP/src" -I"$BENCH_TOP/test/unit")
    mkdir -p counter
    (cd counter && gcc "${flags[@]}" -c -fsanitize=thread --param tsan-instrument-func-entry-exit=0 \
        -U_FORTIFY_SOURCE -Dmemcpy=counted_memcpy "$BENCH_TOP"/src/coll/shared/*.c \
        "$BENCH_TOP/test/unit/coll/symbols.c")
    gcc "${flags[@]}" -o counter/counts counter/*.o "$BENCH_TOP"/src/coll/plan/*.c \
        "$BENCH_TOP"/{bench/programs/counts.c,test/unit/coll/hosts.c,src/util/{memory,log}.c}
}

count() { counter/counts "${MPI#vmi-}" "$@"; }

table() {
    local small=(barrier/0 {bcast,reduce,allreduce,gather,allgather}/8)
    local lines=(lines-mean lines-most between-nodes) messages=(messages-mean messages-most)
    build_counter
    BENCH_ROUNDS=1 CONTENDERS=(vmi-8 vmi-64 vmi-256)
    measure one-host "$(cases "${lines[*]}" "${small[@]}" {scan,scatter,alltoall}/8 \
        {bcast,allreduce}/512 allreduce/16384)" count 1 1 blocks
    measure one-host-dealt "$(cases "${lines[*]}" barrier/0 allreduce/8)" count 1 1 dealt
    measure 2-sites-of-2-hosts "$(cases "lines-mean lines-most ${messages[*]}" "${small[@]}")" \
        count 4 2 blocks
    measure without-stages "$(cases "${messages[*]}" "${small[@]}")" count 4 2 messages
}

# cases 'FIGURE...' CALL...
cases() {
    local call figure
    for call in "${@:2}"; do
        for figure in $1; do echo "$call/$figure"; done
    done
}
