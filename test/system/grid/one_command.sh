# shellcheck shell=bash
# shellcheck disable=SC2016 # the ranks' shells expand these
# mpirun -grid: logins, routes, output and endings.
# shellcheck source=test/lib/logins.sh
source "$TEST_TOP/test/lib/logins.sh"

two_local_sites() { printf '%s\n' '-site a -np 2' '-site b -np 2' >sites; }

test_ranks_follow_the_lines_and_share_one_terminal() {
    use_bed lab 3 2 2 1000
    two_remote_sites
    allow_logins s3h2
    printf '%s\n' '-site west -login s3h1 -host s3h1:1,s3h2:2 -x WHO=w' '-site here -np 1' \
        '-login root@s2h1 -np 2' >sites
    SECRET=kept WHO=all OMP_NUM_THREADS=3 assert_succeeds at_front -l -x WHO sh -c \
        'echo "$WHO $OMP_NUM_THREADS ${SECRET-none} $(wc -c)"; echo oh >&2; exec "$0"' \
        "$(mpi_program launch/where)" < <(head -c 20000000 /dev/zero)
    assert_equal '0 s3h1 1 s3h2 2 s3h2 3 s1h1 4 s2h1 5 s2h1' \
        "$(awk '$2 == "rank" { print $3, $7 }' stdout | sort | paste -sd' ')"
    assert_count stdout '^\[(0\] w 3 none 20000000|[12]\] w 3 none 0|3\] all 3 kept 0|[45]\] all 3 none 0)$' 6
    assert_count stderr '^\[[0-5]\] oh$' 6
    assert_count stderr . 6
    assert_nothing_is_left 0
    assert test ! -e "$HOME/.vmi/secret"
    assert_succeeds vmicollect -list
    assert_count stdout ' sh ' 1
}

test_64_ranks_a_site_print_whole_lines_to_a_slow_reader() {
    use_bed lab 3 1 2 1000
    two_remote_sites
    sed -i 's/-np 2/-np 64/' sites
    at_front sh -c '"$0" && yes "$PMI_RANK $(printf %0999d 0) $PMI_RANK" | head -n 200' \
        "$(mpi_program launch/where)" 2>stderr | { sleep 3 && cat; } >stdout
    assert_count stdout '^rank [0-9]+ of 128 on s[23]h1 with 64,' 128
    assert_equal 25600 "$(awk '$1 == $3 && length($2) == 999' stdout | wc -l)"
    assert_empty stderr
}

test_a_reader_that_has_had_enough_ends_the_job_quietly() {
    use_bed netns
    two_local_sites
    { mpirun -grid sites yes 2>stderr || echo $? >status; } | head -n 1 >stdout
    assert_equal 141 "$(<status)"
    assert_empty stderr
    assert_nothing_is_left
}

test_sites_that_can_dial_each_other_bypass_this_machine() {
    use_bed lab 3 1 2 1000
    two_remote_sites
    count_bytes s1h1
    assert_succeeds at_front -v "$(mpi_program link/traffic)" once
    assert_contains stdout 'traffic ok'
    assert_count stderr "gateway's route to site .* dials " 1
    assert_contains stderr 'the trunk from s2h1 at site "east" to s3h1 at site "west" goes direct'
    assert test "$(counted_bytes s1h1)" -lt 500000
}

test_sites_that_can_only_dial_this_machine_meet_here() {
    use_bed lab 3 1 2 1000
    two_remote_sites
    local site
    for site in 2 3; do
        firewall s$site "chain outside { type filter hook forward priority 0;
            iifname wan$site ct state new tcp dport != 22 drop; }"
    done
    count_bytes s1h1 'tcp sport 22'
    assert_succeeds at_front -v "$(mpi_program link/traffic)" once
    assert_count stderr 'relayed by mpirun -grid, which both dial' 1
    assert_count stderr 'the trunk from .* goes through the gateways' 2
    assert test "$(counted_bytes s1h1)" -lt 500000
}

