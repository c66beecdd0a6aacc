# shellcheck shell=bash
# The options that every tool of MPICH-VMI has. This text goes at the head of MPICH's compiler
# wrappers. --help and --version stay the compiler's, since build systems identify it by them.
case $* in
-version)
    echo "${0##*/} (MPICH-VMI) @version@"
    exit
    ;;
-help)
    cat <<HELP
Usage: ${0##*/} [OPTION...] FILE...
Compiles and links MPI programs. Other options go to the compiler.

  -show                Print the command, and do not run it
  -show-compile-info   Print the flags for compiling
  -show-link-info      Print the flags for linking
  -cc=, -cxx=, -fc=    Use another compiler for C, C++ or Fortran
  -version             Print the version
HELP
    exit
    ;;
esac
