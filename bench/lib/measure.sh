# shellcheck shell=bash
# What a table is made of. A file in bench/tables/ has its title on line 2, and defines `table`,
# which calls `measure` inside `in_bed`. It may define `after_table`, to use $MEDIANS.

# COLUMN[:SETTING]. A column shows the best of its settings in each row. Columns named vmi* are
# ours; the first is compared with the best peer. A table calls compare_over, or sets its own.
CONTENDERS=(vmi)
# More mpirun options for each of our columns, as in VMI_OPTIONS[vmi-flat]='-coll flat'.
declare -A VMI_OPTIONS=()
# Seconds for one job.
TIME_LIMIT=60

SAMPLES=$BENCH_OUTPUT/$BENCH_TABLE.tsv  # row, unit, contender, value
MEDIANS=$BENCH_WORK/$BENCH_TABLE.medians # row, unit, column, median

# compare_over shm|tcp|lab: every setting that can be a peer's best there.
compare_over() {
    case $1 in
    shm) CONTENDERS=(vmi openmpi openmpi:ucx mpich mpich:ucx mvapich mvapich:ucx) ;;
    # MVAPICH does not start over UCX's TCP.
    tcp) CONTENDERS=(vmi openmpi openmpi:ucx mpich mpich:ofi mvapich:ofi) ;;
    # UCX would take the lab's hosts for one, and share memory between sites.
    lab) CONTENDERS=(vmi openmpi mpich:ofi mvapich:ofi) ;;
    esac
}

# For programs that come only as binaries for MPICH's ABI.
leave_out_openmpi() { mapfile -t CONTENDERS < <(printf '%s\n' "${CONTENDERS[@]}" | grep -v ^openmpi); }

# in_bed BED [BED_ARGUMENT...] -- FUNCTION [ARGUMENT...]
# Peers try every interface that they see, so they run only inside a test bed.
in_bed() {
    local bed=()
    while [[ $1 != -- ]]; do
        bed+=("$1")
        shift
    done
    "$BENCH_TOP/test/beds/${bed[0]}" "${bed[@]:1}" "$BENCH_TOP/bench/lib/run-table" "${@:2}"
}

# selected_cases GROUP CASE...
selected_cases() {
    local group=$1
    shift
    printf '%s\n' "${@/#/$group/}" | { grep -E -e "$BENCH_ROWS" || true; } | cut -c$((${#group} + 2))-
}

# measure GROUP 'CASE...' COMMAND...
# Gives the rows GROUP/CASE. In each round, and for each contender in turn, runs COMMAND with the
# selected cases appended and with $MPI and $SETTING set. It must print a line
# "result CASE VALUE UNIT" for each. A contender that fails is not run again.
measure() {
    local group=$1 cases contenders=() contender round turn
    local -A has_failed=()
    # shellcheck disable=SC2086 # a list of words
    mapfile -t cases < <(selected_cases "$group" $2)
    shift 2
    ((${#cases[@]})) || return 0
    for contender in "${CONTENDERS[@]}"; do
        [[ $BENCH_ONLY && ,$BENCH_ONLY, != *,${contender%%[:-]*},* ]] || contenders+=("$contender")
    done
    say "$BENCH_TABLE/$group"
    for ((round = 0; round < BENCH_ROUNDS; round++)); do
        for ((turn = 0; turn < ${#contenders[@]}; turn++)); do
            contender=${contenders[(round + turn) % ${#contenders[@]}]}
            [[ ${has_failed[$contender]:-} ]] ||
                take_sample "$contender" "$@" "${cases[@]}" || has_failed[$contender]=1
        done
    done
}

# Uses measure's group and cases.
take_sample() {
    local contender=$1 MPI=${1%%:*} SETTING='' status=0 name
    [[ $contender != *:* ]] || SETTING=${contender#*:}
    shift
    "$@" >sample.out 2>sample.err </dev/null || status=$?
    awk -v OFS='\t' -v "group=$group" -v "contender=$contender" \
        '$1 == "result" { print group "/" $2, $4, contender, $3 }' sample.out >>"$SAMPLES"
    for name in "${cases[@]}"; do
        grep -qF "result $name " sample.out && continue
        printf '%s\t\t%s\tfailed\n' "$group/$name" "$contender" >>"$SAMPLES"
        ((status != 0)) || status=1
    done
    ((status != 0)) || return 0
    say "$contender failed in $group with status $status: $(tail -n 3 sample.err | tr -d '\0' | cut -c1-200)"
    [[ $MPI != vmi* ]] || touch failed
    return 1
}

# report_duration CASE COMMAND...: a result line for the time that COMMAND takes.
report_duration() {
    local start=${EPOCHREALTIME/./}
    "${@:2}" || return
    echo "result $1 $((${EPOCHREALTIME/./} - start))e-3 ms"
}
