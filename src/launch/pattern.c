#include "launch/pattern.h"

#include "util/wire.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

vmi_status vmi_pattern_check(const char *pattern, struct vmi_error *error)
{
    for (const char *sign = pattern; (sign = strchr(sign, '%')); sign += 2)
        if (!sign[1] || !strchr("rRgGhp%", sign[1]))
            return vmi_fail(
                error, VMI_INVALID,
                "\"%.2s\" stands for nothing; write %%r for the rank, %%h for its host, "
                "%%g for its job, or %%%%",
                sign);
    return VMI_OK;
}

bool vmi_pattern_names_rank(const char *pattern)
{
    for (const char *sign = pattern; (sign = strchr(sign, '%')); sign += 2)
        if (sign[1] == 'r' || sign[1] == 'R')
            return true;
    return false;
}

static void write_number(struct vmi_writer *text, int width, uint32_t number)
{
    char digits[16];
    snprintf(digits, sizeof digits, "%0*" PRIu32, width, number);
    vmi_write_raw(text, digits, strlen(digits));
}

char *vmi_pattern_expand(const char *pattern, const struct vmi_pattern_facts *facts)
{
    struct vmi_writer text = {0};
    int width = snprintf(NULL, 0, "%" PRIu32, facts->size);
    for (; *pattern; pattern++) {
        int letter = *pattern == '%' ? *++pattern : '%';
        if (letter == 'r' || letter == 'R')
            write_number(&text, letter == 'R' ? width : 0, facts->rank);
        else if (letter == 'g' || letter == 'G')
            write_number(&text, 0, facts->job + (letter == 'G'));
        else if (letter == 'p')
            write_number(&text, 0, facts->host_number);
        else if (letter == 'h')
            vmi_write_raw(&text, facts->host, strlen(facts->host));
        else
            vmi_write_u8(&text, (uint8_t) *pattern);
    }
    vmi_write_u8(&text, '\0');
    return (char *) text.bytes;
}

char *vmi_pattern_quote(const char *text)
{
    struct vmi_writer pattern = {0};
    for (; *text; text++) {
        if (*text == '%')
            vmi_write_u8(&pattern, '%');
        vmi_write_u8(&pattern, (uint8_t) *text);
    }
    vmi_write_u8(&pattern, '\0');
    return (char *) pattern.bytes;
}