# Nothing passes but ssh from s1h1, and west takes that only from its jump host.
only_ssh() {
    local site
    two_remote_sites
    allow_logins s3h2
    for site in 2 3; do
        firewall s$site "chain outside { type filter hook forward priority 0;
            iifname wan$site ip saddr 10.1.0.1 ip daddr { 10.2.0.1, 10.3.0.2 } tcp dport 22 accept;
            iifname wan$site drop; oifname wan$site tcp sport != 22 drop; }"
    done
    printf '%s\n' 'Host s3h1' 'ProxyJump s3h2' >>"$SSH_BOX_CONFIG"
}

test_ssh_alone_is_enough_even_through_a_jump_host() {
    use_bed lab 3 2 2 1000
    only_ssh
    assert_succeeds at_front -grid-check
    assert_count stderr 'relayed by mpirun -grid, over the remote shell of each' 1
    assert_count stdout '^"east" to "west": round trip .* through the gateways$' 1
    assert_count stdout 'routes are good; sites: 2, hosts: 2' 1
    sed -i 's/-np 2/-np 64/' sites
    assert_succeeds at_front "$(mpi_program grid/transfer)" 1
    assert_empty stderr
}

test_data_is_under_tls_and_the_secret_on_no_command_line() {
    use_bed lab 3 2 2 1000
    only_ssh
    printf '#!/bin/bash\nssh "$@" < <(exec cat) | tee "%s/heard-$1"\n' "$PWD" >tap
    chmod +x tap
    assert_succeeds at_front -login-shell "$PWD/tap" sh -c \
        'cat /proc/[0-9]*/cmdline 2>/dev/null | tr "\0" "\n" >"$1.$PMI_RANK"; exec "$0" 2' \
        "$(mpi_program grid/transfer)" "$PWD/commands"
    assert test "$(stat -c %s heard-s2h1)" -gt 4000000
    assert_not grep -qa ZZZZZZZZZZZZZZZZ heard-s2h1
    assert_count commands.0 '^-job-from-agent$' 2
    assert_lacks commands.0 '^-(key|grid-secret|grid-crm)$'
}

logins_of() { pgrep -P "$(pgrep -d, -P "$1")"; }

test_a_login_that_drops_is_made_again_and_nothing_is_lost() {
    use_bed lab 3 2 2 1000
    only_ssh
    echo 'echo a script: Permission denied >&2' >"$HOME/.bashrc"
    mkfifo input
    front -link-timeout 12 sh -c 'if [ "$PMI_RANK" = 0 ]; then exec 3<&0; cat <&3 & fi; "$0" until-stop; wait' \
        "$(mpi_program link/traffic)" <input >stdout 2>stderr &
    local job=$! round
    exec 4>input
    wait_until test -e disks/east/running
    for round in 1 2 3; do
        seq $((round * 100000 - 99999)) $((round * 100000)) >&4
        if ((round < 3)); then
            # shellcheck disable=SC2046 # a word for each
            kill -KILL $(logins_of $job)
        else
            toggle_wan
            sleep 4
            toggle_wan
        fi
        wait_until awk -v n=$((2 * round)) '/was made again/ { n-- } END { exit n > 0 }' stderr
    done
    exec 4>&-
    wait_for_line stdout '^300000$'
    touch disks/{east,west}/stop
    wait_for_exit $job 60
    assert_status 0
    assert cmp <(seq 300000 && echo 'traffic ok') stdout
    assert_nothing_is_left
}

test_a_new_login_may_land_on_another_login_node() {
    use_bed lab 3 2 2 1000
    two_remote_sites
    allow_logins s2h2
    printf '#!/bin/sh\n[ $1 = s2h1 ] && ! mkdir ../first 2>/dev/null && shift && set s2h2 "$@"; exec ssh "$@"\n' >job/shell
    chmod +x job/shell
    front -login-shell ./shell "$(mpi_program launch/misbehave)" 0 pause >stdout 2>stderr &
    wait_for_line stdout 'last words'
    # shellcheck disable=SC2046 # a word for each
    kill -KILL $(logins_of $!)
    touch disks/east/go
    wait_for_exit $!
    assert_status 0
    assert_count stdout finished 4
    assert grep -q Accepted /run/bed/s2h2.log
}

