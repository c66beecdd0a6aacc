# shellcheck shell=bash
# Sites that mpirun -grid reaches by a real ssh.
# shellcheck source=test/beds/sshd.sh
source "$TEST_TOP/test/beds/sshd.sh"
# shellcheck source=test/lib/networks.sh
source "$TEST_TOP/test/lib/networks.sh"

prepare_ssh() {
    grep -q '^ *0 *0 *4294967295' /proc/self/uid_map || skip "sshd needs root"
    PATH=$PATH:/usr/sbin
    require_command ssh sshd ss
    [[ ${SSH_BOX_CONFIG:-} ]] || configure_ssh
}

has_sshd() { [[ $("$@" ss -Hltn sport = 22) ]]; }

# allow_logins HOST...: of the lab bed.
allow_logins() {
    local host
    prepare_ssh
    for host; do
        on "$host" "$(sshd_command "$host")"
        wait_until has_sshd on "$host"
    done
}

# own_disk NAME HOST...: these hosts have disks/NAME where others have the folder job.
own_disk() {
    local host
    mkdir -p job "disks/$1"
    for host in "${@:2}"; do
        on "$host" mount --bind "disks/$1" job
    done
}

# The user sits at s1h1, in the folder job. Sites 2 and 3 have their own files, and their hosts h1
# take logins. `sites` names them east and west, with two ranks each.
two_remote_sites() {
    own_disk east s2h1
    own_disk west s3h1
    allow_logins s2h1 s3h1
    printf '%s\n' '-site east -login s2h1 -np 2' '-site west -login s3h1 -np 2' >sites
}

# front MPIRUN_ARGUMENT...: becomes mpirun -grid, so call it with & or through at_front.
front() {
    exec nsenter -t "$(<"$LAB/s1h1.pid")" --net --uts --mount \
        env -C "$PWD/job" --default-signal=INT,QUIT mpirun -grid ../sites "$@"
}

at_front() { (front "$@"); }

assert_nothing_is_left() {
    wait_until -t "${1:-10}" none_running mpirun vmi_agent vmi_login vmieyes ssh salloc srun \
        misbehave traffic
}
