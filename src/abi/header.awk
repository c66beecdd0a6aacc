# usage: awk -f header.awk constants.h INTERFACE mpi.h.in
# Prints the header of the standard ABI. INTERFACE is the output of interface.awk.
BEGIN {
    count = split("Comm Datatype Errhandler File Group Info Message Op Request Session Win", kinds)
    for (i = 1; i <= count; i++)
        cast[toupper(kinds[i])] = "MPI_" kinds[i]
    cast["BUFFER"] = "void *"
    cast["WEIGHTS"] = "int *"
    cast["PVAR_HANDLE"] = "MPI_T_pvar_handle"
    cast["DISPLACEMENT"] = "MPI_Offset"
    enumeration["SAFETY"] = "MPI_T_cb_safety"
    enumeration["ORDERING"] = "MPI_T_source_order"
}

function add(part, text) { parts[part] = parts[part] == "" ? text : parts[part] "\n" text }

function add_constant(name, value) {
    if (list in enumeration)
        members = members (members == "" ? "" : ",\n") "    " name " = " value
    else if (list in cast)
        add("@CONSTANTS@", "#define " name " ((" cast[list] ") " value ")")
    else
        add("@CONSTANTS@", "#define " name " " (value ~ /^-/ ? "(" value ")" : value))
}

function end_list() {
    if (list in enumeration)
        add("@CONSTANTS@", "typedef enum " enumeration[list] " {\n" members "\n} " enumeration[list] ";")
    list = members = ""
}

FNR == 1 { input++ }

input == 1 && /^#define VMI_ABI_[A-Z_]+\(X\)/ {
    list = substr($2, length("VMI_ABI_") + 1)
    sub(/\(X\)/, "", list)
    add("@CONSTANTS@", "")
}
input == 1 && list != "" {
    for (rest = $0; match(rest, /X\([A-Z0-9_]+, [^)]+/); rest = substr(rest, RSTART + RLENGTH)) {
        split(substr(rest, RSTART + 2, RLENGTH - 2), pair, ", ")
        add_constant("MPI_" pair[1], pair[2])
    }
    if (!/\\$/)
        end_list()
}

input == 2 && /^typedef/ { add("@CALLBACKS@", $0 ";") }
input == 2 && !/^typedef/ {
    count = split($0, fields, "|")
    parameters = fields[3]
    for (i = 4; i <= count; i++)
        parameters = parameters ", " fields[i]
    add("@FUNCTIONS@", fields[1] " " fields[2] "(" parameters ");")
    add("@FUNCTIONS@", fields[1] " P" fields[2] "(" parameters ");")
}

input == 3 { print ($0 in parts) ? parts[$0] : $0 }
