/* The part of net/key.h that reads and makes secret files. */
#include "net/key.h"

#include "util/account.h"
#include "util/log.h"
#include "util/memory.h"
#include "util/text.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SHORTEST_SECRET = 16, LONGEST_SECRET = 4096 };

static char *full_path(const char *path)
{
    if (path)
        return vmi_text_copy(path);
    return vmi_text_format("%s/.vmi/secret", vmi_user_home());
}

static vmi_status parse(const char *path, const char *text, size_t size, struct vmi_secret *secret,
                        struct vmi_error *error)
{

    static const uint8_t no_key[VMI_KEY_SIZE];
    size_t start = 0;
    while (start < size && isspace((unsigned char) text[start]))
        start++;
    while (size > start && isspace((unsigned char) text[size - 1]))
        size--;
    if (size - start < SHORTEST_SECRET)
        return vmi_fail(error, VMI_INVALID,
                        "the secret in %s is shorter than %d characters. Copy the file that "
                        "vmi_crm made.",
                        path, SHORTEST_SECRET);
    uint8_t id[VMI_KEY_SIZE];
    vmi_key_derive(no_key, "secret file", text + start, size - start, secret->key);
    vmi_key_derive(secret->key, "secret id", NULL, 0, id);
    memcpy(secret->id, id, sizeof secret->id);
    return VMI_OK;
}

static vmi_status read_secret(const char *path, FILE *file, struct vmi_secret *secret,
                              struct vmi_error *error)
{
    struct stat about;
    if (fstat(fileno(file), &about) == 0 && !S_ISDIR(about.st_mode) &&
        (about.st_mode & (S_IRWXG | S_IRWXO)))
        return vmi_fail(error, VMI_INVALID,
                        "other users have access to the secret file %s. Run: chmod 600 %s", path,
                        path);
    /* Any other bytes are the secret as they stand. */
    struct vmi_writer text = {0};
    int failure = vmi_text_read(file, LONGEST_SECRET, "ASCII", &text);
    vmi_status status =
        failure == EFBIG
            ? vmi_fail(error, VMI_INVALID, "the secret file %s is longer than %d bytes", path,
                       LONGEST_SECRET)
        : failure ? vmi_fail(error, VMI_FAILED, "cannot read the secret file %s: %s", path,
                             strerror(failure))
                  : parse(path, (const char *) text.bytes, text.size, secret, error);
    if (text.bytes)
        explicit_bzero(text.bytes, text.size);
    vmi_writer_free(&text);
    return status;
}

vmi_status vmi_secret_load(const char *path, struct vmi_secret *secret, struct vmi_error *error)
{
    char *name = full_path(path);
    FILE *file = fopen(name, "re");
    vmi_status status = VMI_FAILED;
    if (file) {
        status = read_secret(name, file, secret, error);
        fclose(file);
    } else if (errno == ENOENT) {
        status = vmi_fail(error, VMI_NOT_FOUND,
                          "there is no secret file %s. Copy the secret of your CRM, gateway or "
                          "profile server there, with mode 0600. If none of them has one yet, "
                          "write 32 random bytes in hexadecimal there.",
                          name);
    } else {
        vmi_error_set(error, "cannot read the secret file %s: %s", name, strerror(errno));
    }
    free(name);
    return status;
}

static bool write_fresh_secret(int descriptor)
{
    uint8_t bytes[VMI_KEY_SIZE];
    char text[2 * VMI_KEY_SIZE + 1];
    vmi_random(bytes, sizeof bytes);
    vmi_hex(bytes, sizeof bytes, text);
    text[sizeof text - 1] = '\n';
    return write(descriptor, text, sizeof text) == (ssize_t) sizeof text;
}

/* Through a link, so that nobody reads half a file, and two services agree on one secret. */
static vmi_status create(const char *path, struct vmi_error *error)
{
    char *directory = vmi_text_copy(path);
    char *slash = strrchr(directory, '/');
    if (slash) {
        *slash = '\0';
        mkdir(directory, S_IRWXU);
    }
    free(directory);
    char *draft = vmi_text_format("%s.XXXXXX", path);
    int descriptor = mkostemp(draft, O_CLOEXEC);
    vmi_status status = VMI_OK;
    if (descriptor >= 0 && write_fresh_secret(descriptor) && link(draft, path) == 0)
        vmi_log(VMI_LOG_ALWAYS, "made the secret %s. Copy it to each site, with mode 0600.", path);
    else if (errno != EEXIST)
        status = vmi_fail(error, VMI_FAILED, "cannot make the secret file %s: %s", path,
                          strerror(errno));
    if (descriptor >= 0) {
        close(descriptor);
        unlink(draft);
    }
    free(draft);
    return status;
}

static vmi_status add_file(struct vmi_secrets *secrets, const char *path, struct vmi_error *error)
{
    struct vmi_secret secret;
    vmi_status status = vmi_secret_load(path, &secret, error);
    if (status != VMI_OK)
        return status;
    secrets->items = vmi_reallocate(secrets->items, secrets->count + 1, sizeof secret);
    secrets->items[secrets->count++] = secret;
    return VMI_OK;
}

static vmi_status add_directory(struct vmi_secrets *secrets, const char *path, DIR *directory,
                                struct vmi_error *error)
{
    vmi_status status = VMI_OK;
    size_t before = secrets->count;
    /* cppcheck-suppress readdirCalled ; the stream is ours alone */
    for (const struct dirent *entry = NULL; status == VMI_OK && (entry = readdir(directory));) {
        if (entry->d_name[0] == '.')
            continue;
        char *file = vmi_text_format("%s/%s", path, entry->d_name);
        status = add_file(secrets, file, error);
        free(file);
    }
    if (status == VMI_OK && secrets->count == before)
        return vmi_fail(error, VMI_NOT_FOUND, "the directory %s holds no secret files", path);
    return status;
}

vmi_status vmi_secrets_add(struct vmi_secrets *secrets, const char *path, bool may_create,
                           struct vmi_error *error)
{
    char *name = full_path(path);
    DIR *directory = opendir(name);
    vmi_status status = VMI_OK;
    if (directory) {
        status = add_directory(secrets, name, directory, error);
        closedir(directory);
    } else {
        if (errno == ENOENT && may_create)
            status = create(name, error);
        if (status == VMI_OK)
            status = add_file(secrets, name, error);
    }
    free(name);
    return status;
}

const struct vmi_secret *vmi_secrets_find(const struct vmi_secrets *secrets, const void *id,
                                          size_t size)
{
    for (size_t i = 0; size == VMI_SECRET_ID_SIZE && i < secrets->count; i++)
        if (memcmp(secrets->items[i].id, id, size) == 0)
            return &secrets->items[i];
    return NULL;
}

void vmi_secrets_free(struct vmi_secrets *secrets)
{
    free(secrets->items);
    *secrets = (struct vmi_secrets){0};
}
