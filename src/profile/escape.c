#include "profile/escape.h"

#include "util/base.h"
#include "util/log.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* The length of the valid UTF-8 character that starts text, or 0. */
static size_t decode(const unsigned char *text, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = *text;
    if (*text < 0x80)
        return 1;
    if (*text < 0xc0 || *text >= 0xf8)
        return 0;
    size_t length = (size_t) 2 + (*text >= 0xe0) + (*text >= 0xf0);
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3fU);
    }
    bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[length] || *code > 0x10ffff || is_surrogate ? 0 : length;
}

/* Prints a stand-in for the character and returns true, or leaves it to the caller. */
typedef bool escaper(FILE *output, uint32_t code);

static void print(FILE *output, const char *text, escaper *escape)
{
    while (*text) {
        uint32_t code = 0;
        size_t length = decode((const unsigned char *) text, &code);
        if (length == 0 || code == 0xfffe || code == 0xffff)
            fputs("\xef\xbf\xbd", output);
        else if (!escape(output, code))
            fwrite(text, 1, length, output);
        text += VMI_MAX(length, 1);
    }
}

static bool is_control(uint32_t code)
{
    return code < ' ' || (code >= 0x7f && code < 0xa0) || code == 0x2028 || code == 0x2029;
}

static bool escape_plain(FILE *output, uint32_t code)
{
    if (is_control(code))
        fputc(' ', output);
    return is_control(code);
}

static bool escape_markup(FILE *output, uint32_t code)
{
    if (code >= 0x80 || !strchr("<>&\"'", (int) code))
        return escape_plain(output, code);
    fprintf(output, "&#%u;", code);
    return true;
}

static bool escape_nothing(VMI_UNUSED FILE *output, VMI_UNUSED uint32_t code)
{
    return false;
}

static bool escape_csv(FILE *output, uint32_t code)
{
    if (code == '"')
        fputc('"', output);
    return escape_plain(output, code);
}

static bool escape_pajek(FILE *output, uint32_t code)
{
    if (code != '"' && code != '\\')
        return escape_plain(output, code);
    fputc(code == '"' ? '\'' : '/', output);
    return true;
}

static void print_quoted(FILE *output, const char *opening, const char *text, escaper *escape)
{
    fputs(opening, output);
    print(output, text, escape);
    fputc('"', output);
}

void vmi_print_plain(FILE *output, const char *text)
{
    print(output, text, escape_plain);
}

void vmi_print_markup(FILE *output, const char *text)
{
    print(output, text, escape_markup);
}

json_t *vmi_json_text(const char *text)
{
    char *valid = NULL;
    size_t size = 0;
    FILE *output = open_memstream(&valid, &size);
    if (!output)
        return NULL;
    print(output, text, escape_nothing);
    fclose(output);
    json_t *value = json_string(valid);
    free(valid);
    return value;
}

void vmi_print_json(FILE *output, json_t *value, size_t flags)
{
    if (!value)
        vmi_fatal("out of memory for JSON");
    json_dumpf(value, output, flags | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    json_decref(value);
}

void vmi_print_csv(FILE *output, const char *text)
{
    bool is_formula = *text && ((unsigned char) *text <= ' ' || strchr("=+-@", *text));
    print_quoted(output, is_formula ? "\"'" : "\"", text, escape_csv);
}

void vmi_print_pajek(FILE *output, const char *text)
{
    print_quoted(output, "\"", text, escape_pajek);
}

struct vmi_amount vmi_byte_amount(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < VMI_COUNT_OF(units); unit++)
        bytes /= 1024;
    struct vmi_amount amount;
    bool is_whole = bytes >= 100 || bytes == (double) (int) bytes;
    snprintf(amount.text, sizeof amount.text, "%.*f %s", is_whole ? 0 : 1, bytes, units[unit]);
    return amount;
}

static struct vmi_amount in_three_digits(double value, const char *unit)
{
    struct vmi_amount amount;
    int decimals = value >= 99.95 || value == 0 ? 0 : value >= 9.995 ? 1 : 2;
    snprintf(amount.text, sizeof amount.text, "%.*f %s", decimals, value, unit);
    return amount;
}

struct vmi_amount vmi_time_amount(double seconds)
{
    return seconds < 1 ? in_three_digits(seconds * 1e3, "ms") : in_three_digits(seconds, "s");
}

struct vmi_amount vmi_rate_amount(double bytes_per_second)
{
    double megabits = bytes_per_second * 8 / 1e6;
    return megabits < 1e3 ? in_three_digits(megabits, "Mbit/s")
                          : in_three_digits(megabits / 1e3, "Gbit/s");
}

struct vmi_amount vmi_count_amount(uint64_t count)
{
    struct vmi_amount amount = {""};
    char digits[24], *next = amount.text;
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *next++ = ',';
        *next++ = digits[i];
    }
    return amount;
}
