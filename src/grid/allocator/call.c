/* Inside a module's own process: loads it and calls its four functions. */
#include "grid/allocator/module.h"
#include "util/base.h"
#include "util/memory.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static vmi_status load(const char *path, struct vmi_allocator_functions *functions,
                       struct vmi_error *error)
{
    const struct {
        const char *name;
        void *function;
    } symbols[] = {
        {"VMI_Grid_AllocatorInit", &functions->init},
        {"VMI_Grid_Allocate", &functions->allocate},
        {"VMI_Grid_AllocatorTerminate", &functions->terminate},
        {"VMI_Grid_AllocatorName", &functions->name},
    };
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return vmi_fail(error, VMI_FAILED, "%s", dlerror());
    for (size_t i = 0; i < VMI_COUNT_OF(symbols); i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address)
            return vmi_fail(error, VMI_FAILED, "%s does not define %s", path, symbols[i].name);
        memcpy(symbols[i].function, &address, sizeof address);
    }
    return VMI_OK;
}

/* Returns every subjob's ranks, one after the other. */
static int *lay_out(const struct vmi_allocator_request *request, CRM_JOB *job)
{
    job->subjob_count = request->subjob_count;
    job->subjobs = vmi_allocate_zeroed(job->subjob_count, sizeof *job->subjobs);
    for (uint32_t i = 0; i < job->subjob_count; i++) {
        const struct vmi_allocator_subjob *given = &request->subjobs[i];
        job->subjobs[i] = (CRM_SUBJOB){given->site, 0, given->host_count, given->host_sizes, NULL};
        for (uint32_t host = 0; host < given->host_count; host++)
            job->subjobs[i].size += given->host_sizes[host];
        job->size += job->subjobs[i].size;
    }
    int *ranks = vmi_allocate_zeroed(job->size, sizeof *ranks);
    memset(ranks, -1, job->size * sizeof *ranks);
    for (uint32_t i = 0, first = 0; i < job->subjob_count; first += job->subjobs[i++].size)
        job->subjobs[i].ranks = ranks + first;
    return ranks;
}

static vmi_status allocate(const struct vmi_allocator_functions *functions,
                           const struct vmi_allocator_request *request, struct vmi_writer *result,
                           struct vmi_error *message)
{
    CRM_JOB job = {.version = VMI_ALLOCATOR_VERSION, .key = request->key ? request->key : ""};
    int *ranks = lay_out(request, &job);
    CRM_EDGE *edges = vmi_allocator_read_hints(request, &job);
    const CRM_JOB untouched = job;
    struct vmi_words uri = vmi_words_of_uri(request->uri);
    vmi_mincut_request = request;
    int code = functions->allocate(&job, (int) uri.count, uri.items);
    vmi_error_set(message, "%.*s", (int) sizeof job.message, job.message);
    if (code != 0 && !*message->text)
        vmi_error_set(message, "VMI_Grid_Allocate returned %d", code);
    for (uint32_t slot = 0; slot < untouched.size; slot++)
        vmi_write_u32(result, (uint32_t) ranks[slot]);
    vmi_words_free(&uri);
    free(untouched.subjobs);
    free(edges);
    free(ranks);
    return code == 0 ? VMI_OK : VMI_FAILED;
}

static vmi_status call(const struct vmi_allocator_module *module,
                       const struct vmi_allocator_request *request, struct vmi_writer *result,
                       struct vmi_error *message)
{
    struct vmi_allocator_functions functions;
    if (module->built_in)
        functions = *module->built_in;
    else if (load(module->path, &functions, message) != VMI_OK)
        return VMI_FAILED;
    int code = functions.init((int) module->arguments.count, module->arguments.items);
    if (code != 0)
        return vmi_fail(message, VMI_FAILED, "VMI_Grid_AllocatorInit returned %d", code);
    vmi_status status = VMI_OK;
    if (request) {
        status = allocate(&functions, request, result, message);
    } else {
        const char *name = functions.name();
        vmi_error_set(message, "%.200s", name ? name : "");
    }
    code = functions.terminate();
    if (status == VMI_OK && code != 0)
        return vmi_fail(message, VMI_FAILED, "VMI_Grid_AllocatorTerminate returned %d", code);
    return status;
}

void vmi_allocator_answer(const struct vmi_allocator_module *module,
                          const struct vmi_allocator_request *request, struct vmi_writer *answer)
{
    struct vmi_writer ranks = {0};
    struct vmi_error message = {""};
    vmi_write_u8(answer, call(module, request, &ranks, &message) == VMI_OK);
    vmi_write_text(answer, message.text);
    vmi_write_raw(answer, ranks.bytes, ranks.size);
    vmi_writer_free(&ranks);
}
