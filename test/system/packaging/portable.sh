# shellcheck shell=bash
# For users with no root: conda-forge's toolchain, the binary tarball, and the conda packages.
# shellcheck source=test/lib/networks.sh
source "$TEST_TOP/test/lib/networks.sh"
BARE_HOME=$TEST_CACHE/bare-box/home/user

# The first call builds MPICH.
as_bare_user() {
    long_only
    time_limit 3600
    run flock "$TEST_CACHE/bare-box.lock" "$TEST_TOP/test/beds/bare-box" "$@"
    # shellcheck disable=SC2154 # set by run
    ((status != 77)) || skip "$(tail -n 1 stderr | cut -d' ' -f2-)"
    assert_status 0
}

# Sets TARBALL, which is made once in a run.
use_tarball() {
    TARBALL=$TEST_RUN/portable.tar.gz
    [[ ! -f $TARBALL ]] || { time_limit 900 && return; }
    as_bare_user packaging/make-tarball /home/user
    cp "$BARE_HOME/$(basename "$(<stdout)")" "$TARBALL.$BASHPID"
    mv "$TARBALL.$BASHPID" "$TARBALL"
}

unpack_at() {
    mkdir -p "$1"
    tar -C "$1" -xf "$TARBALL" --strip-components=1 --no-same-owner
}

test_a_user_with_no_root_and_no_compiler_runs_the_demo() {
    as_bare_user bash -c '! command -v cc gcc make sudo && ./demo'
    assert_contains stderr "conda-forge's are used"
    assert_count stdout '^(east|west): rank [0-3] of 4 ' 4
}

test_a_user_with_no_root_and_no_compiler_runs_the_check() {
    as_bare_user ./check
    assert_matches stdout '^[0-9]{3,} passed, 0 failed'
}

test_the_toolchain_names_what_it_lacks() {
    mkdir bin
    command -v bash dirname uname mkdir flock grep cat | xargs ln -st bin
    assert_fails env PATH="$PWD/bin" VMI_CACHE="$PWD/cache" "$TEST_TOP/maint/fetch-toolchain"
    assert_contains stderr 'micromamba is not in PATH'
    VMI_TOOLCHAIN=spack assert_fails "$TEST_TOP/demo"
    assert_contains stderr 'it may be system or conda'
}

test_the_tarball_builds_and_runs_programs_from_a_path_with_a_space() {
    use_tarball
    local tree="$PWD/my tools/vmi"
    unpack_at first
    mkdir 'my tools'
    mv first "$tree"
    PATH=$tree/bin:/usr/bin:/bin
    assert_not grep -rlIE '/opt/mpich-vmi|/home/user' "$tree"
    mpicc "$TEST_TOP/examples/cpi.c" -o by-wrapper
    eval "cc '$TEST_TOP/examples/cpi.c' -o by-pkg-config \
        $(PKG_CONFIG_PATH=$tree/lib/pkgconfig pkg-config --cflags --libs mpich-vmi)"
    mpicc_abi "$TEST_TOP/examples/cpi.c" -o by-standard-abi
    for program in by-wrapper by-pkg-config by-standard-abi; do
        assert_succeeds mpirun -np 2 "./$program"
        assert_count stdout '^rank [01] of 2 ' 2
        assert_empty stderr
    done
    assert_succeeds mpirun -np 1 "$(TEST_RUN=$PWD fortran_program bindings/indices mpi_f08)"
    assert_succeeds mpirun -np 3 "$(TEST_RUN=$PWD cxx_program bindings/classes)"
    assert_succeeds vmicollect -help
    # shellcheck disable=SC2016 # the inner shell's
    assert_succeeds env PATH=/usr/bin:/bin bash -c 'source /usr/share/modules/init/bash
        module use "$1/share/modulefiles" && module load mpich-vmi && command -v mpirun' - "$tree"
    assert_equal "$tree/bin/mpirun" "$(<stdout)"
}

