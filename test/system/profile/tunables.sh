# shellcheck shell=bash

test_manual_names_every_tunable_and_counter() {
    local manual=$TEST_TOP/doc/tunables.md name rows=0
    assert_succeeds mpirun -v -stats -np 1 "$(mpi_program profile/skip_ring)"
    for name in $(sed -n 's/^mpirun: tunables[^:]*: //p' stderr | tr ' ' '\n' | cut -d= -f1); do
        assert_matches "$manual" "^\| \`-${name}[ \`]"
        rows=$((rows + 1))
    done
    while read -r name; do
        assert_contains "$manual" "\`$name\`"
        rows=$((rows + 1))
    done < <(sed -n 's/^stats: counter \(.*\)=.*/\1/p' stderr)
    assert test "$rows" -ge 40
}

test_each_installed_specfile_does_what_its_name_does() {
    local file name files=("$TEST_PREFIX"/share/mpich-vmi/specfiles/*.xml)
    assert_equal 13 "${#files[@]}"
    for file in "${files[@]}"; do
        name=$(basename "$file" .xml)
        assert_contains "$TEST_TOP/doc/tunables.md" "\`$name\`"
        assert_succeeds mpirun -v -np 1 -specfile "$name" true
        grep 'best first' stderr >expected
        assert_succeeds mpirun -v -np 1 -specfile "$file" true
        assert_contains stderr "$(<expected)"
    done
    assert_succeeds mpirun -v -np 1 -specfile myrinet true
    assert_contains stderr 'GM and MX drivers no longer exist'
}

test_flag_beats_environment_which_beats_specfile() {
    local program
    program=$(mpi_program profile/skip_ring)
    echo '<specfile><tunable name="eagerlen" value="0"/></specfile>' >mine.xml
    assert_succeeds mpirun -np 4 -stats -specfile mine.xml "$program"
    assert_contains stderr 'application rendezvous messages=40 bytes=40000'
    assert_succeeds env VMI_EAGERLEN=1k mpirun -np 4 -stats -specfile mine.xml "$program"
    assert_contains stderr 'application rendezvous messages=0 '
    assert_succeeds env VMI_EAGERLEN=1k mpirun -np 4 -stats --eagerlen=999 "$program"
    assert_contains stderr 'application rendezvous messages=40 '
}

test_specfile_reaches_ranks_that_cannot_see_it() {
    echo '<specfile><link class="host"><device type="tcp"/></link></specfile>' >mine.xml
    assert_succeeds mpirun -np 4 -stats -wdir / -specfile mine.xml "$(mpi_program profile/skip_ring)"
    assert_contains stderr 'device shm messages=0 '
    assert_matches stderr 'device tcp messages=[1-9]'
}

refused() {
    run "${@:2}"
    assert_status 2
    assert_contains stderr "$1"
    assert_not test -e started
}

test_bad_setting_stops_the_job_before_it_starts() {
    refused 'unknown option -eagrlen; the nearest is -eagerlen' mpirun -eagrlen 1 touch started
    refused '-rdmachunk: "1k" is not a size from 4K to 1G' mpirun -rdmachunk 1k touch started
    refused '-stats takes no value' mpirun -stats=1 touch started
    refused '-eagerlen needs BYTES' mpirun -eagerlen
    refused 'VMI_TLS: "yes" is not one of wan|all|off' env VMI_TLS=yes mpirun touch started
    refused 'Is a directory' mpirun -specfile . touch started
    printf '<specfile>\n<link class="lan"/>\n</specfile>\n' >mine.xml
    refused 'mine.xml:2: class "lan" is not one of' mpirun -specfile mine.xml touch started
}
