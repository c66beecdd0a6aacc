# shellcheck shell=bash
# Seeded runs of the fuzzers for control messages, host files and URIs.
# shellcheck source=test/lib/fuzz.sh
source "$TEST_TOP/test/lib/fuzz.sh"

# seed TEXT...: each is an input, with printf's escapes.
seed() {
    local text number=0
    mkdir corpus
    for text; do
        ((++number))
        printf %b "$text" >"corpus/$number"
    done
}

test_no_control_message_breaks_the_crm_or_a_gateway() {
    local pass word='\0\0\0\0' gateway
    pass=$(printf '\\0%.0s' {1..40})
    gateway="\x04\x01\x36$pass\x02\0\0\0h\0$word$word"
    gateway+="\x04\x02\x82$word$pass\x02\0\0\0$pass\0$pass\0"
    gateway+="\x04\x03\x05\x01\0\0\0\x01\x04\x04\x0d\x01\0\0\0$word$word\0"
    # Two sites join, get their ranks, probe and end; a job resumes; a gateway is summoned.
    seed '\x0d\x00\x00\x0e\x08\x00\x19\x01\x03\x05\x01\x00\x00\x00\x01\x02\x04\x09\x00' \
        '\x13\x00\x00\x14\x01\x00\x1f\x03\x06\x00' "$gateway"
    fuzz control 1500 grid/crm/{builds,crm,failure,job,job_record,join,store}.c \
        grid/gateway/{gateway,pending_relay}.c grid/{meeting,messages,splice}.c launch/{control,policy}.c \
        util/job/program.c \
        net/{address,interfaces,key,path_mtu,relay_wire,secret,socket,tls}.c profile/database.c \
        net/control/{channel,loop,server,switchboard}.c
}

test_no_host_file_breaks_its_parser() {
    seed 'a:2\r\nb slots=4 max_slots=8 # c\n[::1]:3\nme@d\n' '\xff\xfea\x00\n\x00' \
        'n[01-03,7],m\n2(x4),1'
    fuzz hosts 20000 launch/{batch,hosts,number_list,text_file}.c
}

test_no_uri_or_endpoint_breaks_its_parser() {
    seed 'mincut:host=h:7778?user=u?jobid=12' '[fd00::1]:7777' 10.0.0.0/8 \
        '\x01\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0'
    fuzz uris 20000 grid/allocator/hint.c net/{address,interfaces}.c profile/profile.c
}
