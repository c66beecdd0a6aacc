# shellcheck shell=bash
# A build for aarch64, under qemu-user.

# Sets ARM to the build folder. The first build takes about 20 minutes.
use_arm_build() {
    long_only
    time_limit 3600
    use_bed arm-box
    ARM=$TEST_TOP/build/aarch64
    VMI_TARGETS='install unit-programs' flock "$TEST_CACHE/aarch64.lock" \
        "$TEST_TOP/maint/build-tree" aarch64 --enable-werror >/dev/null
}

# arm_program NAME: builds test/programs/NAME.c as ./NAME's last part.
arm_program() {
    "$ARM/install/bin/mpicc" -D_GNU_SOURCE -O1 -pthread -I"$TEST_TOP/test/programs" \
        "$TEST_TOP/test/programs/$1.c" -o "${1##*/}" -lm
}

test_the_unit_tests_pass() {
    use_arm_build
    assert_succeeds "$TEST_TOP/test/run" -build "$ARM" ^unit/
}

test_jobs_give_right_results_with_pages_of_4_and_64_kib() {
    use_arm_build
    arm_program link/traffic
    arm_program rma/operations
    arm_program coll/same_bits
    PATH=$ARM/install/bin:$PATH
    for QEMU_PAGESIZE in 4096 65536; do
        export QEMU_PAGESIZE
        assert_succeeds mpirun -np 4 ./traffic once
        assert_contains stdout 'traffic ok'
        assert_succeeds grid_job 2,2 ./traffic once
        assert_contains stdout 'traffic ok'
        assert_succeeds mpirun -np 2 ./operations
        assert_succeeds mpirun -np 3 ./same_bits
    done
}

test_the_reductions_use_vector_instructions() {
    use_arm_build
    aarch64-linux-gnu-objdump -d "$ARM/install/lib/libmpi.so.12" >listing
    sed -n '/<portable_VMI_SUM_VMI_DOUBLE[^+]*>:/,/^$/p' listing >doubles
    assert_matches doubles 'fadd\s+v[0-9]+\.2d'
    sed -n '/<portable_VMI_MAXIMUM_VMI_INT32[^+]*>:/,/^$/p' listing >integers
    assert_matches integers 'smax\s+v[0-9]+\.4s'
}

# mixed_job NAME ARGUMENT...: two ranks at a site of each kind.
mixed_job() {
    local site=(-np 2 -grid-procs 4 -grid-crm "$CRM" -key "${1##*/}")
    arm_program "$1"
    "$ARM/install/bin/mpirun" "${site[@]}" -site arm "./${1##*/}" "${@:2}" &
    assert_succeeds mpirun "${site[@]}" -site x86 -grid-root "$(mpi_program "$1")" "${@:2}"
    wait $!
}

test_a_grid_job_may_mix_processors_but_not_their_long_doubles() {
    use_arm_build
    start_crm
    mixed_job link/traffic once
    assert_contains stdout 'traffic ok'
    mixed_job compatibility/unlike_processors
    assert_contains stdout ok
}
