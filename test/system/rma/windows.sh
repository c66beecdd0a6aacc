# shellcheck shell=bash
# The corners of one-sided communication.
# shellcheck source=test/lib/cases.sh
source "$TEST_TOP/test/lib/cases.sh"

test_windows_and_epochs_hold_or_fail_with_an_error() {
    passes_everywhere 4 rma/epochs
}

test_operations_are_right_on_every_flavour_of_window() {
    passes_everywhere 2 rma/operations
}
