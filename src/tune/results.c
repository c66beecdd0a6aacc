#include "tune/results.h"

#include "profile/escape.h"
#include "util/base.h"

#include <math.h>
#include <string.h>

static int label_width(const struct vmi_sweep *sweep)
{
    size_t width = 0;
    for (size_t i = 0; i < sweep->setting_count; i++)
        width = VMI_MAX(width, strlen(vmi_sweep_label(sweep, i).text));
    return (int) width;
}

static double percent_change(const struct vmi_sweep *sweep, const struct vmi_setting *setting)
{
    return sweep->settings[0].runs ? 100 * (setting->median / sweep->settings[0].median - 1) : 0;
}

void vmi_results_table(FILE *output, const struct vmi_sweep *sweep)
{
    int width = label_width(sweep);
    fprintf(output, "%-*s %4s %10s %10s %10s %8s  %s\n", width, "setting", "runs", "median s",
            "least s", "most s", "change", "verdict");
    for (size_t i = 0; i < sweep->setting_count; i++) {
        const struct vmi_setting *setting = &sweep->settings[i];
        fprintf(output, "%-*s %4zu ", width, vmi_sweep_label(sweep, i).text, setting->runs);
        if (setting->runs)
            fprintf(output, "%10.4g %10.4g %10.4g %+7.1f%%", setting->median, setting->least,
                    setting->most, percent_change(sweep, setting));
        else
            fprintf(output, "%10s %10s %10s %8s", "-", "-", "-", "-");
        fprintf(output, "  %s%s%s", vmi_verdict_name(setting->verdict),
                i == sweep->winner ? ", winner" : "", *setting->failure ? ": " : "");
        vmi_print_plain(output, setting->failure);
        fputc('\n', output);
    }
}

void vmi_results_csv(FILE *output, const struct vmi_sweep *sweep)
{
    for (size_t axis = 0; axis < sweep->axis_count; axis++)
        fprintf(output, "%s,", sweep->axes[axis].tunable->name);
    fputs("runs,median_seconds,least_seconds,most_seconds,change_percent,verdict,winner,"
          "all_seconds,failure\n",
          output);
    for (size_t i = 0; i < sweep->setting_count; i++) {
        const struct vmi_setting *setting = &sweep->settings[i];
        for (size_t axis = 0; axis < sweep->axis_count; axis++) {
            vmi_print_csv(output, i ? vmi_sweep_value(sweep, i, axis) : "");
            fputc(',', output);
        }
        if (setting->runs)
            fprintf(output, "%zu,%g,%g,%g,%.2f,", setting->runs, setting->median, setting->least,
                    setting->most, percent_change(sweep, setting));
        else
            fputs("0,,,,,", output);
        fprintf(output, "%s,%d,", vmi_verdict_name(setting->verdict), i == sweep->winner);
        for (size_t run = 0; run < setting->runs; run++)
            fprintf(output, "%s%g", run ? " " : "", setting->seconds[run]);
        fputc(',', output);
        vmi_print_csv(output, setting->failure);
        fputc('\n', output);
    }
}

/* Pixels. */
enum { ROW = 20, TOP = 36, BOTTOM = 30, PLOT = 440, RIGHT = 160, LETTER = 8 };

static void print_scale(FILE *output, double longest, int height)
{
    double step = pow(10, floor(log10(longest / 2)));
    step *= longest / step > 10 ? 5 : longest / step > 5 ? 2 : 1;
    for (int tick = 0; tick * step <= longest; tick++) {
        double x = PLOT * tick * step / longest;
        fprintf(output,
                "<path d='M%.1f 0v%d' stroke='#e3e7eb'/>"
                "<text x='%.1f' y='%d' text-anchor='middle'>%g</text>\n",
                x, height, x, height + 16, tick * step);
    }
}

static void print_row(FILE *output, const struct vmi_sweep *sweep, size_t index, double scale)
{
    static const char *const colours[] = {"#6b8fb8", "#c3cad1", "#55b38a", "#e59866",
                                          "#eceff2", "#eceff2", "#eceff2"};
    const struct vmi_setting *setting = &sweep->settings[index];
    fprintf(output, "<g transform='translate(0 %zu)'%s><text x='-8' y='14' text-anchor='end'>",
            index * ROW, index == sweep->winner ? " font-weight='bold'" : "");
    vmi_print_markup(output, vmi_sweep_label(sweep, index).text);
    fprintf(output, "</text><rect y='3' width='%.1f' height='14' fill='%s'/>",
            setting->median * scale, colours[setting->verdict]);
    for (size_t run = 0; run < setting->runs; run++)
        fprintf(output, "<circle cx='%.1f' cy='10' r='2' fill='#1c2530' opacity='.6'/>",
                setting->seconds[run] * scale);
    fprintf(output, "<text x='%d' y='14'>%s%s</text></g>\n", PLOT + 10,
            vmi_verdict_name(setting->verdict), index == sweep->winner ? ", winner" : "");
}

