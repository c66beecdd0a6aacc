# Reads nm's list of one of MPICH's libraries. Prints a linker script that gives its functions the
# names that they had in MPICH 4.0.2 as well, so that binaries built for that release still load.

function alias(older) { print older " = " $3 ";" }

function alias_by(pattern, replacement,    older) {
    older = $3
    if (sub(pattern, replacement, older))
        alias(older)
}

NF != 3 || $2 !~ /^[TW]$/ || seen[$3]++ { next }

/ P?MPI_Remove_error_/ { alias_by("MPI_Remove", "MPIX_Delete") }
/ p?mpir?_remove_error_.*_f08_$/ { alias_by("remove", "delete") }

# mpi_f08's procedures for large counts.
{
    alias_by("_c_f08_$", "_f08_large_")
    alias_by("_c_f08ts_$", "_f08ts_large_")
}

# MPI_SIZEOF's procedures were named for the default kinds.
/_MOD_mpi_sizeof_(ch1|cx8|[ilr]4|r8)v?$/ {
    older = $3
    sub(/r8/, "d", older)
    sub(/[148]/, "", older)
    alias(older)
}

# MPI_Offset was a long, and is a long long. C++ writes these in a name as l and x.
/ _ZNK?3MPI4File/ && match($3, /ER?x/) { alias(substr($3, 1, RSTART + RLENGTH - 2) "l" substr($3, RSTART + RLENGTH)) }
/ _ZN3MPI16Register_datarep/ { alias_by("_xS", "_lS") }
