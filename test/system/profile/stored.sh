# shellcheck shell=bash
# What users stored with a release still opens whole. Each folder of test/stored holds a file of one
# format version, and what that release's own tools printed of it.

assert_same_json() { assert_equal "$(jq -S . "$1")" "$(jq -S . stdout)"; }

# assert_json_begins_alike FILE: each object of stdout has the file's members first, in their order.
assert_json_begins_alike() {
    assert_equal "$(jq . "$1")" "$(jq --slurpfile old "$1" 'def trim($old):
        if type == "object" then to_entries[:$old | length] |
            map(.key as $key | .value |= trim($old[$key])) | from_entries
        elif type == "array" then [range(length) as $i | .[$i] | trim($old[$i])]
        else . end; trim($old[0])' stdout)"
}

# assert_csv_begins_alike FILE: likewise. Our new column comes last.
assert_csv_begins_alike() { assert_equal "$(<"$1")" "$(sed -E 's/,(partial|0|1)$//' stdout)"; }

version_of() { sqlite3 "$1" 'PRAGMA user_version'; }

copy_profiles() {
    require_command jq sqlite3
    cp "$TEST_TOP"/test/stored/profile-1/* .
    chmod u+w profile.db
    export TZ=UTC
    assert_equal 1 "$(version_of profile.db)"
}

assert_profiles_are_whole() {
    local format
    for format in json csv; do
        assert_succeeds vmicollect -db "$1" -d 2020 2030 -format "$format"
        "assert_${format}_begins_alike" "list.$format"
        assert_succeeds vmicollect -db "$1" -j last -format "$format"
        "assert_${format}_begins_alike" "last.$format"
    done
}

# What version 1 had, row by row.
old_rows() {
    sqlite3 profile.db 'SELECT id, user, program, arguments, started_microseconds, wall_microseconds,
        ranks, reported, exit_code, program_name FROM jobs; SELECT job, rank, host, reported FROM ranks;
        SELECT * FROM sites; SELECT * FROM hosts; SELECT * FROM counters; SELECT * FROM traffic'
}

test_profile_store_of_version_1_is_migrated_whole() {
    copy_profiles
    old_rows >before
    assert_profiles_are_whole profile.db
    assert_equal 2 "$(version_of profile.db)"
    assert_equal "$(<before)" "$(old_rows)"
    assert_succeeds vmicollect -db profile.db -list
    assert_count stdout '# partial$' 1
    assert_succeeds vmicollect -db profile.db -j last -format text
    assert_contains stdout 'did not time the ranks'
    assert_succeeds vmicollect -db profile.db -j last -o report.html
    VMI_PROFILE_DB=$PWD/profile.db assert_succeeds mpirun -np 4 "$(mpi_program profile/skip_ring)" new
    assert_succeeds vmicollect -db profile.db -format json
    assert_equal "$(jq '.jobs | length + 1' list.json)" "$(jq '.jobs | length' stdout)"
}

test_migration_that_fails_at_its_last_step_changes_nothing() {
    copy_profiles
    sqlite3 profile.db 'CREATE TABLE links(mine)'
    cp profile.db before.db
    assert_fails vmicollect -db profile.db -list
    assert_contains stderr 'links already exists'
    assert cmp before.db profile.db
}

test_jobs_that_end_together_migrate_the_store_once() {
    copy_profiles
    local program job jobs=()
    program=$(mpi_program profile/skip_ring)
    for job in 1 2 3 4; do
        VMI_PROFILE_DB=$PWD/profile.db mpirun -np 1 "$program" "$job" >/dev/null 2>>errors &
        jobs+=($!)
    done
    wait "${jobs[@]}"
    assert_empty errors
    assert_succeeds vmicollect -db profile.db -p skip_ring -n 1
    assert_count stdout skip_ring 4
}

test_profile_store_of_version_1_is_read_where_it_cannot_be_written() {
    use_bed netns
    copy_profiles
    mkdir disk
    mount -t tmpfs disk disk
    cp profile.db disk
    mount -o remount,ro disk
    assert_profiles_are_whole disk/profile.db
    assert_fails vmicollect -db disk/profile.db -prune -keep 0
    assert_contains stderr readonly
}

test_crm_state_of_version_1_opens_whole() {
    require_command jq
    cp -r "$TEST_TOP"/test/stored/crm-1/* .
    (umask 077 && echo 'a secret for the stored state, known to all' >secret)
    start_crm -secret secret -state state
    assert_succeeds vmi_crm_query -grid-crm "$CRM" -grid-secret secret -jobs -json
    assert_same_json jobs.json
}
