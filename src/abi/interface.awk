# Reads the native mpi.h, preprocessed. Prints the C declarations that the standard ABI has too, one
# a line: "typedef ..." for a callback, and "RESULT|NAME|PARAMETER|..." for a function.
BEGIN {
    RS = ";"
    # Removed from MPI, or specific to one ABI's Fortran.
    absent = "^MPI_(Address|DUP_FN|Errhandler_(create|get|set)|Handler_function|" \
             "Type_(extent|hindexed|hvector|lb|struct|ub)|.*_(c2f|f2c|f082c|f082f|c2f08|f2f08))$"
}

{
    gsub(/[ \t\n]+/, " ")
    sub(/ ?__attribute__.*/, "")
    gsub(/^ | $/, "")
    gsub(/\* /, "*")
    gsub(/\( /, "(")
    gsub(/ \)/, ")")
}

/^typedef (int|void) \(MPI_|^typedef MPI_.*_errhandler_fn$/ && !/MPI_Handler_function/ { print }

/^(int|double|MPI_[A-Za-z]+) MPI_[A-Za-z0-9_]+ ?\(.*\)$/ {
    count = split($0, parts, / ?[(),] ?/) - 1
    split(parts[1], head, " ")
    if (head[2] ~ absent || seen[head[2]]++)
        next
    line = head[1] "|" head[2]
    for (i = 2; i <= count; i++) {
        # MPI_UNWEIGHTED is a small number, and compilers warn of one that is passed as an array.
        if (sub(/weights\[\]$/, "weights", parts[i]))
            sub(/int /, "int *", parts[i])
        # MPI 5.0 made these const.
        if ((head[2] " " parts[i]) ~ /^MPI_(Request_get_status_.* MPI_Request|Status_get_.* MPI_Status) /)
            parts[i] = "const " parts[i]
        line = line "|" parts[i]
    }
    print line
}
