# shellcheck shell=bash
# What `make install` puts in place.

test_destdir_receives_the_whole_tree_and_uninstall_empties_it() {
    time_limit 300
    assert_succeeds make -C "$TEST_BUILD" install "DESTDIR=$PWD/stage" prefix=/opt/elsewhere
    assert_equal stage/opt/elsewhere "$(echo stage/*/*)"
    assert_succeeds stage/opt/elsewhere/bin/mpicc -show
    assert_contains stdout "-I$PWD/stage/opt/elsewhere/include"
    assert_contains stage/opt/elsewhere/lib/pkgconfig/mpich-vmi.pc libdir=/opt/elsewhere/lib
    assert_not grep -rqF "$PWD/stage" stage
    assert_equal "$(ls "$TEST_PREFIX/bin")" "$(ls stage/opt/elsewhere/bin)"
    assert_succeeds make -C "$TEST_BUILD" uninstall "DESTDIR=$PWD/stage" prefix=/opt/elsewhere
    assert_equal '' "$(find stage ! -type d)"
}

test_every_tool_has_help_a_version_and_a_clean_manual_page() {
    require_command man
    local tool
    for tool in mpicc mpicxx mpiCC mpifort mpif77 mpif90 mpirun mpiexec vmieyes vmi_agent vmi_crm \
        vmi_crm_query vmi_gateway vmiprofile vmicollect mincut vmitune; do
        assert_succeeds "$TEST_PREFIX/bin/$tool" -help
        assert_matches stdout '^ *-[a-z]'
        assert_succeeds "$tool" -version
        assert_contains stdout MPICH-VMI
        assert_succeeds man --warnings -M "$TEST_PREFIX/share/man" "$tool"
        assert_contains stdout "$tool"
        assert_empty stderr
    done
}

# completions_of WORD...: what bash would offer for the last word.
completions_of() {
    local COMPREPLY=() function
    # shellcheck source=/dev/null
    source "$TEST_PREFIX/share/bash-completion/completions/$1"
    function=$(complete -p "$1" | sed 's/.*-F \([^ ]*\).*/\1/')
    "$function" "$1" "${@: -1}" "${@: -2:1}"
    echo "${COMPREPLY[*]}"
}

test_bash_completes_options_and_their_values() {
    assert_equal '-eagerlen' "$(completions_of mpirun -eagerl)"
    assert_equal '-hostfile' "$(completions_of mpiexec -np 2 -hostf)"
    assert_equal '-hostfile' "$(completions_of vmitune -hostf)"
    assert_equal '-allocators' "$(completions_of vmi_crm -al)"
    assert_equal 'tcp-only tcp' "$(completions_of mpirun -specfile tc)"
    assert_equal '' "$(completions_of mpirun ./a)"
}

test_the_module_file_puts_the_tree_in_reach() {
    local init=/usr/share/modules/init/bash
    [[ -f $init ]] || skip "environment-modules is not installed"
    PATH=/usr/bin:/bin bash -c "source $init; module use \"\$1\" && module load mpich-vmi &&
        command -v mpirun && pkg-config --variable=prefix mpich-vmi &&
        module unload mpich-vmi && echo \$PATH" - "$TEST_PREFIX/share/modulefiles" >stdout
    assert_equal "$TEST_PREFIX/bin/mpirun $TEST_PREFIX /usr/bin:/bin" "$(paste -sd' ' stdout)"
}
