# shellcheck shell=bash
# A test's processes inherit TEST_MARK, which finds them even after they have left its session.

marked_processes() {
    grep -lsxzF "TEST_MARK=$1" /proc/[0-9]*/environ | cut -d/ -f3 || true
}

end_marked_processes() {
    local round pids
    for ((round = 0; round < 100; round++)); do
        mapfile -t pids < <(marked_processes "$1")
        ((${#pids[@]})) || return 0
        kill -KILL "${pids[@]}" 2>/dev/null
        sleep 0.02
    done
}