test_the_tarball_leaves_a_program_its_own_libraries_and_takes_the_hosts_ucx() {
    use_tarball
    unpack_at 'a tree'
    PATH="$PWD/a tree/bin:/usr/bin:/bin"
    assert_succeeds mpirun -np 2 -preload "$(fetch_software mpi4py)/bin/python" -c \
        'from mpi4py import MPI; import ssl, hashlib; print(MPI.COMM_WORLD.allreduce(1))'
    assert_count stdout '^2$' 2
    mpicc "$TEST_TOP/examples/cpi.c" -o cpi -Wl,--no-as-needed -lcrypto -lhwloc
    UCX_TLS=self,sm assert_succeeds mpirun -np 2 -v -specfile ucx-only ./cpi
    assert_contains stderr 'use ucx'
    assert_succeeds ldd -r 'a tree/lib/mpich-vmi/verbs.so'
    assert_matches stdout 'libibverbs.so.1 => /(usr/)?lib/'
    assert_lacks stdout 'not found|undefined'
    assert_succeeds ldd -r 'a tree/lib/mpich-vmi/ofi.so'
    assert_matches stdout 'libfabric.so.1 => /(usr/)?lib/'
    assert_succeeds mpirun -np 2 -v -specfile ofi-only ./cpi
    assert_contains stderr 'ofi uses the provider shm'
    FI_PROVIDER_PATH="$PWD/a tree/lib/libfabric" assert_succeeds fi_info -p vmi
    assert test -s 'a tree/share/man/man7/fi_vmi.7'
}

run_at_two_paths() {
    local site
    CRM=10.1.0.1
    PATH=$PWD/east/bin:$PATH serve s1h1 vmi_crm
    for site in 1:east '2:the west'; do
        on "s${site%:*}h1" "PATH=/usr/bin:/bin exec '$PWD/${site#*:}/bin/mpirun'" -grid-procs 4 \
            -grid-crm $CRM -key job -rsh "$LAB/on" -host "s${site%:*}h1,s${site%:*}h2" ./cpi \
            >>output &
        SUBJOB[$site]=$!
    done
    expect_subjobs 0
    assert_count output '^rank [0-3] of 4 ' 4
}

test_two_sites_may_hold_the_tarball_at_different_paths() {
    use_tarball
    unpack_at east
    unpack_at 'the west'
    unpack_at gone
    gone/bin/mpicc "$TEST_TOP/examples/cpi.c" -o cpi
    rm -r gone
    in_bed lab 2 2 1 1000 -- run_at_two_paths
}

# The toolchain's C library is Rocky Linux 8's. The root has nothing else: no adapter's library either.
run_on_old_glibc() {
    mount --rbind /dev old/dev
    mount --rbind /proc old/proc
    assert_succeeds chroot old /vmi/bin/mpirun -np 2 -v -specfile myrinet /cpi
    assert_count stdout '^rank [01] of 2 ' 2
    assert_succeeds chroot old /vmi/bin/mpirun -np 2 -specfile tcp-only -tls all /cpi
    assert_count stdout '^rank [01] of 2 ' 2
}

test_the_tarball_runs_on_glibc_2_28_alone() {
    use_tarball
    # shellcheck disable=SC2016 # the inner shell's
    as_bare_user bash -c 'build/release/install/bin/mpicc examples/cpi.c -o ~/cpi 2>/dev/null ||
        { ./demo && build/release/install/bin/mpicc examples/cpi.c -o ~/cpi; }'
    mkdir -p old/{dev,proc,tmp,usr/lib64} "old$PWD"
    cp -a "$BARE_HOME"/.cache/mpich-vmi/toolchain-*/*-conda-linux-gnu/sysroot/lib64/ old
    cp "$BARE_HOME/cpi" old
    assert test -e old/lib64/libc-2.28.so
    unpack_at old/vmi
    in_bed netns -- run_on_old_glibc
}

test_the_conda_packages_stand_in_for_mpich() {
    use_tarball
    as_bare_user bash -c 'rm -rf ~/channel && packaging/make-conda ~/channel ~/mpich-vmi-*.tar.gz'
    CACHE=$TEST_CACHE conda_forge create -q -y -p "$PWD/env" -c "$BARE_HOME/channel" \
        'mpich=*=vmi_*' python=3.12 mpi4py petsc4py
    FI_PROVIDER_PATH=$PWD/env/lib/libfabric assert_succeeds fi_info -p vmi
    assert test -s env/share/man/man7/fi_vmi.7
    PATH=$PWD/env/bin:/usr/bin:/bin
    assert_succeeds mpiexec -np 2 python -c 'from mpi4py import MPI; print(MPI.COMM_WORLD.allreduce(1))'
    assert_count stdout '^2$' 2
    assert_succeeds grid_job 2,2 python "$TEST_TOP/test/programs/compatibility/petsc_solvers.py" 12
    assert_contains stdout '16 solves'
}
