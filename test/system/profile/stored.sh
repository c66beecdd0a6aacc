# shellcheck shell=bash
# What users stored with a release still opens whole. Each folder of test/stored holds a file of one
# format version, and what that release's own tools printed of it.

assert_same_json() { assert_equal "$(jq -S . "$1")" "$(jq -S . stdout)"; }

test_profile_store_of_version_1_opens_whole() {
    require_command jq
    cp "$TEST_TOP"/test/stored/profile-1/* .
    export TZ=UTC
    assert_succeeds vmicollect -db profile.db -d 2020 2030 -format json
    assert_same_json list.json
    assert_succeeds vmicollect -db profile.db -j last -format json
    assert_same_json last.json
    VMI_PROFILE_DB=$PWD/profile.db assert_succeeds mpirun -np 4 "$(mpi_program profile/skip_ring)" new
    assert_succeeds vmicollect -db profile.db -n 4 -format json
    assert_equal 3 "$(jq '.jobs | length' stdout)"
}

test_crm_state_of_version_1_opens_whole() {
    require_command jq
    cp -r "$TEST_TOP"/test/stored/crm-1/* .
    (umask 077 && echo 'a secret for the stored state, known to all' >secret)
    start_crm -secret secret -state state
    assert_succeeds vmi_crm_query -grid-crm "$CRM" -grid-secret secret -jobs -json
    assert_same_json jobs.json
}
