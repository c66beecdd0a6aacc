#include "launch/hosts.h"

#include "launch/text_file.h"
#include "util/base.h"
#include "util/memory.h"
#include "util/options.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

void vmi_hosts_add(struct vmi_hosts *hosts, const char *name, uint32_t slots)
{
    hosts->entries = vmi_reallocate(hosts->entries, hosts->count + 1, sizeof *hosts->entries);
    hosts->entries[hosts->count++] = (struct vmi_host_entry){vmi_text_copy(name), slots};
}

bool vmi_host_name_is_valid(const char *name)
{
    /* The remote shell would take a leading dash for an option. */
    if (!*name || *name == '-' || strlen(name) > VMI_HOST_NAME_LIMIT)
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
    if (!vmi_host_name_is_valid(word))
        return vmi_fail(error, VMI_INVALID, "\"%.300s\" is not a host name", word);
    /* Case means nothing in a host's name, but does in that of a user before it. */
    char *at = strrchr(word, '@');
    for (char *letter = at ? at : word; *letter; letter++)
        *letter = (char) tolower((unsigned char) *letter);
    vmi_hosts_add(hosts, word, slots);
    return VMI_OK;
}

vmi_status vmi_hosts_add_checked(struct vmi_hosts *hosts, char *name, const char *slots,
                                 struct vmi_error *error)
{
    vmi_status status = add_host(hosts, name, error);
    if (status != VMI_OK)
        return status;
    return parse_slots(slots, &hosts->entries[hosts->count - 1].slots, error);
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
        size_t blanks = strspn(next, VMI_BLANKS);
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
    close_gaps(line);
    size_t before = hosts->count;
    bool counted = false;
    char *rest = NULL;
    for (char *word = strtok_r(line, VMI_BLANKS ",\n", &rest); word;
         word = strtok_r(NULL, VMI_BLANKS ",\n", &rest)) {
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
    vmi_line_mend_spaces(line);
    vmi_status status = parse_line(hosts, line, error);
    free(line);
    if (status == VMI_OK && hosts->count == before)
        return vmi_fail(error, VMI_INVALID, "no host is named; write A,B:2");
    return status;
}

static vmi_status parse_file_line(void *hosts, char *line, VMI_UNUSED unsigned number,
                                  struct vmi_error *error)
{
    line[strcspn(line, "#")] = '\0';
    return parse_line(hosts, line, error);
}

vmi_status vmi_hosts_load(struct vmi_hosts *hosts, const char *path, struct vmi_error *error)
{
    size_t before = hosts->count;
    vmi_status status = vmi_text_file_read(path, "hosts", parse_file_line, hosts, error);
    if (status == VMI_OK && hosts->count == before)
        return vmi_fail(error, VMI_INVALID, "%s names no host", path);
    return status;
}

void vmi_hosts_free(struct vmi_hosts *hosts)
{
    for (size_t i = 0; i < hosts->count; i++)
        free(hosts->entries[i].name);
    free(hosts->entries);
    *hosts = (struct vmi_hosts){0};
}

void vmi_hosts_merge(struct vmi_hosts *hosts)
{
    struct vmi_hosts distinct = {0};
    for (size_t i = 0; i < hosts->count; i++) {
        const struct vmi_host_entry *entry = &hosts->entries[i];
        size_t seen = distinct.count;
        while (seen > 0 && strcmp(distinct.entries[seen - 1].name, entry->name) != 0)
            seen--;
        if (seen == 0) {
            vmi_hosts_add(&distinct, entry->name, entry->slots);
        } else {
            uint32_t *slots = &distinct.entries[seen - 1].slots;
            *slots = VMI_MIN(*slots + entry->slots, (uint32_t) VMI_RANK_LIMIT);
        }
    }
    vmi_hosts_free(hosts);
    *hosts = distinct;
}

void vmi_hosts_set_slots(struct vmi_hosts *hosts, uint32_t slots)
{
    vmi_hosts_merge(hosts);
    for (size_t i = 0; i < hosts->count; i++)
        hosts->entries[i].slots = slots;
}

void vmi_hosts_deal(struct vmi_hosts *hosts, const uint32_t *turns)
{
    struct vmi_hosts dealt = {0};
    for (uint64_t left = vmi_hosts_slots(hosts); left > 0 && dealt.count <= VMI_RANK_LIMIT;)
        for (size_t i = 0; i < hosts->count; i++) {
            struct vmi_host_entry *entry = &hosts->entries[i];
            uint32_t slots = VMI_MIN(entry->slots, turns[i]);
            if (slots > 0)
                vmi_hosts_add(&dealt, entry->name, slots);
            entry->slots -= slots;
            left -= slots;
        }
    vmi_hosts_free(hosts);
    *hosts = dealt;
}

void vmi_hosts_drop_local(struct vmi_hosts *hosts)
{
    size_t kept = 0;
    for (size_t i = 0; i < hosts->count; i++)
        if (vmi_host_is_local(hosts->entries[i].name))
            free(hosts->entries[i].name);
        else
            hosts->entries[kept++] = hosts->entries[i];
    hosts->count = kept;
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
