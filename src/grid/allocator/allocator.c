/* The list of allocators: those built in, and those of the allocators file. */
#include "grid/allocator/allocator.h"

#include "grid/allocator/module.h"
#include "util/base.h"
#include "util/memory.h"
#include "util/text.h"

#include <ctype.h>
#include <errno.h>
#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct vmi_allocators {
    struct vmi_allocator_module *modules;
    size_t count;
};

static struct vmi_allocator_module *find(const struct vmi_allocators *allocators, const char *name)
{
    for (size_t i = 0; i < allocators->count; i++)
        if (strcasecmp(vmi_allocators_name(allocators, i), name) == 0)
            return &allocators->modules[i];
    return NULL;
}

static void free_module(struct vmi_allocator_module *module)
{
    vmi_words_free(&module->arguments);
    free(module->path);
    free(module->version);
}

/* Replaces one of the same name. */
static struct vmi_allocator_module *add(struct vmi_allocators *allocators, const char *name,
                                        const char *arguments)
{
    struct vmi_allocator_module *module = find(allocators, name);
    if (module) {
        free_module(module);
    } else {
        allocators->modules =
            vmi_reallocate(allocators->modules, allocators->count + 1, sizeof *module);
        module = &allocators->modules[allocators->count++];
    }
    *module = (struct vmi_allocator_module){.arguments = vmi_words_split(name, arguments)};
    return module;
}

static void add_built_in(struct vmi_allocators *allocators, const char *name,
                         const struct vmi_allocator_functions *functions)
{
    struct vmi_allocator_module *module = add(allocators, name, "");
    module->built_in = functions;
    module->version = vmi_text_copy(functions->name());
}

struct probe {
    struct vmi_allocator_module *module;
    struct vmi_error *error;
};

static void on_probed(void *context, const uint32_t *ranks, const char *message)
{
    struct probe *probe = context;
    if (ranks)
        probe->module->version = vmi_text_copy(message);
    else
        vmi_error_set(probe->error, "%s", message);
}

/* A module that cannot start should show now, not when a job has waited in two queues. */
static vmi_status probe_module(struct vmi_allocator_module *module, struct vmi_error *error)
{
    struct event_base *events = event_base_new();
    if (!events)
        return vmi_fail(error, VMI_FAILED, "cannot make an event loop");
    struct probe probe = {module, error};
    struct vmi_allocator_run *run = NULL;
    if (vmi_allocator_spawn(module, NULL, events, on_probed, &probe, &run, error) == VMI_OK)
        event_base_dispatch(events);
    event_base_free(events);
    return module->version ? VMI_OK : VMI_FAILED;
}

static char *trim(char *text)
{
    for (size_t length = strlen(text); length && isspace((unsigned char) text[length - 1]);)
        text[--length] = '\0';
    return text + strspn(text, " \t");
}

static void cut_comment(char *line)
{
    for (char *mark = line; (mark = strchr(mark, '#')); mark++)
        if (mark == line || isblank((unsigned char) mark[-1])) {
            *mark = '\0';
            return;
        }
}

static char *path_beside(const char *file, const char *path)
{
    const char *slash = strrchr(file, '/');
    if (*path == '/')
        return vmi_text_copy(path);
    return slash ? vmi_text_format("%.*s/%s", (int) (slash - file), file, path)
                 : vmi_text_format("./%s", path);
}

static vmi_status read_line(struct vmi_allocators *allocators, const char *file, char *line,
                            struct vmi_error *error)
{
    cut_comment(line);
    line = trim(line);
    if (!*line)
        return VMI_OK;
    const char *name = trim(strsep(&line, ":"));
    const char *path = line ? trim(strsep(&line, ":")) : "";
    if (!*name || !*path || strpbrk(name, "? \t"))
        return vmi_fail(error, VMI_INVALID, "expected name:module.so or name:module.so:arguments");
    const struct vmi_allocator_module *earlier = find(allocators, name);
    if (earlier && !earlier->built_in)
        return vmi_fail(error, VMI_INVALID, "a second allocator named \"%s\"", name);
    struct vmi_allocator_module *module = add(allocators, name, line ? line : "");
    module->path = path_beside(file, path);
    return probe_module(module, error);
}

