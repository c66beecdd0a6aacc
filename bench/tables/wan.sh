# shellcheck shell=bash
# Filling a 200 Mbit/s link with a round trip of 50 ms, under TLS, beside iperf3

table() { in_bed lab 2 1 25 200 -- rows; }

on_both_hosts() { on s1h1 "$@" && on s2h1 "$@"; }

# iperf3 has one figure, its rate once it is up to speed.
transfer() {
    if [[ $MPI != iperf3 ]]; then
        launch lab s1h1,s2h1 bench/programs/wan.c "$@"
        return
    fi
    local rate name
    on s2h1 'exec timeout 30 iperf3 --server --one-off' >/dev/null &
    until [[ $(on s2h1 ss -Hltn sport = 5201) ]]; do
        kill -0 $! || return
        sleep 0.02
    done
    rate=$(on s1h1 iperf3 --client s2h1 --omit 1 --time 4 --format m |
        awk '/receiver/ { print $(NF - 2) }')
    wait $!
    for name; do
        echo "result $name $rate Mbit/s"
    done
}

use_options() { VMI_OPTIONS=(['vmi']=$* ['vmi-relayed']="$* -grid-route gateway"); }

# wall SITE: its router drops calls from outside, except to the CRM.
wall() {
    on "s$1" nft -f - <<<"table ip wall { chain outside { type filter hook forward priority 0;
        iifname wan$1 tcp flags syn / syn,ack tcp dport != 7777 drop; }; }"
}

# lose PER_THOUSAND: of the packets that leave the first site.
lose() {
    on s1 nft -f - <<<"flush ruleset; table ip loss { chain out { type filter hook forward priority 0;
        oifname wan1 numgen random mod 1000 < $1 drop; }; }"
}

# A job that exchanges one small message, which has to find its route.
time_start_up() { report_duration "$1" transfer first; }

rows() {
    local control
    use_options
    for control in bbr cubic; do
        use_congestion_control $control s1h1,s2h1 || continue
        CONTENDERS=(vmi vmi-relayed iperf3)
        measure $control large/96M transfer
        # CUBIC's rate under loss sinks for longer than iperf3 runs.
        if [[ $control == bbr ]]; then
            lose 5
            measure $control-lossy large/48M transfer
            lose 0
        fi
        CONTENDERS=(vmi vmi-relayed)
        measure $control 'after-idle/16M overtake/32M' transfer
    done

    use_options -wan-rate 50
    measure wan-rate-50 large/24M transfer

    # A small receive buffer caps each flow.
    on_both_hosts 'echo 4096 131072 262144 >/proc/sys/net/ipv4/tcp_rmem'
    local streams
    for streams in 1 4; do
        use_options -wan-streams $streams
        measure capped-flows/$streams-streams large/$((streams * 16))M transfer
    done

    CONTENDERS=(vmi)
    use_options
    measure start-up open time_start_up
    wall 2
    measure start-up one-site-walled time_start_up
    wall 1
    measure start-up both-sites-walled time_start_up
}
