# shellcheck shell=bash
# Other people's MPIs over a libfabric provider, for tests and benchmarks.

# over_provider mpich|openmpi PREFIX PROVIDER RANKS core|none [HOST:RANKS,...]
# Sets the array `mpirun`. All traffic then passes through the provider, even inside a host.
over_provider() {
    local prefix=$2 provider=$3 ranks=$4 binding=$5 hosts=${6:-} crowded=$(($4 > $(nproc)))
    mpirun=(env "FI_PROVIDER=$provider")
    if [[ $1 == mpich ]]; then
        ((!crowded)) || mpirun+=(MPIR_CVAR_POLLS_BEFORE_YIELD=1)
        mpirun+=(MPIR_CVAR_CH4_NETMOD=ofi MPIR_CVAR_NOLOCAL=1 "$prefix/bin/mpiexec" -np "$ranks"
            -bind-to "$binding")
        [[ ! $hosts ]] || mpirun+=(-hosts "$hosts" -launcher ssh -launcher-exec "$LAB/on")
    else
        mpirun+=("$prefix/bin/mpirun" --allow-run-as-root --oversubscribe -np "$ranks"
            --bind-to "$binding" --mca mpi_yield_when_idle "$crowded" --mca pml cm --mca mtl ofi
            --mca btl 'self,ofi' --mca osc rdma --mca opal_common_ofi_provider_include "$provider")
        [[ ! $hosts ]] || mpirun+=(--prefix "$prefix" --host "$hosts" --mca plm_ssh_agent "$LAB/on"
            --mca plm_ssh_no_tree_spawn 1)
    fi
}
