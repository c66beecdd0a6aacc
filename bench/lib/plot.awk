# Draws medians (row, unit, column, value) as SVG. A row is named PANEL/SIZE. Each panel shows each
# column's time divided by the best peer's, which a plot of the times themselves would hide.
BEGIN {
    FS = "\t"
    split("#d1242f #0969da #1a7f37 #9a6700 #8250df", colours, " ")
    WIDTH = 400; HEIGHT = 220; LEFT = 50; TOP = 60; GAP = 60
    MOST_BITS = 26; LOWEST = -2; HIGHEST = 3 # powers of two
}

{
    panel = size = $1
    sub(/\/[^\/]*$/, "", panel)
    sub(/.*\//, "", size)
    if (!(panel in size_count))
        panels[++panel_count] = panel
    if (!((panel, size) in is_size))
        sizes[panel, ++size_count[panel]] = size
    is_size[panel, size] = 1
    if (!($3 in is_column))
        columns[++column_count] = $3
    is_column[$3] = 1
    value[panel, size, $3] = $4
    if ($3 !~ /^vmi/ && (!((panel, size) in best) || $4 < best[panel, size]))
        best[panel, size] = $4
}

function log2(number) { return log(number) / log(2) }
function x_of(bits) { return bits / MOST_BITS * WIDTH }

function y_of(bits) {
    bits = bits < LOWEST ? LOWEST : bits > HIGHEST ? HIGHEST : bits
    return (HIGHEST - bits) / (HIGHEST - LOWEST) * HEIGHT
}

function label(x, y, anchor, text, colour) {
    printf "<text x='%d' y='%d' text-anchor='%s' fill='%s'>%s</text>\n", x, y, anchor, colour, text
}

function draw_axes(    bits) {
    for (bits = LOWEST; bits <= HIGHEST; bits++) {
        printf "<path d='M0 %dh%d' stroke='%s'/>\n", y_of(bits), WIDTH, bits ? "#ddd" : "#888"
        label(-6, y_of(bits) + 4, "end", 2 ^ bits, "#333")
    }
    for (bits = 0; bits <= MOST_BITS; bits += 5) {
        printf "<path d='M%d 0v%d' stroke='#ddd'/>\n", x_of(bits), HEIGHT
        label(x_of(bits), HEIGHT + 16, "middle",
              2 ^ (bits % 10) (bits < 10 ? " B" : bits < 20 ? " KiB" : " MiB"), "#333")
    }
}

function draw_line(panel, c,    s, size, points) {
    for (s = 1; s <= size_count[panel]; s++) {
        size = sizes[panel, s]
        if ((panel, size, columns[c]) in value && (panel, size) in best)
            points = points sprintf("%.1f,%.1f ",
                x_of(log2(size + 0) + (size ~ /k/ ? 10 : size ~ /M/ ? 20 : 0)),
                y_of(log2(value[panel, size, columns[c]] / best[panel, size])))
    }
    printf "<polyline points='%s' fill='none' stroke='%s' stroke-width='%s'/>\n",
        points, colours[c], columns[c] ~ /^vmi/ ? 2.5 : 1.2
}

END {
    printf "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-size='12' " \
        "font-family='sans-serif'>\n<rect width='100%%' height='100%%' fill='white'/>\n",
        2 * (WIDTH + GAP) + LEFT - 30, TOP + int((panel_count + 1) / 2) * (HEIGHT + GAP) - 30
    label(LEFT, 20, "start", "Time, relative to the best peer at each size. Lower is better.", "#333")
    for (c = 1; c <= column_count; c++)
        label(LEFT + WIDTH + GAP + 80 * (c - 1), 20, "start", columns[c], colours[c])
    for (p = 0; p < panel_count; p++) {
        printf "<g transform='translate(%d %d)'>\n",
            LEFT + p % 2 * (WIDTH + GAP), TOP + int(p / 2) * (HEIGHT + GAP)
        label(0, -8, "start", panels[p + 1], "#333")
        draw_axes()
        for (c = column_count; c >= 1; c--)
            draw_line(panels[p + 1], c)
        print "</g>"
    }
    print "</svg>"
}
