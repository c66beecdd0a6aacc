# shellcheck shell=bash
# A seeded run of the fuzzer for data frames.

# words NUMBER...: prints each, which is below 256, as 8 little-endian bytes.
words() {
    local number
    for number; do
        printf '%b\0\0\0\0\0\0\0' "\\x$(printf %02x "$number")"
    done
}

test_no_bytes_on_a_connection_break_the_frame_parser() {
    require_command clang
    time_limit 300
    local source=$TEST_TOP/src runs=20000
    ! is_long || runs=500000
    clang -std=c11 -D_GNU_SOURCE -O1 -fsanitize=fuzzer,address,undefined \
        -fno-sanitize-recover=all -I"$source" "$TEST_TOP/test/fuzz/frames.c" \
        "$source"/netmod/device/tcp/*.c "$TEST_BUILD"/lib{net,util}.a -lssl -lcrypto -lexpat -o fuzzer
    mkdir corpus
    { printf '\0\3' && words 8 1 2 3 3 2 0 4; } >corpus/stream
    { printf '\1\5' && words 32 1 0 0 8 1 2 3 24 0 0 0 0 1 0 0 2 2 8; } >corpus/session
    assert_succeeds ./fuzzer -seed=1 -runs=$runs -max_len=1024 corpus
    assert_contains stderr "Done $runs runs"
}
