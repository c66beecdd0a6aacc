# shellcheck shell=bash
# What the standard ABI adds to a small message

table() { in_bed netns -- rows; }

rows() {
    CONTENDERS=(vmi vmi-abi)
    measure self 'blocking window ignored' launch_built 1 self
    measure shm 'latency/8 rate/8' launch_built 2 micro
    if command -v valgrind >/dev/null; then
        BENCH_ROUNDS=1 measure instructions 'blocking window ignored' count_instructions
    fi
}

# built NAME: prints the path of bench/programs/NAME.c, compiled for the column's ABI.
built() {
    local binary=$BENCH_WORK/$MPI-$1 wrapper=mpicc
    [[ $MPI != vmi-abi ]] || wrapper=mpicc_abi
    [[ -x $binary ]] || "$BENCH_PREFIX/bin/$wrapper" -O2 -D_GNU_SOURCE \
        "$BENCH_TOP/bench/programs/$1.c" -lm -o "$binary" || return
    echo "$binary"
}

launch_built() { launch shm "$1" "$(built "$2")" "${@:3}"; }

# instructions_for MESSAGES CASE
instructions_for() {
    BENCH_MESSAGES=$1 launch shm 1 valgrind -q --tool=callgrind --callgrind-out-file=counts \
        "$(built self)" "$2" && sed -n 's/^totals: //p' counts
}

# The difference of two runs leaves start-up out.
count_instructions() {
    local name few many messages=256000
    for name; do
        few=$(instructions_for $messages "$name") &&
            many=$(instructions_for $((2 * messages)) "$name") || return
        echo "result $name $(((many - few) / messages)) instr"
    done
}
