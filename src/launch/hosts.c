#include "launch/hosts.h"

#include "util/base.h"
#include "util/memory.h"
#include "util/options.h"
#include "util/text.h"
#include "util/wire.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#define BLANKS " \t\r\f\v"
#define NO_BREAK_SPACE "\xC2\xA0" /* in text copied from a web page */

enum { FILE_LIMIT = 64 << 20, NAME_LIMIT = 255 };

void vmi_hosts_add(struct vmi_hosts *hosts, const char *name, uint32_t slots)
{
    hosts->entries = vmi_reallocate(hosts->entries, hosts->count + 1, sizeof *hosts->entries);
    hosts->entries[hosts->count++] = (struct vmi_host_entry){vmi_text_copy(name), slots};
}

static bool is_host_name(const char *name)
{
    /* The remote shell would take a leading dash for an option. */
    if (!*name || *name == '-' || strlen(name) > NAME_LIMIT)
        return false;
    while (isalnum((unsigned char) *name) || (*name && strchr("._-:@%", *name)))
        name++;
    return *name == '\0';
}

static vmi_status parse_slots(const char *text, uint32_t *slots, struct vmi_error *error)
{
    uint64_t count = 0;
    if (vmi_parse_count(text, 1, VMI_RANK_LIMIT, &count, error) != VMI_OK)
        return vmi_fail(error, VMI_INVALID, "bad number of slots: %s", error->text);
    *slots = (uint32_t) count;
    return VMI_OK;
}

/* NAME, NAME:SLOTS, an IPv6 address, or [ADDRESS]:SLOTS. */
static vmi_status add_host(struct vmi_hosts *hosts, char *word, struct vmi_error *error)
{
    char *bracket = *word == '[' ? strchr(word, ']') : NULL;
    char *colon = strchr(bracket ? bracket : word, ':');
    uint32_t slots = 1;
    if (colon && !strchr(colon + 1, ':')) {
        *colon = '\0';
        if (parse_slots(colon + 1, &slots, error) != VMI_OK)
            return VMI_INVALID;
    }
    if (bracket && bracket[1] == '\0') {
        *bracket = '\0';
        word++;
    }
    if (!is_host_name(word))
        return vmi_fail(error, VMI_INVALID, "\"%.300s\" is not a host name", word);
    /* Case means nothing in a host's name, but does in that of a user before it. */
    char *at = strrchr(word, '@');
    for (char *letter = at ? at : word; *letter; letter++)
        *letter = (char) tolower((unsigned char) *letter);
    vmi_hosts_add(hosts, word, slots);
    return VMI_OK;
}

static vmi_status apply_setting(struct vmi_host_entry *entry, const char *word, bool *counted,
                                struct vmi_error *error)
{
    size_t length = strcspn(word, "=");
    bool is_count = vmi_word_index("slots cpu count", word, length, true) >= 0;
    if (!is_count && vmi_word_index("max_slots max-slots", word, length, true) < 0)
        return vmi_fail(error, VMI_INVALID, "unknown setting \"%.100s\"; write HOST slots=N", word);
    uint32_t slots = 0;
    if (parse_slots(word + length + 1, &slots, error) != VMI_OK)
        return VMI_INVALID;
    entry->slots = is_count || !*counted ? slots : VMI_MIN(entry->slots, slots);
    *counted = true;
    return VMI_OK;
}

/* Makes "a : 2" and "slots = 2" one word each. */
static void close_gaps(char *line)
{
    char *kept = line;
    for (const char *next = line; *next;) {
        size_t blanks = strspn(next, BLANKS);
        bool joins = (kept > line && (kept[-1] == '=' || kept[-1] == ':')) || next[blanks] == '=' ||
                     (next[blanks] == ':' && next[blanks + 1] != ':');
        if (blanks > 0 && joins)
            next += blanks;
        else
            *kept++ = *next++;
    }
    *kept = '\0';
}

