# shellcheck shell=bash
# Programs, test beds and grid jobs for system tests. doc/testing.md lists them.
# shellcheck source=maint/script.sh
source "$TEST_TOP/maint/script.sh"
# shellcheck source=test/lib/processes.sh
source "$TEST_TOP/test/lib/processes.sh"

# compile_once NAME COMMAND...: prints the path of what COMMAND builds, which it does once in each run.
compile_once() {
    local program=$TEST_RUN/programs/$1
    if [[ ! -x $program ]]; then
        mkdir -p "${program%/*}"
        "${@:2}" -o "$program.$BASHPID" >&"$TEST_LOG_FD" 2>&1 || fail "could not compile $1"
        mv "$program.$BASHPID" "$program"
    fi
    echo "$program"
}

# mpi_program NAME [FLAG...]: prints the path of test/programs/NAME.c, compiled.
mpi_program() {
    compile_once "$1" mpicc -std=c11 -D_GNU_SOURCE -O1 -g -Wall -Wextra -Werror -pthread \
        -I"$TEST_TOP/test/programs" "$TEST_TOP/test/programs/$1.c" "${@:2}" -lm -ldl
}

# cxx_program NAME: likewise for test/programs/NAME.cc.
cxx_program() {
    compile_once "$1" mpicxx -O1 -g -Wall -Wextra -Werror "$TEST_TOP/test/programs/$1.cc"
}

# fortran_program NAME mpif|mpi|mpi_f08: likewise for test/programs/NAME.F90, which is told the
# binding as BINDING_mpif and so on. The compiler leaves its modules in the test's folder.
fortran_program() {
    local flags=(-g -ffree-line-length-none "-DBINDING_$2")
    # mpif.h has no interfaces, so each second type of buffer draws a warning.
    [[ $2 != mpif ]] || flags+=(-w)
    compile_once "$1-$2" mpifort "${flags[@]}" "$TEST_TOP/test/programs/$1.F90"
}

# fetch_software NAME: prints the folder that maint/fetch-software gives, or skips the test.
fetch_software() {
    local result=0
    time_limit 900
    "$TEST_TOP/maint/fetch-software" "$1" || result=$?
    ((result != 77)) || skip "this machine cannot fetch $1"
    return $result
}

# in_bed BED [BED_ARGUMENT...] -- FUNCTION [ARGUMENT...]: calls FUNCTION inside a test bed.
in_bed() {
    local bed=()
    while [[ $1 != -- ]]; do
        bed+=("$1")
        shift
    done
    TEST_BED=${bed[*]} "$TEST_TOP/test/beds/${bed[0]}" "${bed[@]:1}" \
        "$TEST_TOP/test/lib/run-case" "$TEST_FILE" "${@:2}"
}

# use_bed BED [BED_ARGUMENT...]: starts the test again, inside the bed. Call it first.
use_bed() {
    [[ ${TEST_BED:-} != "$*" ]] || return 0
    in_bed "$@" -- "${TEST_CALL[@]}" && exit
    exit
}

# processes_named NAME...: the ids of this test's live processes that have one of the names.
processes_named() {
    local pid name
    for pid in $(marked_processes "$TEST_MARK"); do
        { read -r name <"/proc/$pid/comm"; } 2>/dev/null || continue
        [[ " $* " != *" $name "* ]] || echo "$pid"
    done
}

none_running() { [[ -z $(processes_named "$@") ]]; }

# start_crm [OPTION...]: starts a CRM on loopback. Sets CRM (its address) and CRM_PID.
start_crm() {
    vmi_crm -listen 127.0.0.1:0 "$@" >crm.log 2>&1 &
    CRM_PID=$!
    wait_until crm_is_listening
}

crm_is_listening() {
    local ports
    ! has_ended "$CRM_PID" || fail_on_file crm.log "is from a CRM that ended"
    ports=$(listening_ports "$CRM_PID") && CRM=127.0.0.1:${ports%%$'\n'*}
}

# grid_job RANKS,RANKS... MPIRUN_ARGUMENT...: runs one job on loopback, with a subjob of each size,
# at the sites site1, site2, ... site1 holds rank 0 and reads our input. Each site's output stays
# in siteN.out and siteN.err, and is printed at the end. Returns the first non-zero status.
grid_job() {
    local sizes total=$((${1//,/+})) key=job$BASHPID-$RANDOM site pids=() result=0 own
    IFS=, read -ra sizes <<<"$1"
    shift
    [[ ${CRM:-} ]] || start_crm
    for ((site = 1; site <= ${#sizes[@]}; site++)); do
        local subjob=(mpirun -np "${sizes[site - 1]}" -site "site$site" -grid-procs "$total"
            -grid-crm "$CRM" -key "$key")
        if ((site == 1)); then
            "${subjob[@]}" -grid-root "$@" <&0 >"site$site.out" 2>"site$site.err" &
        else
            "${subjob[@]}" "$@" </dev/null >"site$site.out" 2>"site$site.err" &
        fi
        pids+=($!)
    done
    for ((site = 1; site <= ${#sizes[@]}; site++)); do
        own=0
        wait "${pids[site - 1]}" || own=$?
        ((result != 0)) || result=$own
        cat "site$site.out"
        cat "site$site.err" >&2
    done
    return "$result"
}
