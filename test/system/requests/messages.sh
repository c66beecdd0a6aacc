# shellcheck shell=bash
# The corners of point-to-point calls.
# shellcheck source=test/lib/cases.sh
source "$TEST_TOP/test/lib/cases.sh"

test_exchanges_take_any_datatype_and_give_the_status_of_the_receive() {
    passes_everywhere 4 requests/exchanges
}

test_buffered_messages_are_delivered_whatever_becomes_of_the_buffer() {
    passes_everywhere 2 requests/buffered
}

test_counts_may_exceed_an_int() {
    long_only
    time_limit 600
    passes_quietly mpirun -np 2 "$(mpi_program requests/large)"
}