static vmi_status parse_line(struct vmi_hosts *hosts, char *line, struct vmi_error *error)
{
    for (char *space = line; (space = strstr(space, NO_BREAK_SPACE));)
        space[0] = space[1] = ' ';
    close_gaps(line);
    size_t before = hosts->count;
    bool counted = false;
    char *rest = NULL;
    for (char *word = strtok_r(line, BLANKS ",\n", &rest); word;
         word = strtok_r(NULL, BLANKS ",\n", &rest)) {
        bool follows_host = hosts->count > before;
        vmi_status status;
        if (follows_host && strchr(word, '=')) {
            status = apply_setting(&hosts->entries[hosts->count - 1], word, &counted, error);
        } else if (follows_host && word[strspn(word, "0123456789")] == '\0') {
            status = parse_slots(word, &hosts->entries[hosts->count - 1].slots, error);
        } else {
            counted = strchr(word, ':') != NULL;
            status = add_host(hosts, word, error);
        }
        if (status != VMI_OK)
            return status;
    }
    return VMI_OK;
}

vmi_status vmi_hosts_parse(struct vmi_hosts *hosts, const char *list, struct vmi_error *error)
{
    size_t before = hosts->count;
    char *line = vmi_text_copy(list);
    vmi_status status = parse_line(hosts, line, error);
    free(line);
    if (status == VMI_OK && hosts->count == before)
        return vmi_fail(error, VMI_INVALID, "no host is named; write A,B:2");
    return status;
}

static vmi_status read_text(const char *path, struct vmi_writer *text, struct vmi_error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return vmi_fail(error, VMI_NOT_FOUND, "cannot read %s: %s", path, strerror(errno));
    int failure = vmi_text_read(file, FILE_LIMIT, "UTF-8", text);
    fclose(file);
    if (failure && failure != EFBIG)
        return vmi_fail(error, VMI_FAILED, "cannot read %s: %s", path, strerror(failure));
    if (failure || strlen((char *) text->bytes) != text->size)
        return vmi_fail(error, VMI_INVALID, "%s is not a text file of hosts", path);
    return VMI_OK;
}

static vmi_status parse_file(struct vmi_hosts *hosts, const char *path, char *text,
                             struct vmi_error *error)
{
    size_t before = hosts->count;
    for (unsigned number = 1; *text; number++) {
        char *line = text;
        text += strcspn(text, "\r\n");
        size_t ending = strncmp(text, "\r\n", 2) == 0 ? 2 : *text != '\0';
        line[strcspn(line, "#\r\n")] = '\0';
        text += ending;
        if (parse_line(hosts, line, error) != VMI_OK)
            return vmi_fail(error, VMI_INVALID, "%s:%u: %s", path, number, error->text);
    }
    return hosts->count > before ? VMI_OK : vmi_fail(error, VMI_INVALID, "%s names no host", path);
}

vmi_status vmi_hosts_load(struct vmi_hosts *hosts, const char *path, struct vmi_error *error)
{
    struct vmi_writer text = {0};
    vmi_status status = read_text(path, &text, error);
    if (status == VMI_OK)
        status = parse_file(hosts, path, (char *) text.bytes, error);
    vmi_writer_free(&text);
    return status;
}

/* Adds prefix followed by each name that the first item of pattern stands for. Returns the end of
 * that item, or NULL if it is malformed. */
