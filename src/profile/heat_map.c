#include "profile/heat_map.h"

#include "profile/escape.h"
#include "profile/partition.h"
#include "util/base.h"
#include "util/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* BAND_GOAL is about how many rows there are at most. The rest are pixels. */
enum { BAND_GOAL = 96, SIDE = 400, MARGIN = 44, LEGEND = 44, LETTER = 8, SHADES = 7 };
/* The shades span this factor at least, so that nearly equal cells look alike. */
enum { LEAST_RANGE = 16 };

static const char *const shades[SHADES] = {"#c6dbef", "#9ecae1", "#6baed6", "#4292c6",
                                           "#2171b5", "#08519c", "#08306b"};

/* One row, and the column of the same number. It lies within one site. */
struct band {
    uint32_t site, first_rank, last_rank, ranks;
};

struct map {
    struct band *bands;
    uint32_t count, ranks_per_band;
    double *bytes; /* [sender's band * count + receiver's band] */
    double least, most, step;
};

static void build(struct map *map, const struct vmi_profile *profile, const uint32_t *site_of_rank,
                  const struct vmi_edge *edges, size_t edge_count)
{
    uint32_t size = profile->job.size;
    uint32_t *order = vmi_partition_order(site_of_rank, size, profile->site_count);
    uint32_t *band_of = vmi_allocate_zeroed(size, sizeof *band_of);
    *map =
        (struct map){.bands = vmi_allocate_zeroed(size, sizeof *map->bands), .ranks_per_band = 1};
    while (map->ranks_per_band * BAND_GOAL < size)
        map->ranks_per_band *= 2;
    struct band *band = NULL;
    for (uint32_t i = 0; i < size; i++) {
        uint32_t rank = order[i];
        if (!band || band->site != site_of_rank[rank] || band->ranks == map->ranks_per_band) {
            band = &map->bands[map->count++];
            *band = (struct band){site_of_rank[rank], rank, rank, 0};
        }
        band->last_rank = rank;
        band->ranks++;
        band_of[rank] = map->count - 1;
    }
    size_t cells = (size_t) map->count * map->count;
    map->bytes = vmi_allocate_zeroed(cells, sizeof *map->bytes);
    for (size_t i = 0; i < edge_count; i++)
        map->bytes[(size_t) band_of[edges[i].sender] * map->count + band_of[edges[i].receiver]] +=
            (double) edges[i].bytes;
    for (size_t cell = 0; cell < cells; cell++) {
        if (map->bytes[cell] > 0 && (map->least == 0 || map->bytes[cell] < map->least))
            map->least = map->bytes[cell];
        map->most = VMI_MAX(map->most, map->bytes[cell]);
    }
    map->least = VMI_MIN(map->least, map->most / LEAST_RANGE);
    map->step = (double) SIDE / map->count;
    free(band_of);
    free(order);
}

static const char *shade_of(const struct map *map, double bytes)
{
    double level = log(bytes / map->least) / log(map->most / map->least);
    return shades[VMI_MIN((int) (level * SHADES), SHADES - 1)];
}

static void print_band(FILE *output, const struct band *band)
{
    if (band->ranks == 1)
        fprintf(output, "rank %u", band->first_rank);
    else
        fprintf(output, "%u ranks in %u&#8211;%u", band->ranks, band->first_rank, band->last_rank);
}

static void print_cells(FILE *output, const struct map *map)
{
    for (size_t row = 0; row < map->count; row++)
        for (size_t column = 0; column < map->count; column++) {
            double bytes = map->bytes[row * map->count + column];
            if (bytes == 0)
                continue;
            fprintf(output, "<rect x='%zu' y='%zu' width='1' height='1' fill='%s'><title>", column,
                    row, shade_of(map, bytes));
            print_band(output, &map->bands[row]);
            fputs(" to ", output);
            print_band(output, &map->bands[column]);
            fprintf(output, ": %s</title></rect>\n", vmi_byte_amount(bytes).text);
        }
}

static void print_site(FILE *output, const char *name, double start, double length)
{
    size_t room = (size_t) (length / LETTER);
    fprintf(output, "<rect class='site' x='%.1f' y='%.1f' width='%.1f' height='%.1f'/>", start,
            start, length, length);
    if (room < 2)
        return;
    char *label = strlen(name) > room ? vmi_text_format("%.*s\xe2\x80\xa6", (int) room - 1, name)
                                      : vmi_text_copy(name);
    for (int turned = 0; turned <= 1; turned++) {
        fprintf(output, "<text class='name' transform='rotate(%d)' x='%.1f' y='-28'>", -90 * turned,
                (turned ? -1 : 1) * (start + length / 2));
        vmi_print_markup(output, label);
        fputs("</text>\n", output);
    }
    free(label);
}

static void print_axes(FILE *output, const struct map *map, const struct vmi_profile *profile)
{
    uint32_t site_start = 0, every = map->count <= 16 ? 1 : (map->count + 7) / 8;
    for (uint32_t i = 0; i < map->count; i++) {
        const struct band *band = &map->bands[i];
        double middle = (i + 0.5) * map->step;
        if (i % every == 0)
            fprintf(output,
                    "<text x='%.1f' y='-7'>%u</text>"
                    "<text transform='rotate(-90)' x='%.1f' y='-7'>%u</text>\n",
                    middle, band->first_rank, -middle, band->first_rank);
        if (i + 1 < map->count && band[1].site == band->site)
            continue;
        print_site(output, profile->sites[band->site].name, site_start * map->step,
                   (i + 1 - site_start) * map->step);
        site_start = i + 1;
    }
}

static void print_legend(FILE *output, const struct map *map)
{
    enum { WIDTH = 20, LEFT = 70, TOP = SIDE + 16 };
    fprintf(output, "<text class='end' x='%d' y='%d'>%s</text>", LEFT - 6, TOP + 10,
            vmi_byte_amount(map->least).text);
    for (int i = 0; i < SHADES; i++)
        fprintf(output, "<rect x='%d' y='%d' width='%d' height='12' fill='%s'/>", LEFT + i * WIDTH,
                TOP, WIDTH, shades[i]);
    fprintf(output, "<text class='start' x='%d' y='%d'>%s", LEFT + SHADES * WIDTH + 6, TOP + 10,
            vmi_byte_amount(map->most).text);
    if (map->ranks_per_band > 1)
        fprintf(output, " per %u&#215;%u ranks", map->ranks_per_band, map->ranks_per_band);
    fputs("</text>\n", output);
}

void vmi_heat_map_print(FILE *output, const struct vmi_profile *profile,
                        const uint32_t *site_of_rank, const struct vmi_edge *edges, size_t count)
{
    struct map map;
    build(&map, profile, site_of_rank, edges, count);
    fprintf(output,
            "<svg role='img' aria-label='Bytes between ranks' viewBox='%d %d %d %d'>\n"
            "<rect class='ground' width='%d' height='%d'/>\n"
            "<g transform='scale(%.4f)' shape-rendering='crispEdges'>\n",
            -MARGIN, -MARGIN, SIDE + MARGIN + 12, SIDE + MARGIN + LEGEND, SIDE, SIDE, map.step);
    print_cells(output, &map);
    fputs("</g>\n", output);
    print_axes(output, &map, profile);
    if (map.most > 0)
        print_legend(output, &map);
    fputs("</svg>\n", output);
    free(map.bands);
    free(map.bytes);
}