void vmi_results_svg(FILE *output, const struct vmi_sweep *sweep)
{
    int left = label_width(sweep) * LETTER + 16, height = (int) sweep->setting_count * ROW;
    double longest = 1e-9;
    for (size_t i = 0; i < sweep->setting_count; i++)
        longest = VMI_MAX(longest, sweep->settings[i].most);
    fprintf(output,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-size='12' "
            "font-family='monospace'>\n<rect width='100%%' height='100%%' fill='white'/>\n"
            "<g transform='translate(%d %d)'>\n"
            "<text y='-14'>Seconds: a bar is the median, a dot is one run.</text>\n",
            left + PLOT + RIGHT, TOP + height + BOTTOM, left, TOP);
    print_scale(output, longest, height);
    for (size_t i = 0; i < sweep->setting_count; i++)
        print_row(output, sweep, i, PLOT / longest);
    fprintf(output, "<path d='M%.1f 0v%d' stroke='#3d6591' stroke-dasharray='3 3'/>\n</g></svg>\n",
            PLOT * sweep->settings[0].median / longest, height);
}

static void print_attribute(FILE *output, const char *name, const char *value)
{
    if (!*value)
        return;
    fprintf(output, " %s=\"", name);
    vmi_print_markup(output, value);
    fputc('"', output);
}

static void print_number(FILE *output, const char *name, int value)
{
    if (value >= 0)
        fprintf(output, " %s=\"%d\"", name, value);
}

static void print_device(FILE *output, const struct vmi_device_config *device)
{
    fprintf(output, "    <device type=\"%s\"", vmi_device_kind_name(device->kind));
    print_attribute(output, "interface", device->interface);
    print_attribute(output, device->kind == VMI_DEVICE_OFI ? "provider" : "transports",
                    device->transports);
    print_number(output, "traffic-class", device->has_traffic_class ? device->traffic_class : -1);
    print_number(output, "service-level", device->service_level ? device->service_level : -1);
    fputs(device->rail_count ? ">\n" : "/>\n", output);
    for (unsigned i = 0; i < device->rail_count; i++) {
        fputs("      <rail", output);
        print_attribute(output, "adapter", device->rails[i].adapter);
        print_number(output, "port", device->rails[i].port);
        print_number(output, "gid", device->rails[i].gid);
        print_number(output, "mtu", device->rails[i].mtu);
        fputs(i + 1 < device->rail_count ? "/>\n" : "/>\n    </device>\n", output);
    }
}

static void print_tunable(FILE *output, const char *indent, const char *name, const char *value)
{
    fprintf(output, "%s<tunable name=\"%s\"", indent, name);
    print_attribute(output, "value", value);
    fputs("/>\n", output);
}

void vmi_results_specfile(FILE *output, const struct vmi_config *config)
{
    /* The link of class wan carries wan-eagerlen. */
    static const char left_out[] = "specfile wan-eagerlen stats verbose";
    struct vmi_config defaults;
    vmi_tunables_reset(&defaults);
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<!-- Written by vmitune. -->\n"
          "<specfile version=\"1\">\n",
          output);
    for (const struct vmi_tunable *row = vmi_tunables; row < vmi_tunables + VMI_TUNABLES; row++) {
        struct vmi_tunable_text value = vmi_tunable_summary(row, config);
        if (!row->per_class && vmi_word_index(left_out, row->name, strlen(row->name), false) < 0 &&
            strcmp(value.text, vmi_tunable_summary(row, &defaults).text) != 0)
            print_tunable(output, "  ", row->name, value.text);
    }
    for (enum vmi_link_class link_class = 0; link_class < VMI_LINK_CLASSES; link_class++) {
        fprintf(output, "  <link class=\"%s\">\n", vmi_link_class_name(link_class));
        for (unsigned i = 0; i < config->links[link_class].device_count; i++)
            print_device(output, &config->links[link_class].devices[i]);
        for (size_t i = 0; i < VMI_TUNABLES; i++)
            if (vmi_tunables[i].per_class)
                print_tunable(output, "    ", vmi_tunables[i].name,
                              vmi_tunable_text(&vmi_tunables[i], config, link_class).text);
        fputs("  </link>\n", output);
    }
    fputs("</specfile>\n", output);
}
