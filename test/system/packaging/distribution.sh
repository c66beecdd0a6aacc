# shellcheck shell=bash
# Each way of getting MPICH-VMI gives one that runs a job at two sites.

assert_demo_ran() {
    assert_count stdout '^(east|west): rank [0-3] of 4 ' 4
    assert_contains stdout 'pi is about 3.14159265'
}

make_tarball() {
    assert_succeeds make -C "$TEST_BUILD" dist "distdir=$1"
    mv "$TEST_BUILD/$1.tar.xz" .
}

test_the_tarball_holds_every_file_of_the_repository() {
    git -C "$TEST_TOP" ls-files 2>/dev/null | grep -v '^\.git' | sort >tracked ||
        skip "this is not a git checkout"
    make_tarball listed
    tar -tf listed.tar.xz | cut -d/ -f2- | sort >packed
    assert_equal '' "$(comm -23 tracked packed)"
}

test_the_tarball_builds_and_runs_the_demo() {
    long_only
    time_limit 1800
    make_tarball unpacked
    tar -xf unpacked.tar.xz
    assert_succeeds unpacked/demo
    assert_demo_ran
}

# The user has an empty cache, so this fetches and builds MPICH too.
test_a_clone_builds_and_runs_the_demo_as_an_ordinary_user() {
    long_only
    [[ -e $TEST_TOP/.git ]] || skip "this is not a git checkout"
    time_limit 3600
    git clone -q "file://$TEST_TOP" clone
    local become=()
    if ((EUID == 0)); then
        chown -R nobody: clone "$HOME" "$TMPDIR"
        become=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
    fi
    assert_succeeds env -u VMI_CACHE PATH=/usr/bin:/bin "${become[@]}" clone/demo
    assert_demo_ran
}

# Changes to the system's folders vanish with the bed.
use_beside_debians_mpich() {
    local folder
    for folder in usr etc var; do
        mkdir -p "/run/bed/$folder"/{upper,work}
        mount -t overlay overlay "/$folder" \
            -o "lowerdir=/$folder,upperdir=/run/bed/$folder/upper,workdir=/run/bed/$folder/work"
    done
    PATH=/usr/bin:/usr/sbin
    assert_succeeds dpkg -i ./*.deb
    mpicc.vmi "$TEST_TOP/examples/cpi.c" -o cpi
    assert_succeeds mpirun.vmi -np 2 ./cpi
    assert_count stdout '^rank [01] of 2 ' 2
    assert_succeeds mpirun --version
    assert_contains stdout HYDRA
    PATH=/usr/lib/mpich-vmi/bin:$PATH assert_succeeds grid_job 2,2 ./cpi
    assert_count stdout '^rank [0-3] of 4 ' 4
    assert_succeeds dpkg --purge mpich-vmi
    assert_not test -e /usr/lib/mpich-vmi
}

test_the_deb_installs_beside_debians_mpich() {
    long_only
    require_command dpkg apt-get
    ((EUID == 0)) || skip "needs root"
    time_limit 1800
    "$TEST_TOP/packaging/make-deb"
    apt-get -qq -o APT::Sandbox::User=root download mpich libmpich12 hwloc-nox
    in_bed netns -- use_beside_debians_mpich
}
