# shellcheck shell=bash
# Assertions and waits for system tests. doc/testing.md lists them.

print_call_stack() {
    local frame
    for ((frame = 2; frame < ${#FUNCNAME[@]} - 1; frame++)); do
        echo "  at ${BASH_SOURCE[frame]#"$TEST_TOP/"}:${BASH_LINENO[frame - 1]} ${FUNCNAME[frame]}"
    done
}

explain_error() {
    [[ $- == *e* && $1 != 77 ]] || return 0
    { echo "exit status $1 from: $2" && print_call_stack; } >&"$TEST_LOG_FD"
}

fail() {
    local file
    {
        for file in stdout stderr; do
            [[ ! -s $file ]] || { echo "--- $file" && tail -n 30 "$file"; }
        done
        echo "failed: $*"
        print_call_stack
    } >&"$TEST_LOG_FD"
    exit 1
}

skip() {
    echo "skip: $*" >&"$TEST_LOG_FD"
    exit 77
}

require_command() {
    local name
    for name; do
        command -v "$name" >/dev/null || skip "$name is not installed"
    done
}

is_long() { [[ $TEST_LONG ]]; }
long_only() { is_long || skip "runs with -long"; }
time_limit() { echo "$1" >"$TEST_LIMIT_FILE"; }

# Keeps a command's output in the files stdout and stderr, and its exit status in $status.
run() {
    status=0
    "$@" >stdout 2>stderr || status=$?
}

assert_status() { ((status == $1)) || fail "exit status $status, expected $1"; }

assert_succeeds() {
    run "$@"
    ((status == 0)) || fail "exit status $status from: $*"
}

assert_fails() {
    run "$@"
    ((status != 0)) || fail "unexpected success of: $*"
}

assert() { "$@" || fail "not true: $*"; }
assert_not() { ! "$@" || fail "true: $*"; }
assert_equal() { [[ $1 == "$2" ]] || fail "expected \"$1\", got \"$2\""; }

show_unless_captured() { [[ $1 == std@(out|err) ]] || tail -n 30 "$1" >&"$TEST_LOG_FD" || true; }

fail_on_file() {
    show_unless_captured "$1"
    fail "$@"
}

assert_contains() { grep -qF -- "$2" "$1" || fail_on_file "$1" "does not contain \"$2\""; }
assert_matches() { grep -qE -- "$2" "$1" || fail_on_file "$1" "does not match /$2/"; }
assert_empty() { [[ -e $1 && ! -s $1 ]] || fail_on_file "$1" "is not an empty file"; }

assert_lacks() {
    [[ -e $1 ]] || fail "$1 does not exist"
    ! grep -qE -- "$2" "$1" || fail_on_file "$1" "matches /$2/"
}

# assert_count FILE REGEX N: exactly N lines match.
assert_count() {
    local count
    count=$(grep -cE -- "$2" "$1") || true
    [[ $count == "$3" ]] || fail_on_file "$1" "has $count lines that match /$2/, expected $3"
}

# wait_until [-t SECONDS] COMMAND...
wait_until() {
    local patience=30
    [[ $1 != -t ]] || { patience=$2 && shift 2; }
    local deadline=$((SECONDS + patience))
    until "$@"; do
        ((SECONDS <= deadline)) || fail "still not true after $patience s: $*"
        sleep 0.05
    done
}

wait_for_line() { wait_until grep -qsE -- "$2" "$1"; }

# True of a zombie too.
has_ended() { ! grep -qsE '^State:\s+[^ZX[:space:]]' "/proc/$1/status"; }

# wait_for_exit PID [SECONDS]: waits for a background job, and sets $status.
wait_for_exit() {
    wait_until -t "${2:-30}" has_ended "$1"
    status=0
    wait "$1" || status=$?
}
