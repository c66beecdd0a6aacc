# Turns samples (row, unit, contender, value) into a Markdown table, and writes each column's
# medians to the file that the variable `medians` names.
BEGIN { FS = OFS = "\t" }

{
    column = $3
    sub(/:.*/, "", column)
    if (!($1 in unit))
        rows[++row_count] = $1
    if (!($1 in unit) || $2 != "")
        unit[$1] = $2
    if (!(column in is_column))
        columns[++column_count] = column
    is_column[column] = 1
    column_of[$3] = column
    tried[$1, column] = 1
    if ($4 != "failed")
        insert_sample($1 SUBSEP $3, $4 + 0)
}

function insert_sample(key, value,    i) {
    for (i = ++count[key]; i > 1 && sample[key, i - 1] > value; i--)
        sample[key, i] = sample[key, i - 1]
    sample[key, i] = value
}

function median(key) {
    return (sample[key, int((count[key] + 1) / 2)] + sample[key, int(count[key] / 2) + 1]) / 2
}

function is_better(row, a, b) { return unit[row] ~ /\/s$/ ? a > b : a < b }

function figure(value) { return sprintf(value >= 100 ? "%.0f" : "%.3g", value) }

# Sets best[row, column], and chosen_key[row, column] to the samples that it is from.
function make_cell(row, column,    contender, key, chosen, text, range) {
    for (contender in column_of) {
        key = row SUBSEP contender
        if (column_of[contender] == column && key in count &&
            (chosen == "" || is_better(row, median(key), median(row SUBSEP chosen))))
            chosen = contender
    }
    if (chosen == "")
        return (row, column) in tried ? "failed" : ""
    key = row SUBSEP chosen
    best[row, column] = median(key)
    chosen_key[row, column] = key
    print row, unit[row], column, median(key) >medians
    text = figure(median(key))
    range = sample[key, count[key]] - sample[key, 1]
    if (count[key] > 1 && median(key) > 0)
        text = text sprintf(" +-%.0f%%", 50 * range / median(key))
    if (chosen != column)
        text = text " " substr(chosen, length(column) + 2)
    return text
}

# The middle half of the samples, or all of up to three.
function low(key) { return sample[key, 1 + int(count[key] / 4)] }
function high(key) { return sample[key, count[key] - int(count[key] / 4)] }

# Runs of one program differ by 3%, even where their rounds happen to agree.
function is_within_noise(a, b) {
    return (low(a) <= high(b) && low(b) <= high(a)) ||
           (median(a) < 1.03 * median(b) && median(b) < 1.03 * median(a))
}

function make_ratio(row,    c, peer, ours) {
    for (c = 1; c <= column_count; c++) {
        if (!((row, columns[c]) in best) || columns[c] ~ /^vmi/)
            continue
        if (peer == "" || is_better(row, best[row, columns[c]], median(peer)))
            peer = chosen_key[row, columns[c]]
    }
    if (columns[1] !~ /^vmi/ || !((row, columns[1]) in best) || peer == "" || median(peer) == 0)
        return ""
    ours = chosen_key[row, columns[1]]
    has_ratios = 1
    return sprintf("%.2f %s", median(ours) / median(peer),
                   is_within_noise(ours, peer) ? "level" : \
                   is_better(row, median(ours), median(peer)) ? "ahead" : "behind")
}

function put(line, position, text) {
    cell[line, position] = text
    if (length(text) > width[position])
        width[position] = length(text)
}

function print_line(line, cells,    c, text) {
    for (c = 1; c <= cells; c++)
        text = text sprintf("| %-" width[c] "s ", line == "rule" ? "---" : cell[line, c])
    print text "|"
}

END {
    put(0, 1, "case")
    put(0, 2, "unit")
    for (c = 1; c <= column_count; c++)
        put(0, c + 2, columns[c])
    put(0, column_count + 3, "ratio to best peer")
    for (r = 1; r <= row_count; r++) {
        put(r, 1, rows[r])
        put(r, 2, unit[rows[r]])
        for (c = 1; c <= column_count; c++)
            put(r, c + 2, make_cell(rows[r], columns[c]))
        put(r, column_count + 3, make_ratio(rows[r]))
    }
    cells = column_count + 2 + has_ratios
    print_line(0, cells)
    print_line("rule", cells)
    for (r = 1; r <= row_count; r++)
        print_line(r, cells)
}
