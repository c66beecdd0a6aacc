#include "launch/rank_sets.h"

#include "util/log.h"
#include "util/memory.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *open_text(char **text, size_t *length)
{
    FILE *stream = open_memstream(text, length);
    if (!stream)
        vmi_fatal("out of memory");
    return stream;
}

char *vmi_rank_set_text(const bool *members, uint32_t size)
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_text(&text, &length);
    const char *separator = "";
    for (uint32_t rank = 0; rank < size; rank++) {
        if (!members[rank])
            continue;
        if (rank == 0 || !members[rank - 1])
            fprintf(stream, "%s%" PRIu32, separator, rank);
        else if (rank + 1 == size || !members[rank + 1])
            fprintf(stream, "-%" PRIu32, rank);
        separator = ",";
    }
    fclose(stream);
    return text;
}

/* Marks the ranks of "3" or "3-5", and returns what follows, or NULL. */
static const char *read_range(const char *text, uint32_t size, bool *members)
{
    if (!isdigit((unsigned char) *text))
        return NULL;
    char *rest = NULL;
    unsigned long first = strtoul(text, &rest, 10), last = first;
    if (*rest == '-' && isdigit((unsigned char) rest[1]))
        last = strtoul(rest + 1, &rest, 10);
    if (last < first || last >= size)
        return NULL;
    memset(members + first, true, last - first + 1);
    return rest + strspn(rest, ", ");
}

vmi_status vmi_rank_set_parse(const char *text, uint32_t size, bool *members,
                              struct vmi_error *error)
{
    if (strcmp(text, "all") == 0) {
        memset(members, true, size);
        return VMI_OK;
    }
    bool *chosen = vmi_allocate_zeroed(size, sizeof *chosen);
    const char *rest = read_range(text, size, chosen);
    while (rest && *rest)
        rest = read_range(rest, size, chosen);
    if (rest)
        memcpy(members, chosen, size);
    free(chosen);
    if (!rest)
        return vmi_fail(error, VMI_INVALID,
                        "\"%.100s\" is no set of ranks from 0 to %" PRIu32 "; write 0,2-3 or all",
                        text, size - 1);
    return VMI_OK;
}

static void print_labelled(FILE *stream, const bool *members, uint32_t size, const char *text,
                           size_t length)
{
    char *label = vmi_rank_set_text(members, size);
    for (const char *end = text + length; text < end;) {
        int line = (int) strcspn(text, "\n");
        fprintf(stream, "[%s] %.*s\n", label, line, text);
        text += line + (text[line] != '\0');
    }
    free(label);
}

/* The length of the whole lines with which every text begins. */
static size_t common_start(char *const *texts, uint32_t size, const char *first)
{
    size_t common = strlen(first);
    for (uint32_t rank = 0; rank < size; rank++) {
        size_t same = 0;
        while (texts[rank] && same < common && texts[rank][same] == first[same])
            same++;
        if (texts[rank])
            common = same;
    }
    while (common > 0 && first[common - 1] != '\n')
        common--;
    return common;
}

static bool starts_line(const char *place, const char *text)
{
    return place == text || place[-1] == '\n';
}

/* The same for their ends, past the first skipped bytes. */
static size_t common_end(char *const *texts, uint32_t size, const char *first, size_t skipped)
{
    const char *end = strchr(first, '\0');
    size_t common = strlen(first + skipped);
    for (uint32_t rank = 0; rank < size; rank++) {
        if (!texts[rank])
            continue;
        const char *start = texts[rank] + skipped, *same = strchr(start, '\0');
        size_t length = 0;
        while (length < common && same > start && same[-1] == *(end - length - 1)) {
            same--;
            length++;
        }
        while (length > 0 && !(starts_line(same, start) && starts_line(end - length, first))) {
            same++;
            length--;
        }
        common = length;
    }
    return common;
}

char *vmi_rank_texts_merge(char *const *texts, uint32_t size)
{
    char *merged = NULL;
    size_t length = 0;
    FILE *stream = open_text(&merged, &length);
    bool *left = vmi_allocate_zeroed(size, sizeof *left);
    bool *alike = vmi_allocate_zeroed(size, sizeof *alike);
    const char *any = "";
    for (uint32_t rank = 0; rank < size; rank++) {
        left[rank] = texts[rank] != NULL;
        any = texts[rank] ? texts[rank] : any;
    }
    size_t common = common_start(texts, size, any);
    size_t last = common_end(texts, size, any, common);
    bool *all = vmi_duplicate(left, size * sizeof *left);
    print_labelled(stream, all, size, any, common);
    for (uint32_t rank = 0; rank < size; rank++) {
        if (!left[rank] || !texts[rank])
            continue;
        for (uint32_t other = 0; other < size; other++) {
            alike[other] = texts[other] && left[other] && strcmp(texts[other], texts[rank]) == 0;
            left[other] &= !alike[other];
        }
        print_labelled(stream, alike, size, texts[rank] + common,
                       strlen(texts[rank] + common) - last);
    }
    print_labelled(stream, all, size, strchr(any, '\0') - last, last);
    free(all);
    free(alike);
    free(left);
    fclose(stream);
    return merged;
}