static const char *expand_nodes(struct vmi_hosts *hosts, const char *prefix, const char *pattern)
{
    int length = (int) strcspn(pattern, "[,");
    const char *range = pattern + length, *end = NULL;
    char name[NAME_LIMIT + 1];
    if (*range != '[') {
        snprintf(name, sizeof name, "%s%.*s", prefix, length, pattern);
        vmi_hosts_add(hosts, name, 1);
        return is_host_name(name) && hosts->count <= VMI_RANK_LIMIT ? range : NULL;
    }
    const char *bracket = strchr(range, ']');
    while (bracket && range != bracket) {
        char *after = NULL;
        unsigned long first = strtoul(range + 1, &after, 10), last = first;
        int width = (int) (after - range - 1);
        if (*after == '-')
            last = strtoul(after + 1, &after, 10);
        if (width == 0 || last < first || last > UINT32_MAX || (*after != ',' && after != bracket))
            return NULL;
        for (unsigned long number = first; number <= last; number++) {
            snprintf(name, sizeof name, "%s%.*s%0*lu", prefix, length, pattern, width, number);
            end = expand_nodes(hosts, name, bracket + 1);
            if (!end)
                return NULL;
        }
        range = after;
    }
    return end;
}

static bool apply_counts(struct vmi_hosts *hosts, size_t next, const char *counts)
{
    while (*counts) {
        char *after = NULL;
        unsigned long slots = strtoul(counts, &after, 10), repeats = 1;
        if (strncmp(after, "(x", 2) == 0) {
            repeats = strtoul(after + 2, &after, 10);
            after += *after == ')';
        }
        if (slots == 0 || slots > VMI_RANK_LIMIT || (*after && *after != ','))
            return false;
        for (; repeats > 0 && next < hosts->count; repeats--)
            hosts->entries[next++].slots = (uint32_t) slots;
        counts = after + (*after == ',');
    }
    return true;
}

vmi_status vmi_hosts_parse_slurm(struct vmi_hosts *hosts, const char *nodes, const char *counts,
                                 struct vmi_error *error)
{
    size_t first = hosts->count;
    const char *rest = expand_nodes(hosts, "", nodes);
    while (rest && *rest)
        rest = expand_nodes(hosts, "", rest + 1);
    if (!rest)
        return vmi_fail(error, VMI_INVALID, "cannot read Slurm's list of nodes \"%s\"", nodes);
    if (counts && !apply_counts(hosts, first, counts))
        return vmi_fail(error, VMI_INVALID, "cannot read Slurm's tasks per node \"%s\"", counts);
    return VMI_OK;
}

void vmi_hosts_free(struct vmi_hosts *hosts)
{
    for (size_t i = 0; i < hosts->count; i++)
        free(hosts->entries[i].name);
    free(hosts->entries);
    *hosts = (struct vmi_hosts){0};
}

void vmi_hosts_set_slots(struct vmi_hosts *hosts, uint32_t slots)
{
    struct vmi_hosts distinct = {0};
    for (size_t i = 0; i < hosts->count; i++) {
        size_t seen = distinct.count;
        while (seen > 0 && strcmp(distinct.entries[seen - 1].name, hosts->entries[i].name) != 0)
            seen--;
        if (seen == 0)
            vmi_hosts_add(&distinct, hosts->entries[i].name, slots);
    }
    vmi_hosts_free(hosts);
    *hosts = distinct;
}

uint64_t vmi_hosts_slots(const struct vmi_hosts *hosts)
{
    uint64_t slots = 0;
    for (size_t i = 0; i < hosts->count; i++)
        slots += hosts->entries[i].slots;
    return slots;
}

const char *vmi_hosts_take(struct vmi_hosts *hosts)
{
    const struct vmi_host_entry *entry = &hosts->entries[hosts->next];
    if (++hosts->filled == entry->slots) {
        hosts->filled = 0;
        hosts->next = (hosts->next + 1) % hosts->count;
    }
    return entry->name;
}

const char *vmi_host_own_name(void)
{
    static struct utsname system;
    if (!system.nodename[0] && (uname(&system) != 0 || !system.nodename[0]))
        return "localhost";
    return system.nodename;
}

bool vmi_host_is_local(const char *name)
{
    const char *own = vmi_host_own_name();
    size_t length = strlen(name);
    if (strncasecmp(name, own, length) == 0 && (own[length] == '\0' || own[length] == '.'))
        return true;
    return vmi_word_index("localhost 127.0.0.1 ::1", name, length, true) >= 0;
}