static vmi_status read_file(struct vmi_allocators *allocators, const char *file,
                            struct vmi_error *error)
{

    FILE *stream = fopen(file, "re");
    if (!stream)
        return vmi_fail(error, VMI_NOT_FOUND, "cannot open %s: %s", file, strerror(errno));
    /* Read whole first: a module's process that calls exit would move the stream's position. */
    struct vmi_writer text = {0};
    int failure = vmi_text_read(stream, VMI_MIB, "UTF-8", &text);
    fclose(stream);
    char *rest = (char *) text.bytes;
    vmi_status status = VMI_OK;
    if (failure || strlen(rest) != text.size)
        status = vmi_fail(error, VMI_INVALID, "cannot read %s: %s", file,
                          failure ? strerror(failure) : "it is not text");
    for (unsigned number = 1; rest && status == VMI_OK; number++) {
        struct vmi_error cause;
        status =
            read_line(allocators, file, strsep(&rest, strchr(rest, '\n') ? "\n" : "\r"), &cause);
        if (status != VMI_OK)
            vmi_error_set(error, "%s:%u: %s", file, number, cause.text);
    }
    vmi_writer_free(&text);
    return status;
}

vmi_status vmi_allocators_load(const char *file, struct vmi_allocators **allocators,
                               struct vmi_error *error)
{
    struct vmi_allocators *loaded = vmi_allocate_zeroed(1, sizeof *loaded);
    add_built_in(loaded, "default", &vmi_default_allocator);
    add_built_in(loaded, "random", &vmi_random_allocator);
    add_built_in(loaded, "mincut", &vmi_mincut_allocator);
    vmi_status status = file ? read_file(loaded, file, error) : VMI_OK;
    if (status == VMI_OK)
        *allocators = loaded;
    else
        vmi_allocators_free(loaded);
    return status;
}

void vmi_allocators_free(struct vmi_allocators *allocators)
{
    if (!allocators)
        return;
    for (size_t i = 0; i < allocators->count; i++)
        free_module(&allocators->modules[i]);
    free(allocators->modules);
    free(allocators);
}

size_t vmi_allocators_count(const struct vmi_allocators *allocators)
{
    return allocators->count;
}

const char *vmi_allocators_name(const struct vmi_allocators *allocators, size_t index)
{
    return allocators->modules[index].arguments.items[0];
}

const char *vmi_allocators_version(const struct vmi_allocators *allocators, size_t index)
{
    return allocators->modules[index].version;
}

static const struct vmi_allocator_module *find_by_uri(const struct vmi_allocators *allocators,
                                                      const char *uri, struct vmi_error *error)
{
    struct vmi_words words = vmi_words_of_uri(uri);
    const struct vmi_allocator_module *module = find(allocators, words.items[0]);
    if (!module) {
        struct vmi_error names = {""};
        for (size_t i = 0; i < allocators->count; i++)
            vmi_error_set(&names, "%s %s", names.text, vmi_allocators_name(allocators, i));
        vmi_error_set(error, "the CRM has no allocator \"%.200s\"; it has:%s", words.items[0],
                      names.text);
    }
    vmi_words_free(&words);
    return module;
}

vmi_status vmi_allocators_check(const struct vmi_allocators *allocators, const char *uri,
                                struct vmi_error *error)
{
    return find_by_uri(allocators, uri, error) ? VMI_OK : VMI_NOT_FOUND;
}

vmi_status vmi_allocator_start(const struct vmi_allocators *allocators,
                               const struct vmi_allocator_request *request,
                               struct event_base *events, vmi_allocator_done *done, void *context,
                               struct vmi_allocator_run **run, struct vmi_error *error)
{
    const struct vmi_allocator_module *module = find_by_uri(allocators, request->uri, error);
    if (!module)
        return VMI_NOT_FOUND;
    return vmi_allocator_spawn(module, request, events, done, context, run, error);
}
