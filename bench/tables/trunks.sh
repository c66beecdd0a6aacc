# shellcheck shell=bash
# Grid jobs of real size: first contacts, memory, a fast link and compression

table() {
    in_bed lab 4 4 20 1000 -- first_contacts
    in_bed lab 2 40 20 1000 -- many_hosts
    in_bed lab 2 1 25 2000 -- fast_link
    in_bed lab 2 1 25 200 -- slow_link
}

on_hosts() { launch lab "$1" bench/programs/grid.c "${@:2}"; }

# behind_nat SITE: only calls to the CRM get in, and the site's own leave under its router's address.
behind_nat() {
    on "s$1" nft -f - <<<"table ip nat {
        chain out { type nat hook postrouting priority 100; oifname wan$1 snat to 10.$1.0.254; }
        chain in { type filter hook forward priority 0;
            iifname wan$1 tcp flags syn / syn,ack tcp dport != 7777 drop; }; }"
}

first_contacts() {
    TIME_LIMIT=180
    CONTENDERS=(vmi openmpi)
    measure 64+64 first-exchange on_hosts s1h1:64,s2h1:64
    measure 4+4-on-8-hosts first-exchange on_hosts s1h1,s1h2,s1h3,s1h4,s2h1,s2h2,s2h3,s2h4
    measure one-site/2x32 first-exchange on_hosts s1h1:32,s1h2:32
    measure one-site/2x64 first-exchange on_hosts s1h1:64,s1h2:64

    CONTENDERS=(vmi)
    measure 128+128 'first-exchange parent-memory' on_hosts s1h1:64,s1h2:64,s2h1:64,s2h2:64
    measure 4x32 first-exchange on_hosts s1h1:32,s2h1:32,s3h1:32,s4h1:32
    measure 15-to-1 'receiver-growth parent-memory' on_hosts s1h1,s2h1:15
    measure 64-to-1 'receiver-growth parent-memory' on_hosts s1h1,s2h1:16,s2h2:16,s2h3:16,s2h4:16
    measure 1+128 peer-memory on_hosts s1h1,s2h1:128
    measure ends-of-a-trunk latency/8 on_hosts s1h1,s2h1
    measure one-more-host latency/8 on_hosts s1h1,s2h1,s2h2

    behind_nat 1
    behind_nat 2
    measure 64+64-behind-nat first-exchange on_hosts s1h1:64,s2h1:64
}

many_hosts() {
    local count
    for count in 8 40; do
        measure "$count+$count-hosts" 'first-exchange parent-memory' on_hosts \
            "$(seq -s, -f s1h%g $count),$(seq -s, -f s2h%g $count)"
    done
}

with_and_without_compression() {
    CONTENDERS=(vmi vmi-compress)
    VMI_OPTIONS['vmi-compress']=-wan-compress
    measure "$1" "$2" on_hosts s1h1,s2h1
}

fast_link() { with_and_without_compression 2-gbit 'sixth/16M smooth/16M'; }
slow_link() { with_and_without_compression 200-mbit 'zeros/16M smooth/16M random/16M'; }
