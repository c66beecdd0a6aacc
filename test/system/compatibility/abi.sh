# shellcheck shell=bash
# The standard ABI of MPI 5.0: binaries move between us and MPICH 5, in both directions.
# shellcheck source=test/lib/layouts.sh
source "$TEST_TOP/test/lib/layouts.sh"

inputs=$TEST_TOP/test/programs/abi
flags=(-std=c11 -D_GNU_SOURCE -O1 -g -Wall -Wextra -Werror -pthread -I"$TEST_TOP/test/programs")

abi_program() { compile_once "abi/$1" mpicc_abi "${flags[@]}" "$inputs/$1.c"; }

# build_with_mpich_5 NAME FLAG...: makes ./NAME.
build_with_mpich_5() {
    MPICH_CC=cc "$peer/bin/mpicc_abi" "${flags[@]}" "$inputs/$1.c" -o "$1" \
        -Wl,--allow-shlib-undefined "${@:2}"
}

program_says_ok() {
    assert_succeeds "${mpirun[@]}" "${program[@]}"
    assert_matches stdout '^ok$'
}

runs_as_one_job_on_ours() {
    program_says_ok
    assert_matches stdout '^3 ranks on MPICH.*(VMI|4\.2\.1)'
}

test_constants_statuses_and_arrays_are_converted() {
    program=("$(abi_program values)")
    on_both_layouts 3 runs_as_one_job_on_ours
    mpirun=(mpirun -np 3 -coll flat)
    runs_as_one_job_on_ours
}

test_callbacks_see_the_standard_abi_in_any_thread_and_leak_nothing() {
    program=("$(abi_program callbacks)")
    on_both_layouts 2 program_says_ok
}

test_bad_values_and_too_many_callbacks_are_refused() {
    assert_fails mpirun -np 1 "$(abi_program refusals)"
    assert_equal 'operation 256' "$(tail -n 1 stdout)"
    assert_contains stderr 'at most 256 different functions'
}

test_a_profiler_sees_the_calls_of_the_program_and_none_of_the_library() {
    mpicc_abi "${flags[@]}" -shared -fPIC "$inputs/profiler.c" -o profiler.so
    assert_succeeds mpirun -np 2 env "LD_PRELOAD=$PWD/profiler.so" "$(abi_program values)"
    assert_count stdout '^3 barriers, 0 info queries$' 2
}

test_a_binary_built_with_mpich_5_runs_on_ours() {
    peer=$(fetch_software mpich5)
    build_with_mpich_5 values
    program=(./values)
    on_both_layouts 3 runs_as_one_job_on_ours
}

test_a_binary_with_an_rpath_to_mpich_5_runs_with_preload() {
    peer=$(fetch_software mpich5)
    use_bed netns
    build_with_mpich_5 values -Wl,--disable-new-dtags,-rpath,"$peer/lib"
    assert_fails mpirun -np 3 ./values
    assert_matches stderr 'loaded another MPI, .*/libmpi_abi\.so\.1'
    assert_contains stderr 'Add -preload'
    program=(-preload ./values)
    on_both_layouts 3 runs_as_one_job_on_ours
    program=(-genv LD_PRELOAD "$TEST_PREFIX/lib/libmpi_abi.so.1" sh -c ./values)
    runs_as_one_job_on_ours
}

test_a_binary_built_with_ours_runs_on_mpich_5() {
    peer=$(fetch_software mpich5)
    use_bed netns
    assert_succeeds env "LD_LIBRARY_PATH=$peer/lib" "$peer/bin/mpiexec" -np 2 "$(abi_program values)"
    assert_matches stdout '^2 ranks on MPICH Version:\s*5\.'
    assert_matches stdout '^ok$'
}

# constants_in HEADER: prints the type and value of each constant that it defines.
constants_in() {
    {
        printf '%s\n' '#include <cstddef>' '#include <cstdio>' '#include <typeinfo>' 'int main() {'
        {
            cc -dM -E "$1" | awk '$2 ~ /^MPI_[A-Z0-9_]+$/ && NF > 2 { print $2 }'
            sed -nE 's/^ +(MPI_[A-Z0-9_]+) *=.*/\1/p' "$1"
            printf 'sizeof(MPI_%s)\n' Status Aint Count Offset Comm
            printf 'offsetof(MPI_Status,MPI_%s)\n' SOURCE TAG ERROR
        } | sort | sed 's/.*/printf("%s %s %ld\\n", "&", typeid(+(&)).name(), (long) (&));/'
        echo '}'
    } >constants.cc
    c++ -include "$1" constants.cc -o constants
    ./constants
}

test_constants_are_those_of_mpich_5() {
    peer=$(fetch_software mpich5)
    constants_in "$peer/include/mpi_abi.h" >theirs
    constants_in "$TEST_PREFIX/include/mpi_abi/mpi.h" >ours
    assert test "$(wc -l <ours)" -gt 350
    assert_succeeds diff theirs ours
}

functions_in() { sed -nE 's/^\w+ (P?MPI_\w+)\(.*/\1/p' "$1" | sort; }

test_functions_are_those_of_mpich_5() {
    local header=$TEST_PREFIX/include/mpi_abi/mpi.h
    peer=$(fetch_software mpich5)
    functions_in "$peer/include/mpi_abi.h" >theirs
    assert test "$(wc -l <theirs)" -gt 1300
    assert_succeeds diff theirs <(functions_in "$header")
    assert_succeeds diff theirs <(nm -Dj --defined-only "$TEST_PREFIX/lib/libmpi_abi.so.1" | sort)
    # The compiler refuses a second declaration that differs.
    grep -E '^(\w+ P?MPI_\w+\(|typedef (int|void) \()' "$header" >declarations.c
    assert_succeeds cc -fsyntax-only -include "$peer/include/mpi_abi.h" declarations.c
}

test_wrappers_find_a_tree_that_has_moved() {
    local tree="$PWD/moved, with spaces" wrapper
    mkdir "$tree"
    cp -a "$TEST_PREFIX"/{bin,include,lib} "$tree"
    for wrapper in mpicc_abi mpicxx_abi; do
        ln -s "$tree/bin/$wrapper" link
        assert_succeeds ./link -Wall -Werror -c "$TEST_TOP/examples/cpi.c"
        assert_succeeds ./link cpi.o -lm -o cpi
        assert_succeeds env -u LD_LIBRARY_PATH ldd cpi
        assert_contains stdout "$tree/lib/libvmi_abi_core.so"
        assert_succeeds "$tree/bin/mpirun" -np 2 ./cpi
        assert_succeeds ./link -show
        assert_contains stdout "-I\"$tree/include/mpi_abi\""
        rm link
    done
}

test_wrappers_have_help_a_version_and_a_manual_page() {
    require_command man
    local wrapper
    for wrapper in mpicc_abi mpicxx_abi; do
        assert_succeeds $wrapper -help
        assert_contains stdout -show-link-info
        assert_succeeds $wrapper -version
        assert_contains stdout "$wrapper (MPICH-VMI)"
        assert_succeeds man --warnings -M "$TEST_PREFIX/share/man" $wrapper
        assert_empty stderr
    done
}

test_a_part_of_the_suite_of_mpich_passes() {
    long_only
    time_limit 1800
    assert_succeeds env "VMI_CACHE=$TEST_CACHE" "$TEST_TOP/test/mpich/run" -prefix "$TEST_PREFIX" \
        -abi -memory 1 -over shm -dtp 1 attr errhan group info init mpi_t session topo
}
