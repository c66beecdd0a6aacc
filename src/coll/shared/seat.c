#include "coll/shared/seat.h"

#include "util/memory.h"

#include <ctype.h>
#include <glob.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_PROCESSORS = 8192 };

/* In a processor's folder. Each lists the processors of its domain, as in "0-7,64-71". */
static const char *const lists[VMI_DOMAINS] = {
    [VMI_DOMAIN_PACKAGE] = "topology/core_siblings_list",
    [VMI_DOMAIN_NUMA] = "node[0-9]*/cpulist",
    [VMI_DOMAIN_CACHE] = "cache/index[0-9]/shared_cpu_list",
};

/* One more than the list's first processor, if it holds all of these; otherwise 0. */
static uint32_t name_if_held(const char *list, const uint32_t *processors, size_t count)
{
    size_t held = 0;
    for (const char *at = list; isdigit((unsigned char) *at);) {
        char *end;
        unsigned long first = strtoul(at, &end, 10);
        unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
        while (held < count && first <= processors[held] && processors[held] <= last)
            held++;
        at = end + (*end == ',');
    }
    return held == count ? (uint32_t) strtoul(list, NULL, 10) + 1 : 0;
}

/* The first line of the last file that matches, for free, or NULL. Caches are numbered outwards. */
static char *read_last(const char *pattern)
{
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        return NULL;
    FILE *file = fopen(found.gl_pathv[found.gl_pathc - 1], "re");
    globfree(&found);
    if (!file)
        return NULL;
    char *line = NULL;
    size_t capacity = 0;
    if (getline(&line, &capacity, file) < 0) {
        free(line);
        line = NULL;
    }
    fclose(file);
    return line;
}

struct vmi_seat vmi_seat_of(const char *folder, const uint32_t *processors, size_t count)
{
    struct vmi_seat seat = {{0}};
    for (enum vmi_domain domain = 0; count > 0 && domain < VMI_DOMAINS; domain++) {
        char *pattern = vmi_text_format("%s/cpu%u/%s", folder, processors[0], lists[domain]);
        char *list = read_last(pattern);
        seat.within[domain] = list ? name_if_held(list, processors, count) : 0;
        free(list);
        free(pattern);
    }
    return seat;
}

struct vmi_seat vmi_seat_here(void)
{
    cpu_set_t allowed[MOST_PROCESSORS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof allowed, allowed) != 0)
        return (struct vmi_seat){{0}};
    uint32_t *processors = vmi_allocate(MOST_PROCESSORS * sizeof *processors);
    size_t count = 0;
    for (uint32_t processor = 0; processor < MOST_PROCESSORS; processor++)
        if (CPU_ISSET_S(processor, sizeof allowed, allowed))
            processors[count++] = processor;
    struct vmi_seat seat = vmi_seat_of("/sys/devices/system/cpu", processors, count);
    free(processors);
    return seat;
}
