#include "util/words.h"

#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

void vmi_words_add(struct vmi_words *words, const char *word)
{
    words->items = vmi_reallocate(words->items, words->count + 2, sizeof *words->items);
    words->items[words->count++] = vmi_text_copy(word);
    words->items[words->count] = NULL;
}

void vmi_words_add_all(struct vmi_words *words, char *const *list)
{
    for (; list && *list; list++)
        vmi_words_add(words, *list);
}

void vmi_words_free(struct vmi_words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
    *words = (struct vmi_words){0};
}

void vmi_words_write(struct vmi_writer *writer, const struct vmi_words *words)
{
    vmi_write_u32(writer, (uint32_t) words->count);
    for (size_t i = 0; i < words->count; i++)
        vmi_write_text(writer, words->items[i]);
}

struct vmi_words vmi_words_read(struct vmi_reader *reader)
{
    struct vmi_words words = {0};
    for (uint32_t left = vmi_read_count(reader, sizeof(uint32_t)); left > 0; left--)
        vmi_words_add(&words, vmi_read_text(reader));
    return words;
}

/* The index of the variable, or the count. */
static size_t find_variable(const struct vmi_words *environment, const char *name)
{
    size_t length = strcspn(name, "="), index = 0;
    while (index < environment->count && (strncmp(environment->items[index], name, length) != 0 ||
                                          environment->items[index][length] != '='))
        index++;
    return index;
}

const char *vmi_words_get(const struct vmi_words *environment, const char *name)
{
    size_t index = find_variable(environment, name);
    return index < environment->count ? environment->items[index] + strlen(name) + 1 : NULL;
}

void vmi_words_set(struct vmi_words *environment, const char *name, const char *value)
{
    char *assignment = vmi_text_format("%s=%s", name, value);
    vmi_words_put(environment, assignment);
    free(assignment);
}

void vmi_words_put(struct vmi_words *environment, const char *assignment)
{
    size_t index = find_variable(environment, assignment);
    if (index == environment->count) {
        vmi_words_add(environment, assignment);
        return;
    }
    free(environment->items[index]);
    environment->items[index] = vmi_text_copy(assignment);
}

void vmi_words_unset(struct vmi_words *environment, const char *name)
{
    size_t index = find_variable(environment, name);
    if (index == environment->count)
        return;
    free(environment->items[index]);
    environment->items[index] = environment->items[--environment->count];
    environment->items[environment->count] = NULL;
}

static void write_quoted(struct vmi_writer *line, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+./:,@";
    if (*word && word[strspn(word, plain)] == '\0') {
        vmi_write_raw(line, word, strlen(word));
        return;
    }
    vmi_write_u8(line, '\'');
    for (; *word; word++) {
        /* csh expands an exclamation mark even between quotes. */
        if (*word == '\'' || *word == '!')
            vmi_write_raw(line, (char[]){'\'', '\\', *word, '\''}, 4);
        else
            vmi_write_u8(line, (uint8_t) *word);
    }
    vmi_write_u8(line, '\'');
}

char *vmi_shell_join(char *const *words)
{
    struct vmi_writer line = {0};
    for (size_t i = 0; words[i]; i++) {
        if (i > 0)
            vmi_write_u8(&line, ' ');
        write_quoted(&line, words[i]);
    }
    vmi_write_u8(&line, '\0');
    return (char *) line.bytes;
}
