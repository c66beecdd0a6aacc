#include "launch/app_file.h"

#include "launch/text_file.h"
#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

struct reading {
    struct vmi_app_file *file;
    bool continues; /* the last line that had words ended in a backslash */
};

static bool is_blank(const char *text)
{
    return text[strspn(text, VMI_BLANKS)] == '\0';
}

/* Removes the quotes of the word at *text, in place, and moves past it. False if one stays open. */
static bool unquote(char **text, bool *continues)
{
    char *kept = *text, *next = *text, quote = '\0';
    while (*next && (quote || !strchr(VMI_BLANKS, *next))) {
        char letter = *next++;
        if (letter == '\\' && !quote && is_blank(next))
            *continues = true;
        else if (letter == '\\' && *next && (!quote || (quote == '"' && strchr("\"\\", *next))))
            *kept++ = *next++;
        else if (letter == quote)
            quote = '\0';
        else if (!quote && (letter == '"' || letter == '\''))
            quote = letter;
        else
            *kept++ = letter;
    }
    *text = next + (*next != '\0');
    *kept = '\0';
    return !quote;
}

static vmi_status read_line(void *context, char *text, unsigned number, struct vmi_error *error)
{
    struct reading *reading = context;
    struct vmi_app_file *file = reading->file;
    bool has_line = reading->continues;
    if (has_line && is_blank(text))
        return vmi_fail(error, VMI_INVALID,
                        "an empty line follows a backslash; remove one of them");
    for (text += strspn(text, VMI_BLANKS); *text && *text != '#';
         text += strspn(text, VMI_BLANKS)) {
        const char *word = text;
        reading->continues = false;
        if (!unquote(&text, &reading->continues))
            return vmi_fail(error, VMI_INVALID, "a quote is not closed");
        if (reading->continues && !*word) {
            reading->continues = has_line;
            break;
        }
        if (!has_line) {
            file->lines = vmi_reallocate(file->lines, file->count + 1, sizeof *file->lines);
            file->lines[file->count++] = (struct vmi_app_line){.number = number};
        }
        has_line = true;
        vmi_words_add(&file->lines[file->count - 1].words, word);
    }
    return VMI_OK;
}

vmi_status vmi_app_file_load(const char *path, const char *subject, struct vmi_app_file *file,
                             struct vmi_error *error)
{
    char *contents = vmi_text_format("%ss", subject);
    vmi_status status =
        vmi_text_file_read(path, contents, read_line, &(struct reading){file, false}, error);
    free(contents);
    if (status == VMI_OK && file->count == 0)
        return vmi_fail(error, VMI_INVALID, "%s names no %s", path, subject);
    return status;
}

vmi_status vmi_command_split(const char *command, struct vmi_words *words, struct vmi_error *error)
{
    struct vmi_app_file file = {0};
    char *text = vmi_text_copy(command);
    vmi_status status = read_line(&(struct reading){&file, false}, text, 1, error);
    if (file.count > 0) {
        vmi_words_add_all(words, file.lines->words.items);
        vmi_words_free(&file.lines->words);
    } else if (status == VMI_OK) {
        status = vmi_fail(error, VMI_INVALID, "names no command");
    }
    free(file.lines);
    free(text);
    return status;
}
