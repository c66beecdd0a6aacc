# shellcheck shell=bash
# Gets the compilers and libraries: Debian's where we may install them, and else conda-forge's.
# VMI_TOOLCHAIN=system or conda makes the choice.
# shellcheck source=maint/script.sh
source "$(dirname "${BASH_SOURCE[0]}")/script.sh"
MAINT=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

# Trying sudo without the right to use it would be reported to the administrators. Asking for the
# list of rights is not, and without micromamba there is no other way.
may_become_root() {
    ((EUID != 0)) || return 0
    command -v sudo >/dev/null || return
    [[ " $(id -nG) " =~ \ (sudo|wheel|admin)\  ]] || sudo -n -l apt-get &>/dev/null ||
        ! command -v micromamba >/dev/null
}

has_system_toolchain() {
    command -v apt-get >/dev/null && [[ -e /etc/debian_version ]] &&
        { may_become_root || "$MAINT/install-packages" -check build; }
}

# use_conda_toolchain GROUP...
use_conda_toolchain() {
    local folder
    folder=$("$MAINT/fetch-toolchain" "$@") || return
    export VMI_TOOLCHAIN=conda PATH=$folder/bin:$PATH PKG_CONFIG_LIBDIR=$folder/lib/pkgconfig
    export CC=$folder/bin/gcc CXX=$folder/bin/g++ FC=$folder/bin/gfortran
    unset PKG_CONFIG_PATH
}

# set_up GROUP...
set_up() {
    case ${VMI_TOOLCHAIN:-} in
    system) ;;
    conda) use_conda_toolchain "$@" || return ;;
    '')
        if ! has_system_toolchain; then
            say "Debian's packages cannot be installed here, so conda-forge's are used"
            use_conda_toolchain "$@" || return
        elif may_become_root; then
            "$MAINT/install-packages" "$@"
        fi
        ;;
    *) die "VMI_TOOLCHAIN is \"$VMI_TOOLCHAIN\"; it may be system or conda" ;;
    esac
}
