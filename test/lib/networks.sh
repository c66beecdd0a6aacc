# shellcheck shell=bash
# Shapes of network for the lab bed, and grid jobs on them.

# Rules for a host or a router: firewall HOST 'CHAIN...'
firewall() {
    require_command nft
    echo "table ip test { $2; }" | on "$1" nft -f -
}

open_firewall() { on "$1" nft delete table ip test; }

# dial_out_only SITE: its router lets in only answers.
dial_out_only() {
    firewall "s$1" "chain outside { type filter hook forward priority 0;
        iifname wan$1 ct state new ct status & dnat == 0 drop; }"
}

# behind_nat SITE HOSTS: the hosts become node01 (192.168.1.1) and so on, as at any such site, and
# appear outside as their router. rsh-SITE is a remote shell that knows these names.
behind_nat() {
    local host
    on "s$1" ip addr add 192.168.1.254/24 dev lan
    for ((host = 1; host <= $2; host++)); do
        on "s$1h$host" "hostname node0$host && ip addr flush dev eth0 &&
            ip addr add 192.168.1.$host/24 dev eth0 && ip route add default via 192.168.1.254"
    done
    firewall "s$1" "chain nat { type nat hook postrouting priority 100;
        oifname wan$1 snat to 10.$1.0.254; }"
    dial_out_only "$1"
    # shellcheck disable=SC2016 # the script's own parameters
    printf '#!/bin/bash\nexec on "s%dh${1#node0}" "${@:2}"\n' "$1" >"rsh-$1"
    chmod +x "rsh-$1"
}

# forward_port SITE PORT ADDRESS
forward_port() {
    firewall "s$1" "chain forwarded { type nat hook prerouting priority -100;
        iifname wan$1 tcp dport $2 dnat to $3; }"
}

no_route_out() { on "$1" ip route del default; }

# count_bytes HOST [MATCH]: starts to count the packets that it receives; counted_bytes HOST prints.
count_bytes() { firewall "$1" "chain count { type filter hook input priority 0; ${2:-} counter; }"; }
counted_bytes() { on "$1" nft list chain ip test count | sed -n 's/.* bytes \([0-9]*\).*/\1/p'; }

# serve HOST COMMAND...: starts vmi_crm or vmi_gateway there, and sets SERVICE_PID.
serve() {
    : >"$1-$2.log"
    on "$1" exec "${@:2}" 2>>"$1-$2.log" &
    # shellcheck disable=SC2034 # for the tests
    SERVICE_PID=$!
    wait_for_line "$1-$2.log" listening
}

declare -A SUBJOB

# start_subjob HOST MPIRUN_ARGUMENT...: as site HOST, with its output in HOST.out and HOST.err. The
# caller sets CRM, and TOTAL to the job's ranks.
start_subjob() {
    on "$1" exec mpirun -site "$1" -key job -grid-crm "$CRM" -grid-procs "$TOTAL" -rsh "$LAB/on" \
        "${@:2}" >"$1.out" 2>"$1.err" &
    SUBJOB[$1]=$!
}

# expect_subjobs STATUS [HOST...]: waits for these, or all, to exit with STATUS.
expect_subjobs() {
    local host hosts=("${@:2}")
    ((${#hosts[@]})) || hosts=("${!SUBJOB[@]}")
    for host in "${hosts[@]}"; do
        wait_until -t 45 has_ended "${SUBJOB[$host]}"
        wait_for_exit "${SUBJOB[$host]}"
        # shellcheck disable=SC2154 # set by wait_for_exit
        ((status == $1)) || fail_on_file "$host.err" "is from a subjob that exited with $status"
        unset "SUBJOB[$host]"
    done
}

toggle_wan() { kill -USR1 "$(<"$LAB/wan.pid")"; }

# drop_large_packets ROUTER BYTES HOST...: the router drops larger ones without a word. The hosts
# stop handing down whole runs of packets, which a veth would carry in one piece.
drop_large_packets() {
    local host
    for host in "${@:3}"; do
        on "$host" ip link set eth0 gso_max_segs 1
    done
    firewall "$1" "chain narrow { type filter hook prerouting priority 0; ip length > $2 drop; }"
}
