# shellcheck shell=bash
# The C and C++ bindings, the objects that they keep for a program, and the compiler wrappers.

passes() {
    assert_succeeds mpirun -np "$@"
    assert_count stdout '^ok$' 1
}

test_attribute_functions_may_fail_and_may_use_their_object() {
    passes 2 "$(mpi_program bindings/attributes)"
}

test_error_handlers_may_call_mpi_and_every_code_has_a_string() {
    passes 2 "$(mpi_program bindings/errors)"
}

test_fatal_error_with_no_open_file_is_reported() {
    assert_fails mpirun -np 1 "$(mpi_program bindings/errors)" fatal_open
    assert_contains stderr 'File does not exist'
}

test_info_values_are_cut_short_and_wrong_keys_refused() { passes 1 "$(mpi_program bindings/info)"; }
test_argument_checks_refuse_only_what_is_wrong() { passes 3 "$(mpi_program bindings/checks)"; }
test_tool_can_read_every_variable_at_any_time() { passes 2 "$(mpi_program bindings/tools)"; }
test_cxx_classes_convert_their_arguments() { passes 3 "$(cxx_program bindings/classes)"; }

test_wrappers_keep_blanks_and_quotes_in_their_arguments() {
    local wrapper
    mkdir 'my files'
    printf '#include <mpi.h>\n#include <stdio.h>\nint main(void) { puts(TEXT); }\n' |
        tee 'my files/a b.c' >'my files/a b.cc'
    printf 'program p\nuse mpi\nprint "(a)", TEXT\nend\n' >'my files/a b.F90'
    for wrapper in mpicc:c mpicxx:cc mpifort:F90; do
        assert_succeeds "${wrapper%:*}" "-DTEXT=\"it's  * \$x\"" "my files/a b.${wrapper#*:}" \
            -o 'my files/a b'
        assert_equal "it's  * \$x" "$('my files/a b')"
    done
}
