# shellcheck shell=bash
# A seeded run of the fuzzer for data frames.
# shellcheck source=test/lib/fuzz.sh
source "$TEST_TOP/test/lib/fuzz.sh"

# words NUMBER...: prints each, which is below 256, as 8 little-endian bytes.
words() {
    local number
    for number; do
        printf '%b\0\0\0\0\0\0\0' "\\x$(printf %02x "$number")"
    done
}

test_no_bytes_on_a_connection_break_the_frame_parser() {
    mkdir corpus
    { printf '\0\3' && words 8 1 2 3 3 2 0 4; } >corpus/stream
    { printf '\1\5' && words 32 1 0 0 8 1 2 3 24 0 0 0 0 1 0 0 2 2 8; } >corpus/session
    fuzz frames 10000 net/{address,bbr,in_flight,key,path_mtu,race,session,socket,tls}.c \
        netmod/base/{link_thread,peers}.c netmod/process/{file_limit,own_process}.c \
        netmod/connect/{contact,handshake,listener,manager,search}.c util/id_table.c \
        netmod/device/tcp/{connection,endpoint,pipe,plain,poll,resume,session,stream,tcp}.c
}
