# shellcheck shell=bash
# A Jacobi solver across two sites (20 ms, 200 Mbit/s), before and after -allocator-uri mincut

table() { in_bed lab 2 2 20 200 -- rows; }

rows() {
    measure jacobi 'first-run/time first-run/wide-area second-run/time second-run/wide-area' \
        run_twice
}

# The same command both times. The first finds no profile, and so places ranks in order of arrival.
run_twice() {
    local solver
    solver=$(program examples/jacobi.c) || return
    export VMI_PROFILE_DB=$BENCH_WORK/placement.db
    rm -f "$VMI_PROFILE_DB"
    solve first-run "$solver" && solve second-run "$solver" || return
    paste first-run.out second-run.out | awk '$1 == "heat" || $1 == "change" {
        compared++; if ((($2 - $4) / $2) ^ 2 > 1e-24) differ = 1 }
        END { if (differ || compared != 2) { print "the answers differ" >"/dev/stderr"; exit 1 } }'
}

# The time is the whole job's, start-up included; the bytes are counted on the wire.
solve() {
    local before start=${EPOCHREALTIME/./}
    before=$(<"$LAB/bytes")
    launch lab s1h1:2,s1h2:2,s2h1:2,s2h2:2 -allocator-uri mincut "$2" 3072 8 96 100 \
        >"$1.out" || return
    echo "result $1/time $((${EPOCHREALTIME/./} - start))e-6 s"
    sleep 0.3 # for the count to be written
    echo "result $1/wide-area $(($(<"$LAB/bytes") - before))e-6 MB"
}

after_table() {
    awk '{ sub(/^jacobi\//, "", $1); median[$1] = $4 } END {
        if (median["second-run/time"] && median["second-run/wide-area"])
            printf "\nThe second run gave the same answer, sent %.1f times fewer wide-area bytes," \
                " and ran %.1f times as fast.\n",
                median["first-run/wide-area"] / median["second-run/wide-area"],
                median["first-run/time"] / median["second-run/time"] }' "$MEDIANS"
}
