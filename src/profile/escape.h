/* Prints users' text so that it stays text. Bytes that are not UTF-8 become U+FFFD. */
#ifndef VMI_PROFILE_ESCAPE_H
#define VMI_PROFILE_ESCAPE_H

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

/* On one line, without control characters. */
void vmi_print_plain(FILE *output, const char *text);
/* For HTML and SVG, between tags or in a quoted attribute. */
void vmi_print_markup(FILE *output, const char *text);
json_t *vmi_json_text(const char *text);
/* Takes the value's reference, and Jansson's flags. */
void vmi_print_json(FILE *output, json_t *value, size_t flags);
/* These two add the quotes. */
/* Text that a spreadsheet would take for a formula gets an apostrophe first. */
void vmi_print_csv(FILE *output, const char *text);
/* Pajek has no escapes, so quotes become apostrophes, and backslashes slashes. */
void vmi_print_pajek(FILE *output, const char *text);

/* Rounded for reading: "1.5 MiB". */
struct vmi_amount {
    char text[32];
};
struct vmi_amount vmi_byte_amount(double bytes);
/* "40.2 ms" */
struct vmi_amount vmi_time_amount(double seconds);
/* "94 Mbit/s" */
struct vmi_amount vmi_rate_amount(double bytes_per_second);
/* "1,904,000" */
struct vmi_amount vmi_count_amount(uint64_t count);

#endif
