#include "netmod/ch4/io/names.h"

#include "util/list.h"
#include "util/log.h"
#include "util/memory.h"

#include <unistd.h>

enum { MOST_NAMES = 4096 };

struct name {
    struct vmi_list node;
    char *path;
    struct vmi_file_address owner;
};

/* The least recently opened comes first. */
struct names {
    struct vmi_list list;
    unsigned count;
};

static struct names offered = {{&offered.list, &offered.list}, 0};
static struct names remote = {{&remote.list, &remote.list}, 0};

static struct name *name_at(struct vmi_list *node)
{
    return VMI_CONTAINER_OF(node, struct name, node);
}

uint64_t vmi_file_key_create(void)
{
    uint64_t key = 0;
    if (getentropy(&key, sizeof key) != 0)
        vmi_fatal("cannot make a key for a forwarded file: %s", strerror(errno));
    return key;
}

/* The same after a change of directory. The folder need not exist on this host. */
static char *full_path(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *last = slash ? slash + 1 : path;
    char *folder = vmi_text_format("%.*s.", (int) (last - path), path);
    char *start = realpath(folder, NULL);
    if (!start) {
        start = path[0] == '/' ? NULL : getcwd(NULL, 0);
        last = path;
    }
    char *full = start ? vmi_text_format("%s/%s", start, last) : vmi_text_copy(path);
    free(start);
    free(folder);
    return full;
}

static struct name *find(struct names *names, const char *path)
{
    if (names->count == 0)
        return NULL;
    char *full = full_path(path);
    struct name *found = NULL;
    vmi_list_for_each (node, &names->list)
        if (strcmp(name_at(node)->path, full) == 0)
            found = name_at(node);
    free(full);
    return found;
}

static void forget(struct names *names, struct name *name)
{
    if (!name)
        return;
    vmi_list_remove(&name->node);
    names->count--;
    free(name->path);
    free(name);
}

static void remember(struct names *names, const char *path, struct vmi_file_address owner)
{
    struct name *name = vmi_allocate(sizeof *name);
    *name = (struct name){.path = full_path(path), .owner = owner};
    vmi_list_append(&names->list, &name->node);
    if (++names->count > MOST_NAMES)
        forget(names, name_at(names->list.next));
}

uint64_t vmi_file_names_offer(const char *path)
{
    struct name *old = find(&offered, path);
    uint64_t key = old ? old->owner.key : vmi_file_key_create();
    forget(&offered, old);
    remember(&offered, path, (struct vmi_file_address){.key = key});
    return key;
}

const char *vmi_file_names_offered(uint64_t key)
{
    vmi_list_for_each (node, &offered.list)
        if (name_at(node)->owner.key == key)
            return name_at(node)->path;
    return NULL;
}

void vmi_file_names_withdraw(const char *path)
{
    forget(&offered, find(&offered, path));
}

void vmi_file_names_set_owner(const char *path, const struct vmi_file_address *owner)
{
    forget(&remote, find(&remote, path));
    /* Another job's process may be gone by the time of the delete. */
    if (owner && !owner->peer->is_guest)
        remember(&remote, path, *owner);
}

bool vmi_file_names_find_owner(const char *path, struct vmi_file_address *owner)
{
    const struct name *name = find(&remote, path);
    if (name)
        *owner = name->owner;
    return name != NULL;
}

void vmi_file_names_stop(void)
{
    vmi_list_for_each (node, &offered.list)
        forget(&offered, name_at(node));
    vmi_list_for_each (node, &remote.list)
        forget(&remote, name_at(node));
}
