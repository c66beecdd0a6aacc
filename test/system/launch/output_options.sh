# shellcheck shell=bash
# shellcheck disable=SC2016 # the ranks' shells expand these
# Labels on the ranks' lines, and files for them.

speak=(sh -c 'echo "out $PMI_RANK"; echo "err $PMI_RANK" >&2')

test_lines_are_labelled_as_by_the_other_launchers() {
    assert_succeeds mpirun -np 2 --tag-output "${speak[@]}"
    assert_equal $'[1,0]<stdout>: out 0\n[1,1]<stdout>: out 1' "$(sort stdout)"
    assert_equal $'[1,0]<stderr>: err 0\n[1,1]<stderr>: err 1' "$(sort stderr)"
    local stamp='^\[[A-Z][a-z]{2} [A-Z][a-z]{2} [ 0-9]{2} [0-9:]{8} [0-9]{4}\]'
    assert_succeeds mpirun -np 1 --timestamp-output printf 'a\nb\n'
    assert_count stdout "$stamp<stdout>: [ab]\$" 2
    assert_succeeds mpirun -np 1 --output tag,timestamp,merge "${speak[@]}"
    assert_count stdout "$stamp\[1,0\]<std(out>: out|err>: err) 0\$" 2
    assert_empty stderr
    assert_succeeds mpirun -np 1 -prepend-pattern '%h/%g/%r %% ' echo a
    assert_equal "$(uname -n)/0/0 % a" "$(<stdout)"
}

test_patterns_give_each_of_64_ranks_its_own_files() {
    echo stale >out.63
    assert_succeeds mpirun -np 64 -outfile-pattern out.%r -errfile-pattern='$(new) dir/%r' "${speak[@]}"
    assert_empty stdout
    assert_empty stderr
    assert_equal "$(seq -f 'out %g' 0 63)" "$(cat out.{0..63})"
    assert_equal "$(seq -f 'err %g' 0 63)" "$(cat '$(new) dir'/{0..63})"
}

test_ranks_that_share_a_file_never_mix_their_lines() {
    assert_succeeds mpirun -np 4 -prepend-rank -outfile-pattern all -errfile-pattern all \
        sh -c 'for i in $(seq 200); do printf begin; printf " end\n"; done; printf last >&2'
    assert_count all '^\[[0-3]\] begin end$' 800
    assert_count all '^\[[0-3]\] last$' 4
}

test_sites_that_share_a_file_lose_no_line() {
    echo stale >all
    assert_succeeds grid_job 2,2,2 -outfile-pattern all "${speak[@]}"
    assert_equal "$(seq -f 'out %g' 0 5)" "$(sort all)"
}

test_file_of_one_rank_has_its_exact_bytes() {
    head -c 3000000 /dev/urandom >bytes
    assert_succeeds mpirun -np 1 -outfile-pattern copy cat bytes
    assert cmp bytes copy
}

test_output_filename_keeps_a_copy_for_each_rank_of_a_grid_job() {
    assert_succeeds grid_job 6,6 --output-filename '100%r' "${speak[@]}"
    assert_count stdout '^out ' 12
    assert_equal "$(seq -f 'out %g' 0 11)" "$(cat 100%r/1/rank.{00..11}/stdout)"
    assert_equal 'err 11' "$(<100%r/1/rank.11/stderr)"
    assert_succeeds mpirun -np 1 --output-filename quiet:nojobid:nocopy --merge-stderr-to-stdout "${speak[@]}"
    assert_empty stdout
    assert_equal $'err 0\nout 0' "$(sort quiet/rank.0/stdout)"
    assert_succeeds mpirun -np 1 --output file=log "${speak[@]}"
    assert_equal 'err 0' "$(<log.1.0.err)"
}

test_file_that_cannot_be_written_fails_the_job() {
    mkfifo pipe
    local name
    for name in pipe pipe/inside; do
        assert_fails mpirun -np 2 -outfile-pattern "$name" touch started
        assert_matches stderr "^mpirun: cannot .* $name"
    done
    run mpirun -outfile-pattern out.%q touch started
    assert_status 2
    assert test ! -e started
    assert_fails mpirun -np 2 -outfile-pattern /dev/full echo lost
    assert_count stderr 'cannot write /dev/full, so some output is lost' 1
}

test_all_exit_codes_are_listed_by_host() {
    run mpirun -print-all-exitcodes -launcher fork -host a:2,b \
        sh -c '"$0" >/dev/null; exit "$PMI_RANK"' "$(mpi_program launch/where)"
    assert test "$status" != 0
    assert_equal "[mpirun@$(uname -n)] Exit codes: [a] 0,256 [b] 512" "$(<stdout)"
}

test_spawned_ranks_get_files_of_their_own_job() {
    local dynamic
    dynamic=$(mpi_program launch/dynamic)
    assert_succeeds mpirun -np 2 -outfile-pattern out.%g -map-by slot:PE=1 -oversubscribe -genvnone \
        "$dynamic" spawn "$dynamic"
    assert_empty stdout
    assert_contains out.1 child
    assert_lacks out.0 '^child'
}

test_pattern_that_names_our_own_output_loses_none_of_it() {
    echo earlier >log
    mpirun -np 1 -errfile-pattern /dev/stdout sh -c 'echo error >&2; echo output' >>log
    assert_equal 'earlier error output' "$(sort log | paste -sd' ')"
    assert_fails mpirun -merge-stderr-to-stdout -errfile-pattern errors true
    assert_contains stderr 'cannot be merged'
}
