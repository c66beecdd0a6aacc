/* What the allocator files share. */
#ifndef VMI_GRID_ALLOCATOR_MODULE_H
#define VMI_GRID_ALLOCATOR_MODULE_H

#include "grid/allocator/allocator.h"
#include "grid/allocator/vmi_allocator.h"
#include "profile/service.h"
#include "util/words.h"

/* name, then the arguments in text. */
struct vmi_words vmi_words_split(const char *name, const char *text);
/* "name:first?second". NULL or empty means default. */
struct vmi_words vmi_words_of_uri(const char *uri);
/* What follows "key=" in the last argument that has it, or NULL. */
const char *vmi_words_value(struct vmi_words words, const char *key);

struct vmi_allocator_functions {
    int (*init)(int argc, char *argv[]);
    int (*allocate)(PCRM_JOB job, int argc, char *argv[]);
    int (*terminate)(void);
    char *(*name)(void);
};

extern const struct vmi_allocator_functions vmi_default_allocator, vmi_random_allocator,
    vmi_mincut_allocator;
/* In a module's process. It has the user's secret, which the modules' interface does not carry. */
extern const struct vmi_allocator_request *vmi_mincut_request;

struct vmi_allocator_module {
    struct vmi_words arguments; /* the first is its name */
    const struct vmi_allocator_functions *built_in;
    char *path; /* if not built in */
    char *version;
};

/* The body of a module's process: does the request, or with NULL only asks the module its name.
 * The answer is a u8 that is 1 for success, a message, and after a request's success the ranks. */
void vmi_allocator_answer(const struct vmi_allocator_module *module,
                          const struct vmi_allocator_request *request, struct vmi_writer *answer);
/* As vmi_allocator_start. With no request, done's message after success is the module's name. */
vmi_status vmi_allocator_spawn(const struct vmi_allocator_module *module,
                               const struct vmi_allocator_request *request,
                               struct event_base *events, vmi_allocator_done *done, void *context,
                               struct vmi_allocator_run **run, struct vmi_error *error);

/* Which earlier run a URI asks for. The query points into the arguments. */
vmi_status vmi_allocator_query(struct vmi_words uri, const char *program, const char *arguments,
                               uint32_t size, struct vmi_query *query, struct vmi_error *error);
/* Fills the job's user, command and edges from the hints. Returns the edges, for free. */
CRM_EDGE *vmi_allocator_read_hints(const struct vmi_allocator_request *request, CRM_JOB *job);

#endif
