# shellcheck shell=bash
# The runner's verdicts can be trusted.

# Runs the runner on a test file made of the given lines.
run_runner_on() {
    mkdir -p system/area
    printf '%s\n' "$@" >system/area/subject.sh
    run "$TEST_TOP/test/run" -tests .
}

test_each_kind_of_result_is_counted() {
    run_runner_on 'test_a() { true; }' 'test_b() { false; true; }' 'test_c() { skip "no moon"; }' \
        'test_d() { (exit 77); }' 'test_e() { kill -SEGV $$; }' 'test_f() { assert_equal 1 2; }'
    assert_status 1
    assert_equal '1 passed, 4 failed, 1 skipped' "$(tail -n 1 stdout)"
    assert_contains stdout 'no moon'
    assert_contains stdout 'subject.sh:2 test_b'
}

test_a_run_of_nothing_fails() {
    run_runner_on 'test_a() { skip "no moon"; }'
    assert_status 1
}

test_a_failure_inside_a_bed_fails_the_test() {
    in_bed netns -- true
    run_runner_on 'test_a() { use_bed netns; false; true; }'
    assert_equal '0 passed, 1 failed' "$(tail -n 1 stdout)"
}

test_a_detached_leftover_is_ended() {
    run_runner_on "test_a() { setsid sleep 100 & echo \$! >'$PWD/pid'; }"
    assert_status 0
    assert has_ended "$(<pid)"
}

test_a_command_is_ended_at_its_time_limit() {
    # shellcheck source=test/lib/supervise.sh
    source "$TEST_TOP/test/lib/supervise.sh"
    start_run
    supervise 1 sleep 100 || true
    assert_equal 124 "$STATUS"
    assert_contains "$LOG" 'sleep 100'
    # shellcheck disable=SC2016 # the command expands it
    supervise 2 sh -c 'echo 50 >"$TEST_LIMIT_FILE"; sleep 3' || true
    assert_equal 0 "$STATUS"
}
