/* A growing list of texts that ends in NULL, as exec takes its arguments and its environment. */
#ifndef VMI_UTIL_WORDS_H
#define VMI_UTIL_WORDS_H

#include "util/wire.h"

/* Starts as all zeros, and owns its texts. */
struct vmi_words {
    char **items;
    size_t count;
};

void vmi_words_add(struct vmi_words *words, const char *word);
/* list ends in NULL, or is NULL. */
void vmi_words_add_all(struct vmi_words *words, char *const *list);
void vmi_words_free(struct vmi_words *words);

void vmi_words_write(struct vmi_writer *writer, const struct vmi_words *words);
struct vmi_words vmi_words_read(struct vmi_reader *reader);

/* For a list of NAME=VALUE. */
const char *vmi_words_get(const struct vmi_words *environment, const char *name);
void vmi_words_set(struct vmi_words *environment, const char *name, const char *value);
void vmi_words_put(struct vmi_words *environment, const char *assignment);
/* Takes NAME or NAME=VALUE. */
void vmi_words_unset(struct vmi_words *environment, const char *name);

/* One command line from which a shell gets the same words back. Release with free. */
char *vmi_shell_join(char *const *words);

#endif
