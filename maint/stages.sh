# shellcheck shell=bash
# Runs the stages of a check, and adds their closing lines up into one.
# shellcheck source=maint/script.sh
source "$(dirname "${BASH_SOURCE[0]}")/script.sh"

total_passed=0 total_failed=0 total_skipped=0 failed_stages=()

# stage NAME COMMAND...: a stage that fails without counting a failure counts as one.
stage() {
    local name=$1 start=$SECONDS log status failed=0
    local tally='^([0-9]+) passed, ([0-9]+) failed(, ([0-9]+) skipped)?$'
    shift
    echo "== $name"
    log=$(mktemp)
    # Only the last line of the whole run may look like a tally.
    "$@" 2>&1 | tee "$log" | sed -uE "s/$tally/(&)/"
    status=${PIPESTATUS[0]}
    if [[ $(tail -n 1 "$log") =~ $tally ]]; then
        failed=${BASH_REMATCH[2]}
        ((total_passed += BASH_REMATCH[1], total_skipped += ${BASH_REMATCH[4]:-0}))
    fi
    rm -f "$log"
    ((status == 0 || failed > 0)) || failed=1
    ((total_failed += failed))
    ((failed == 0)) || failed_stages+=("$name")
    echo "== $name took $((SECONDS - start)) s"
    ((failed == 0))
}

finish_stages() {
    ((total_failed == 0)) || printf 'failed stage: %s\n' "${failed_stages[@]}"
    print_tally "$total_passed" "$total_failed" "$total_skipped"
    ((total_passed > 0 && total_failed == 0))
}
