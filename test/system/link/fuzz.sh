# shellcheck shell=bash
# Seeded runs of the fuzzers for data frames, and for the packets of trunks.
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
        netmod/connect/{contact,handshake,listener,manager,proof,search}.c util/{id_table,processor}.c \
        netmod/device/tcp/{connection,endpoint,pipe,plain,poll,resume,session,stream,tcp}.c
}

# packet SIZE SOURCE DESTINATION KIND FLAGS AMOUNT: each is below 256. The body is zeros.
packet() {
    printf '%b' "$(printf '\\x%02x' "$1" 0 "$2" 0 0 0 "$3" 0 0 0 "$6" 0 0 0 0 0 "$4" "$5")"
    head -c "$1" /dev/zero
}

test_no_packet_from_another_daemon_breaks_its_parser() {
    mkdir corpus
    { packet 24 2 0 0 0 0 && packet 0 2 1 1 0 99 && packet 0 3 0 2 8 7; } >corpus/plain
    { packet 0 2 0 3 0 0 && packet 0 2 0 4 0 1 && packet 0 0 1 5 0 9; } >corpus/credit
    # Blosc's header for 16 bytes that it has merely copied.
    { packet 32 2 0 0 4 0 | head -c 18 && printf '\2\1\42\10\20\0\0\0\20\0\0\0\40\0\0\0%16s' ''; } \
        >corpus/compressed
    fuzz packets 10000 netmod/forwarder/{compressor,ledger,parse,queue,ranks,routes}.c \
        netmod/device/trunk/mailroom.c netmod/device/shm/doorbell.c util/thread.c \
        util/shared/{descriptor_service,shared_memory}.c
}