test_a_login_that_stays_down_ends_the_job_everywhere() {
    long_only
    use_bed lab 3 1 2 1000
    two_remote_sites
    front -link-timeout 4 "$(mpi_program launch/misbehave)" 0 pause >stdout 2>stderr &
    wait_for_line stdout 'last words'
    firewall s1h1 'chain out { type filter hook output priority 0; ip daddr 10.3.0.1 tcp dport 22 drop; }'
    wait_for_exit $!
    assert_status 1
    assert_matches stderr 'lost site "west": its login dropped, .* -link-timeout, 4 s'
    assert_nothing_is_left 15
}

test_signals_and_sigkill_leave_nothing_running() {
    use_bed lab 3 1 2 1000
    two_remote_sites
    echo '-site here -np 1' >>sites
    local ending
    for ending in INT:130 TERM:143 KILL:137; do
        : >stdout
        front "$(mpi_program launch/misbehave)" 0 pause </dev/zero >stdout 2>stderr &
        wait_for_line stdout 'last words'
        kill "-${ending%:*}" $!
        wait_for_exit $!
        assert_status "${ending#*:}"
        [[ $ending == KILL:* ]] || assert_equal "mpirun: the job was ended by SIG${ending%:*}" "$(<stderr)"
        assert_nothing_is_left
    done
}

