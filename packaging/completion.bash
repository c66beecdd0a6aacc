# shellcheck shell=bash
# Bash completion for the tools of MPICH-VMI. The options come from each tool's own -help.

_mpich_vmi() {
    local tool=$1 word=$2 previous=${3/#--/-} choices
    case $previous in
    -specfile) choices=$(command ls '@specfiledir@' | sed 's/\.xml$//') ;;
    -bind-to) choices='auto none hwthread core l1cache l2cache l3cache numa socket package' ;;
    -map-by) choices='slot node seq hwthread core l1cache l2cache l3cache numa socket package' ;;
    -rank-by) choices='slot node fill span core l3cache numa socket package' ;;
    -launcher) choices='ssh rsh slurm lsf sge fork' ;;
    -usize) choices='system infinite' ;;
    -coll) choices='auto flat' ;;
    -debugger) choices='gdb totalview' ;;
    -format) choices='pajek csv json html' ;;
    -grid-route) choices='auto direct gateway' ;;
    -progress) choices='manual thread' ;;
    -tls) choices='wan all off' ;;
    -allocator-uri) choices='default random mincut' ;;
    *)
        [[ $word == -* ]] || return 0
        choices=$({
            "$tool" -help
            [[ $tool != *vmitune ]] || '@bindir@/mpirun' -help
        } 2>/dev/null | grep -oE '^  -[^ ,]+(, -[^ ,]+)*' | tr , ' ')
        ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

# With no match, file names are offered.
complete -o default -F _mpich_vmi mpirun mpiexec vmi_crm vmi_crm_query vmi_gateway \
    vmiprofile vmicollect mincut vmitune
