# shellcheck shell=bash
# Each way of getting MPICH-VMI gives one that runs a job at two sites.

assert_demo_ran() {
    assert_count stdout '^(east|west): rank [0-3] of 4 ' 4
    assert_contains stdout 'pi is about 3.14159265'
}

make_tarball() {
    time_limit 300
    XZ_OPT=-0 assert_succeeds make -C "$TEST_BUILD" dist "distdir=$1"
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
    make_tarball unpacked
    time_limit 1800
    tar -xf unpacked.tar.xz
    assert_succeeds unpacked/demo
    assert_demo_ran
}

# Building MPICH takes many minutes, so the user gets a copy of ours.
lend_mpich() {
    local built
    built=$(readlink "$TEST_BUILD/mpich")
    mkdir -p "$1"
    cp -R "$built" "$1"
    sed -i "s|${built%/*}|$1|" "$1/${built##*/}/include-flags"
}

test_a_clone_builds_and_runs_the_demo_as_an_ordinary_user() {
    long_only
    [[ -e $TEST_TOP/.git ]] || skip "this is not a git checkout"
    time_limit 1800
    git clone -q "file://$TEST_TOP" clone
    lend_mpich "$HOME/.cache/mpich-vmi"
    local become=()
    if ((EUID == 0)); then
        chown -R nobody: clone "$HOME" "$TMPDIR"
        become=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
    fi
    become+=(env -u VMI_CACHE PATH=/usr/bin:/bin)
    assert_succeeds "${become[@]}" clone/maint/fetch-mpich
    assert_succeeds "${become[@]}" clone/demo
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
    rm -f /var/lib/man-db/auto-update # indexing every manual page is slow
    assert_succeeds dpkg -i ./*.deb
    mpicc.vmi "$TEST_TOP/examples/cpi.c" -o cpi
    assert_succeeds mpirun.vmi -np 2 ./cpi
    assert_count stdout '^rank [01] of 2 ' 2
    assert_succeeds mpirun --version
    assert_contains stdout HYDRA
    PATH=/usr/lib/mpich-vmi/bin:$PATH assert_succeeds grid_job 2,2 ./cpi
    assert_count stdout '^rank [0-3] of 4 ' 4
    FI_PROVIDER_PATH=/usr/lib/mpich-vmi/lib/libfabric assert_succeeds fi_info -p vmi
    assert test -s /usr/share/man/man7/fi_vmi.7
    assert_succeeds dpkg --purge mpich-vmi
    assert_not test -e /usr/lib/mpich-vmi
}

test_the_deb_installs_beside_debians_mpich() {
    long_only
    require_command dpkg apt-get
    ((EUID == 0)) || skip "needs root"
    time_limit 1800
    "$TEST_TOP/packaging/make-deb"
    apt-get -s --no-install-recommends install mpich | awk '$1 == "Inst" { print $2 }' |
        xargs -r apt-get -qq -o APT::Sandbox::User=root download
    in_bed netns -- use_beside_debians_mpich
}

test_configure_names_a_pmix_that_is_too_old() {
    printf 'Name: pmix\nDescription: old\nVersion: 3.2.3\n' >pmix.pc
    PKG_CONFIG_PATH=$PWD assert_fails "$TEST_TOP/configure" --disable-libmpi
    assert_contains stderr 'PMIx 3.2.3 is too old: 4.2 or later is needed'
}
