## MPICH compiles only the generated table. The functions it names come from the glue,
## which is linked with MPICH's archive afterwards.
if BUILD_CH4_NETMOD_VMI
mpi_core_sources += src/mpid/ch4/netmod/vmi/func_table.c
endif
