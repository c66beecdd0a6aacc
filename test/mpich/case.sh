# shellcheck shell=bash
# Runs one line of a list of MPICH's suite, and judges it by the suite's rules.
# shellcheck disable=SC2154 # run sets $status

# shellcheck source=test/lib/sites_apart.sh
source "$TEST_TOP/test/lib/sites_apart.sh"

# run_suite_test LAYOUT PROGRAM RANKS [KEY=VALUE...]
run_suite_test() {
    local layout=$1 program=$2 ranks=$3 word arguments=() bed=() options rule=NoErrors
    read -ra options <<<"$SUITE_OPTIONS"
    for word in "${@:4}"; do
        case $word in
        arg=*) arguments+=("${word#*=}") ;;
        env=*) export "${word#*=}" ;;
        mpiexecarg=*) options+=("${word#*=}") ;;
        resultTest=*) rule=${word#*=Test} ;;
        esac
    done
    [[ -x $program ]] || fail "$program did not compile"
    if [[ $program == *spawn/* ]]; then
        export MPIEXEC_UNIVERSE_SIZE=64 # with no room to spare, these tests skip their work
        find "${program%/*}" -maxdepth 1 -type f -executable -exec ln -st . {} +
        # Jobs that connect to each other listen on every address.
        ! "$TEST_TOP/test/beds/netns" true || bed=("$TEST_TOP/test/beds/netns")
    else
        ln -s "$program" .
    fi
    export LD_LIBRARY_PATH=$TEST_PREFIX/lib
    run "start_${layout%[0-9]}" "${layout: -1}" "${options[@]}" "./${program##*/}" "${arguments[@]}"
    "judge_$rule"
}

start_shm() { "${bed[@]}" mpirun -np "$ranks" "${@:2}"; }
start_tcp() { "${bed[@]}" mpirun -np "$ranks" -specfile tcp-only "${@:2}"; }

start_sites() {
    local sites=$(($1 < ranks ? $1 : ranks)) site sizes=''
    for ((site = 0; site < sites; site++)); do
        sizes+=,$(((ranks + sites - 1 - site) / sites))
    done
    "${grid:-grid_job}" "${sizes#,}" "${@:2}"
}

start_apart() {
    local site grid=grid_job_apart
    for ((site = 1; site <= $1; site++)); do
        mkdir "site$site"
        ln -s "$program" "site$site"
    done
    start_sites "$@"
}

start_interleaved() {
    local module=$TEST_RUN/interleave.so
    [[ -f $module ]] ||
        cc -shared -fPIC -I"$TEST_PREFIX/include" "$TEST_TOP/examples/round_robin_allocator.c" \
            -o "$module"
    echo "interleave:$module:" >allocators
    start_crm -allocators allocators
    start_sites "$1" -allocator-uri interleave "${@:2}"
}

start_stock() {
    local stock=$TEST_CACHE/software/debian-mpich/usr name
    mkdir lib
    for name in '' fort cxx; do
        ln -s "$stock"/lib/*/"libmpich$name.so.12" "lib/libmpi$name.so.12"
    done
    LD_LIBRARY_PATH=$PWD/lib:$(echo "$stock"/lib/*-linux-*) "$TEST_TOP/test/beds/netns" \
        "$stock/bin/mpiexec.hydra" -np "$ranks" "${@:2}"
}

judge_NoErrors() {
    assert_status 0
    cat stdout stderr >output
    grep -qE '^\s*No [Ee]rrors\s*$' output || fail 'it did not print "No Errors"'
    assert_equal '' "$(sed -E '/^\s*(No [Ee]rrors|Test Passed)\s*$|FORTRAN STOP/d' output | sed -n 1,3p)"
}

judge_AllowWarnings() {
    sed -i '/^MPICH: /d' stderr
    judge_NoErrors
}

# Only the test of MPIEXEC_TIMEOUT may last that long.
judge_Status() {
    assert test "$status" -ne 0
    [[ $program == */timeout ]] || assert test "$SECONDS" -lt "$MPIEXEC_TIMEOUT"
}

judge_ErrFatal() { judge_Status; }

judge_StatusNoErrors() {
    judge_Status
    assert_matches stdout '^\s*No [Ee]rrors\s*$'
}
