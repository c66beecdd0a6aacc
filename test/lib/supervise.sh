# shellcheck shell=bash
# What the runners share: one supervised command at a time, and the tally.
# shellcheck source=maint/script.sh
source "$TEST_TOP/maint/script.sh"
# shellcheck source=test/lib/processes.sh
source "$TEST_TOP/test/lib/processes.sh"

passed=0 skipped=0 failures=() serial=0

# start_run [KEEP]: makes the run's folder, and drops the settings that would change a test.
start_run() {
    local variable
    export TEST_CACHE=$CACHE
    for variable in "${!VMI_@}" "${!SLURM_@}" "${!XDG_@}" "${!MPIEXEC_@}" "${!PMIX_@}"; do
        unset "$variable"
    done
    unset MAKEFLAGS MFLAGS MAKELEVEL
    export VMI_CACHE=$TEST_CACHE PATH=$TEST_PREFIX/bin:$PATH:/usr/sbin:/sbin LC_ALL=C.UTF-8
    keep_folders=${1:-}
    # A short path, since the name of a Unix socket must fit in 108 bytes.
    TEST_RUN=$(mktemp -d /tmp/vmi-test.XXXXXX) || exit
    chmod 755 "$TEST_RUN"
    export TEST_RUN
    trap end_run EXIT
    trap 'exit 130' INT TERM HUP
}

end_run() {
    [[ ! ${timer:-} ]] || kill "$timer" 2>/dev/null
    end_marked_processes "$TEST_RUN/$serial"
    [[ $keep_folders ]] || rm -rf "$TEST_RUN"
}

# supervise SECONDS COMMAND...: runs COMMAND in a new scratch folder, then ends all that it left.
# COMMAND may raise its limit through $TEST_LIMIT_FILE. Sets STATUS, LOG and ELAPSED.
supervise() {
    local limit=$1 start=${EPOCHREALTIME//[.,]/} child ended waited=0
    shift
    [[ $keep_folders ]] || rm -rf "${TEST_RUN:?}/$serial"
    local folder=$TEST_RUN/$((++serial))
    LOG=$folder/log
    mkdir -p "$folder"/{work,home,tmp}
    echo "$limit" >"$folder/limit"
    # A background job of bash ignores SIGINT and SIGQUIT, which tests of signals need.
    env --default-signal -C "$folder/work" "TEST_MARK=$folder" "TEST_LIMIT_FILE=$folder/limit" \
        "HOME=$folder/home" "TMPDIR=$folder/tmp" setsid "$@" </dev/null >>"$LOG" 2>&1 &
    child=$!
    while :; do
        sleep $((limit - waited)) &
        timer=$! ended=''
        wait -n -p ended "$child" "$timer" 2>>"$LOG"
        STATUS=$?
        # wait -n overlooks a child that died of a signal before the call.
        if [[ ${ended:-} == "$child" ]] || ! kill -0 "$child" 2>/dev/null; then
            [[ ${ended:-} == "$child" ]] || { wait "$child"; STATUS=$?; }
            kill -KILL "$timer" 2>/dev/null && wait "$timer" 2>/dev/null
            break
        fi
        waited=$limit limit=$(<"$folder/limit")
        ((limit <= waited)) || continue
        echo "timed out after $waited s, with these still running:" >>"$LOG"
        ps -o pid,stat,time,args -p "$(marked_processes "$folder" | paste -sd,)" >>"$LOG" 2>&1
        STATUS=124
        disown "$child"
        break
    done
    timer=''
    end_marked_processes "$folder"
    local tenths=$(((${EPOCHREALTIME//[.,]/} - start) / 100000))
    ELAPSED=$((tenths / 10)).$((tenths % 10))
}

report_pass() {
    ((passed += ${2:-1}))
    echo "ok    $1  $ELAPSED s"
}

report_skip() {
    ((skipped += ${3:-1}))
    echo "skip  $1: $2"
}

report_failure() {
    failures+=("$1")
    echo "FAIL  $1  $ELAPSED s, exit status $STATUS"
    tail -n 80 "$LOG" | cut -c1-400 | sed 's/^/    /'
    [[ ! $keep_folders ]] || echo "    kept in ${LOG%/*}"
}

# Prints the closing line. Fails if a test did, or if none ran.
finish_run() {
    ((${#failures[@]} == 0)) || printf 'failed: %s\n' "${failures[@]}"
    ((passed + ${#failures[@]} > 0)) || echo "no test ran" >&2
    print_tally "$passed" "${#failures[@]}" "$skipped"
    ((passed > 0 && ${#failures[@]} == 0))
}
