# shellcheck shell=bash

ring() { mpirun -np 4 "${@:2}" "$(mpi_program profile/skip_ring)" "$1"; }

assert_whole_ring() {
    assert_succeeds vmicollect -j last -format csv "${@:2}"
    assert_equal $(($1 * 10000)) "$(awk -F, '$5 == "application" { sum += $3 } END { print sum }' stdout)"
}

start_server() {
    vmiprofile -listen 127.0.0.1:0 -db server.db >server.log 2>&1 &
    SERVER_PID=$!
    wait_for_line server.log 'on port'
    SERVER=127.0.0.1:$(sed -nE 's/.*on port ([0-9]+).*/\1/p' server.log)
}

test_every_run_is_stored_unless_profiling_is_disabled() {
    assert_succeeds ring first
    assert_empty stderr
    assert_succeeds ring second -disable-profiling -stats
    assert_contains stderr 'application short messages=40 bytes=40000'
    assert_succeeds mpirun -np 1 true
    assert_whole_ring 4 -db "$HOME/.local/state/vmi/profile.db"
    assert_succeeds vmicollect
    assert_matches stdout '^\*Network "job [0-9]+: .*skip_ring first"$'
    assert_contains stdout '*Vertices 4'
    assert_succeeds vmicollect -format json
    assert_matches stdout '"collective_calls": 1[0-9]'
}

test_several_matches_are_listed_and_can_be_pruned() {
    local word
    for word in one two 'it is <three>'; do
        assert_succeeds ring "$word"
    done
    assert_succeeds vmicollect -p skip_ring -n 4 -d yesterday now
    assert_count stdout skip_ring 3
    assert_contains stderr '3 jobs match'
    assert_succeeds vmicollect -j "$(awk '$NF == "two" { print $1 }' stdout)"
    assert_contains stdout 'skip_ring two"'
    assert_succeeds vmicollect -a "'it is <three>'" -o report.html
    assert_contains report.html 'it is &#60;three&#62;'
    assert_fails vmicollect -o report.html
    assert_contains report.html 'Who sent to whom'
    assert_fails vmicollect -d 2020 2021
    assert_contains stderr 'no job matches'
    run vmicollect -d 03/04/2026 now
    assert_status 2
    assert_contains stderr 'may be 2026-03-04 or 2026-04-03'

    assert_fails vmicollect -prune
    assert_succeeds vmicollect -prune -before '1 day ago'
    assert_contains stdout 'Deleted 0 jobs'
    assert_succeeds vmicollect -prune -keep 1
    assert_succeeds vmicollect -list
    assert_count stdout skip_ring 1
    assert_contains stdout three
}

test_mincut_prints_the_partition_and_its_cut() {
    assert_succeeds mpirun -np 8 "$(mpi_program profile/skip_ring)"
    assert_succeeds mincut -j last -sites 4,4
    assert_equal $'cut: 0 bytes\nblock placement: 40000 bytes\nsite 0: 0 2 4 6\nsite 1: 1 3 5 7' \
        "$(tail -n +2 stdout)"
    assert_succeeds mincut -j last -sites 3,5
    assert_contains stdout 'cut: 20000 bytes'
    run mincut -j last -sites 4,5
    assert_status 2
    assert_contains stderr 'holds 9 ranks, but the job has 8'
}

succeeds_with_one_warning() {
    assert_succeeds ring word "${@:2}"
    assert_count stdout . 4
    assert_count stderr . 1
    assert_matches stderr "warning: the profile.*$1"
}

test_full_or_read_only_disk_gives_one_warning() {
    use_bed netns
    mkdir disk
    mount -t tmpfs -o size=8k disk disk
    VMI_PROFILE_DB=disk/profile.db succeeds_with_one_warning 'disk is full'
    mount -o remount,ro disk
    HOME=$PWD/disk succeeds_with_one_warning 'Read-only file system'
}

test_locked_store_gives_one_warning() {
    require_command sqlite3
    export VMI_PROFILE_DB=$PWD/profile.db
    assert_succeeds ring word
    mkfifo commands
    sqlite3 profile.db <commands >answers &
    exec 7>commands
    echo "BEGIN EXCLUSIVE; SELECT 'held';" >&7
    wait_for_line answers held
    succeeds_with_one_warning 'locked'
}

test_server_keeps_and_serves_profiles() {
    start_server
    assert_succeeds ring word -profile-server "$SERVER"
    assert_empty stderr
    assert_fails vmicollect
    assert_contains stderr 'there is no profile store'
    assert_whole_ring 4 -h "$SERVER"
    assert_succeeds mincut -j last -h "$SERVER" -p "$HOME/.vmi/secret"
    assert_contains stdout 'site 0: 0 2'
    assert_fails mincut -j last -h "$SERVER" -u somebody-else
    assert_contains stderr 'no job'

    (umask 077 && echo 'another secret, and long enough to be one' >other)
    assert_fails vmicollect -h "$SERVER" -secret other
    assert_matches stderr 'secret|keys'
    head -c 5000 /dev/urandom >"/dev/tcp/${SERVER/://}" || true
    assert_whole_ring 4 -h "$SERVER"
    kill "$SERVER_PID"
    wait_for_exit "$SERVER_PID"
    assert_status 0
}

test_silent_or_absent_server_gives_one_warning_and_loses_nothing() {
    use_bed netns
    start_server
    kill -STOP "$SERVER_PID"
    succeeds_with_one_warning 'no answer' -profile-server "$SERVER"
    kill -KILL "$SERVER_PID"
    wait_for_exit "$SERVER_PID"
    succeeds_with_one_warning 'refused' -profile-server "$SERVER"
    assert_succeeds vmicollect -list
    assert_count stdout skip_ring 2
}

# site NAME MPIRUN_ARGUMENT...: half of a job of 8, with a store of its own.
site() {
    VMI_PROFILE_DB=$1.db mpirun -np 4 -site "$1" -grid-procs 8 -grid-crm "$CRM" -key job "${@:2}" \
        "$(mpi_program profile/skip_ring)"
}

test_each_site_stores_the_whole_job() {
    start_crm
    site west -eagerlen 32k >west.out &
    assert_succeeds site east -grid-root -stats
    wait $!
    assert_contains stderr 'ranks=8 reported=8'
    assert_matches stderr 'sites west east messages=[1-9]'
    assert_whole_ring 8 -db east.db
    sort stdout >east.csv
    assert_whole_ring 8 -db west.db
    assert_equal "$(<east.csv)" "$(sort stdout)"
    assert_succeeds vmicollect -db east.db -format json
    assert_matches stdout '"name": "west", "tunables": .* eagerlen=32K'
}

test_one_site_can_disable_profiling_for_the_job() {
    start_crm
    site west -disable-profiling >west.out &
    assert_succeeds site east
    wait $!
    assert_empty stderr
    assert_not test -e east.db -o -e west.db
}