test_a_failure_at_any_site_gives_one_message_and_one_code() {
    use_bed lab 3 1 2 1000
    two_remote_sites
    local misbehave
    misbehave=$(mpi_program launch/misbehave)
    run at_front "$misbehave" 3 crash
    assert_status 139
    assert_count stderr '^mpirun: at site "west", rank 3 on host s3h1 was killed by signal 11' 1
    assert_count stderr '^mpirun' 1
    touch disks/{east,west}/go
    run at_front "$misbehave" 2 fail-late
    assert_status 6
    assert_equal 'mpirun: site "west": rank 2 on host s3h1 exited with code 6' "$(<stderr)"
    cp "$misbehave" disks/east/app
    run at_front ./app 0 pause
    assert_status 127
    assert_matches stderr 'at site "west", host s3h1: cannot run ./app'
    assert_contains stderr '-stage copies'
    assert_nothing_is_left
    rm disks/*/go
    local victim
    for victim in mpirun vmi_agent; do
        : >stdout
        front "$misbehave" 0 pause >stdout 2>stderr &
        wait_for_line stdout 'last words'
        kill -KILL "$(processes_named $victim | sort -n | tail -n 1)"
        wait_for_exit $!
        assert_status 1
        assert_matches stderr 'lost (the mpirun|site)'
        assert_nothing_is_left
    done
}

test_a_site_whose_mpirun_is_stuck_is_ended_by_force() {
    long_only
    use_bed netns
    two_local_sites
    mpirun -grid sites -link-timeout 2 "$(mpi_program launch/misbehave)" 0 pause >stdout 2>stderr &
    wait_for_line stdout 'last words'
    kill -STOP "$(processes_named mpirun | sort -n | tail -n 1)"
    wait_for_exit $!
    assert_status 1
    assert_nothing_is_left
}

test_a_suspended_front_keeps_its_sites_and_a_killed_group_does_not() {
    long_only
    use_bed lab 3 1 2 1000
    two_remote_sites
    front -link-timeout 2 "$(mpi_program launch/misbehave)" 0 pause >stdout 2>stderr &
    wait_for_line stdout 'last words'
    kill -TSTP $!
    sleep 6
    kill -CONT $!
    touch disks/east/go
    wait_for_exit $!
    assert_status 0
    rm disks/east/go stdout
    setsid nsenter -t "$(<"$LAB/s1h1.pid")" --net --uts mpirun -grid sites \
        "$(mpi_program launch/misbehave)" 0 pause >stdout 2>stderr &
    wait_for_line stdout 'last words'
    kill -KILL -- -$!
    assert_nothing_is_left
}

test_prompts_are_shown_and_a_stalled_login_splits_no_line() {
    use_bed lab 3 1 2 1000
    two_remote_sites
    mkfifo input output
    cat output >stdout &
    front sh -c 'if [ $PMI_RANK = 0 ]; then seq 5000; printf "go on? "; read -r _; echo; touch ../asked; fi
        until [ -e ../asked ]; do sleep 0.1; done
        if [ $PMI_RANK = 0 ]; then yes "$(printf %0999d 0)" | head -n 100000; else
        until [ -e ../stop ]; do echo other; sleep 0.2; done; fi' <input >output 2>stderr &
    local job=$! logins
    exec 4>input
    wait_for_line stdout 'go on\? '
    echo >&4
    wait_for_line stdout ^000
    mapfile -t logins < <(pgrep -f 'ssh .* s2h1 ')
    kill -STOP "${logins[@]}"
    sleep 4
    kill -CONT "${logins[@]}"
    touch stop
    wait_for_exit $job
    wait
    assert_count stdout '^0{999}$' 100000
}

test_one_hang_report_covers_all_sites() {
    use_bed netns
    two_local_sites
    env --default-signal=QUIT mpirun -grid sites -timeout 4 "$(mpi_program launch/misbehave)" 2 pause \
        >stdout 2>stderr &
    wait_for_line stdout 'last words'
    kill -QUIT $!
    wait_for_exit $!
    assert_status 124
    assert_count stderr 'what each rank is waiting for' 2
    assert_count stderr '^\[0-1,3\] in MPI_Recv' 2
    assert_count stderr '^\[2\] is in no MPI call' 2
    assert_count stderr 'timed out after 4 s' 1
}

test_a_site_without_this_release_is_told_what_to_install() {
    use_bed lab 3 1 2 1000
    two_remote_sites
    local bin version
    bin=$(dirname "$(command -v mpirun)")
    version=$(mpirun -version | awk '{ print $NF; exit }')
    mkdir -p none/bin old/bin other/bin
    cp "$bin/vmieyes" old/bin
    sed "s/${version//./\\.}/9${version:1}/" "$bin/vmi_agent" >other/bin/vmi_agent
    chmod +x other/bin/vmi_agent
    local case
    for case in 'none:has no working MPICH-VMI' 'old:has an older MPICH-VMI' "other:has MPICH-VMI 9${version:1}"; do
        printf '%s\n' '-login s2h1' "-site west -login s3h1 -prefix $PWD/${case%%:*}" >sites
        assert_fails at_front true
        assert_contains stderr "site \"west\" ${case#*:}"
        assert_contains stderr "Install MPICH-VMI $version on s3h1"
        assert_contains stderr '-prefix DIR at ../sites:2'
    done
    echo '-login s2h1:nowhere' >sites
    assert_fails at_front true
    assert_matches stderr 'cannot log in to site .*sites:1.* code 255'
    assert_contains stderr 'Could not resolve'
    assert_nothing_is_left
}

test_a_site_may_have_the_library_and_the_directory_elsewhere() {
    use_bed lab 3 1 2 1000
    two_remote_sites
    cp -a "$(dirname "$(command -v mpirun)")/.." "$HOME/my mpi"
    mkdir -p job/deep
    echo 'echo Welcome to the cluster' >"$HOME/.bashrc"
    printf '%s\n' "-login s2h1 -np 1 -prefix '~/my mpi'" "-login s3h1 -np 1 -wdir '~/a b/\$(c)'" >sites
    assert_succeeds on s1h1 "cd job/deep && mpirun -grid ../../sites -l sh -c 'pwd; readlink /proc/\$PPID/exe'"
    assert_contains stdout "[0] $HOME/deep"
    assert_contains stdout "[0] $HOME/my mpi/bin/vmieyes"
    assert_contains stdout "[1] $HOME/a b/\$(c)"
    assert_lacks stdout Welcome
}

test_the_grid_file_is_read_as_people_type_it() {
    use_bed netns
    printf '\xef\xbb\xbf# two sites\r\n\r\n\t--site "a b"\t-n 1  # one\r\n%s\r\n%s' \
        "-site=c -submit 'env \"A=x; touch hacked\"' \\" '   -np 2 -env B "$(touch hacked)"' >sites
    assert_succeeds mpirun -grid sites -l sh -c 'echo "$A|$B"'
    assert_count stdout '^\[0\] \|$' 1
    assert_count stdout '^\[[12]\] x; touch hacked\|\$\(touch hacked\)$' 2
    assert test ! -e hacked
    local case
    while IFS='|' read -r -a case; do
        printf '%s\n' '-site first -np 1' '' "${case[0]}" >sites
        run mpirun -grid sites true
        assert_status 2
        assert_contains stderr sites:3
        assert_contains stderr "${case[1]}"
    done <<'CASES'
-logni h|-login
h -np 2|"h" is no option
-login 'h|a quote is not closed
-login -oProxyCommand=x|takes one destination
-site first|sites:1 already names
-submit 'sbatch -N 2'|Use salloc
-grid-crm h|cannot go with -grid
-grid-check|belongs on the command line
-eagerlen much|much
-np many|many
-stage missing|cannot read missing
-collect ../x|inside the working directory
CASES
    echo '# nothing' >sites
    assert_fails mpirun -grid sites true
    assert_contains stderr 'sites names no site'
    assert_fails mpirun -login h true
    assert_contains stderr 'name that file with -grid'
}

test_variables_go_to_the_ranks_of_every_program() {
    use_bed lab 3 1 2 1000
    two_remote_sites
    local show=(sh -c 'echo "$A ${B-none}"')
    A=a B=b assert_succeeds at_front -l -x A "${show[@]}" : -np 1 -envlist B "${show[@]}"
    assert_count stdout '^\[[0134]\] a none$|^\[[25]\] a b$' 6
    run at_front true : -collect out true
    assert_status 2
    assert_contains stderr 'before the first program'
}

test_the_timeout_holds_when_nobody_reads_the_output() {
    use_bed netns
    two_local_sites
    mkfifo output
    exec 4<>output
    mpirun -grid sites -timeout 1 sh -c 'yes | head -c 100000' >output 2>stderr &
    wait_for_exit $!
    assert_status 124
}

test_a_specfile_and_the_profiles_stay_on_this_machine() {
    use_bed lab 3 1 2 1000
    two_remote_sites
    local traffic
    traffic=$(mpi_program link/traffic)
    sed -i "s|\$| -genv VMI_PROFILE_DB /nonexistent/db|; 2s/\$/ -rdmachunk 32k/" sites
    assert_succeeds on s1h1 "cd job && vmitune -grid ../sites -repeats 2 -sweep rdmapipeline=2 $traffic once"
    assert_count job/vmitune.csv '' 3
    assert_succeeds at_front -v -specfile vmitune.xml -rdmachunk 64k "$traffic" once
    assert_matches stderr 'site "east".*rdmachunk=64K'
    assert_matches stderr 'site "west".*rdmachunk=32K'
    assert_count stderr 'stored the profile' 1
    assert_succeeds at_front -allocator-uri mincut "$traffic" once
    assert_count stderr mincut 1
    assert_lacks stderr 'no site.s profile store'
}

test_different_builds_get_one_warning_that_names_the_sites() {
    use_bed netns
    mkdir a b c
    cp "$(mpi_program launch/where)" a/app
    cp a/app b
    cp a/app c
    printf -- '-site %s -np 1 -wdir %s\n' a a b b c c >sites
    assert_succeeds mpirun -grid sites ./app
    assert_empty stderr
    echo >>b/app
    assert_succeeds mpirun -grid sites ./app
    assert_equal 'mpirun: warning: the sites run different builds of app: one at "a", "c"; another at "b"' \
        "$(<stderr)"
    start_crm
    local joining=(-np 1 -grid-procs 2 -grid-crm "$CRM" -key job)
    mpirun "${joining[@]}" -site a a/app >a.out 2>a.err &
    assert_succeeds mpirun "${joining[@]}" -site b b/app
    wait $!
    assert_count stderr 'different builds of app' 1
    assert_count a.err 'different builds of app' 1
    mv b/app b/ocean
    mpirun "${joining[@]}" a/app >a.out &
    assert_succeeds mpirun "${joining[@]}" b/ocean
    assert_lacks stderr builds
}

queue_is() { [[ $(squeue -h -o %t | sort | paste -sd' ') == "$1" ]]; }

# Logins to loopback, beside Slurm. A first job holds all of node n2.
site_with_a_queue() {
    prepare_ssh
    sh -c "$(sshd_command localhost)"
    wait_until has_sshd env
    BLOCKER=$(sbatch --parsable -w n2 --exclusive -o /dev/null --wrap 'sleep 300')
    wait_until queue_is R
    printf '%s\n' "-site east -login 127.0.0.1 -submit 'salloc -N 2 --ntasks-per-node 2'" \
        '-site here -np 1' >sites
}

test_a_site_waits_in_its_queue_and_then_runs_on_its_allocation() {
    use_bed slurm-box
    site_with_a_queue
    echo text >input.dat
    mpirun -grid sites -timeout 60 -stage input.dat -collect 'out.*' sh -c \
        'echo "$SLURMD_NODENAME $(wc -c)" >out.$PMI_RANK; exec "$0"' "$(mpi_program launch/where)" \
        <<<text >stdout 2>stderr &
    wait_for_line stderr '"east" is in its queue; "here" is ready with 1 rank'
    assert_matches stderr '^mpirun: site "east": salloc: job [0-9]+ queued'
    scancel "$BLOCKER"
    wait_for_exit $! 60
    assert_status 0
    assert_count stdout '^rank [0-4] of 5' 5
    assert_equal 'n1 5,n1 0,n2 0,n2 0, 0' "$(cat out.* | paste -sd,)"
    wait_until queue_is ''
}

test_no_ending_leaves_a_job_in_the_queue() {
    use_bed slurm-box
    site_with_a_queue
    local ending misbehave
    misbehave=$(mpi_program launch/misbehave)
    for ending in INT KILL; do
        env --default-signal=INT mpirun -grid sites true 2>stderr &
        wait_until queue_is 'PD R'
        kill -$ending $!
        wait_until -t 10 queue_is R
        assert_nothing_is_left
    done
    run mpirun -grid sites -job-sync-timeout 2 true
    assert_status 1
    assert_matches stderr 'job-sync-timeout, 2 s: "east" is in its queue'
    cp sites good
    echo '-site broken -host nowhere.invalid -rsh false' >>sites
    assert_fails mpirun -grid sites true
    assert_contains stderr 'at site "broken", cannot start vmieyes'
    wait_until -t 10 queue_is R
    echo "-login 127.0.0.1 -submit 'salloc -p nothing'" >sites
    assert_fails mpirun -grid sites true
    assert_matches stderr '[Ii]nvalid partition'
    assert_contains stderr 'sites:1): salloc exited with code 1'
    scancel "$BLOCKER"
    mpirun -grid good "$misbehave" 0 pause >stdout 2>stderr &
    wait_for_line stdout 'last words'
    kill -KILL $!
    wait_until -t 15 queue_is ''
    assert_nothing_is_left
}
