# usage: awk -f options.awk HELP PAGE
# Prints PAGE, with its line @OPTIONS@ replaced by the options in HELP, which -help printed.

function escaped(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/~/, "\\(ti", text)
    sub(/^ +/, "", text)
    return "\\&" text
}

FNR == NR && /^  -/ {
    line = substr($0, 3)
    gap = index(line, "  ")
    options = options ".TP\n\\fB" escaped(gap ? substr(line, 1, gap - 1) : line) "\\fR\n"
    if (gap)
        options = options escaped(substr(line, gap)) "\n"
}
FNR == NR && /^   / { options = options escaped($0) "\n" }
FNR == NR { next }

$0 == "@OPTIONS@" { printf "%s", options; next }
{ print }
