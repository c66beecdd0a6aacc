#include "netmod/device/verbs/sysfs.h"

#include "util/memory.h"

#include <ctype.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct line {
    char text[4096];
};

/* Frees the path. The line is empty if there is no such file. */
static struct line first_line(char *path)
{
    struct line line = {""};
    FILE *file = fopen(path, "re");
    free(path);
    if (file) {
        if (!fgets(line.text, sizeof line.text, file))
            *line.text = '\0';
        (void) fclose(file);
    }
    return line;
}

/* A list reads "0-15,64-79". */
static bool may_run_on_any(const char *list)
{
    enum { PROCESSOR_LIMIT = 8192 };
    cpu_set_t allowed[PROCESSOR_LIMIT / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof allowed, allowed) != 0)
        return false;
    for (char *rest = NULL; isdigit((unsigned char) *list); list = rest + (*rest == ',')) {
        unsigned long first = strtoul(list, &rest, 10);
        unsigned long last = *rest == '-' ? strtoul(rest + 1, &rest, 10) : first;
        for (unsigned long number = first; number <= last && number < PROCESSOR_LIMIT; number++)
            if (CPU_ISSET_S(number, sizeof allowed, allowed))
                return true;
    }
    return false;
}

void vmi_verbs_sysfs_describe(struct vmi_verbs_candidate *candidate)
{
    const char *folder = candidate->adapter->ibdev_path;
    /* "800 Gb/sec (4X XDR)". ibv_port_attr's active_speed stops at NDR. */
    struct line rate = first_line(vmi_text_format("%s/ports/%d/rate", folder, candidate->port));
    candidate->gigabits = (unsigned) strtoul(rate.text, NULL, 10);
    struct line processors = first_line(vmi_text_format("%s/device/local_cpulist", folder));
    candidate->is_near = may_run_on_any(processors.text);

    char *link = vmi_text_format("%s/device", folder);
    char *device = realpath(link, NULL);
    (void) snprintf(candidate->pci_address, sizeof candidate->pci_address, "%s",
                    device ? strrchr(device, '/') + 1 : "");
    free(device);
    free(link);
}

/* Only NVIDIA's own build of its driver has this file. */
int vmi_verbs_sysfs_traffic_class(const struct vmi_verbs_candidate *candidate)
{
    static const char label[] = "Global tclass=";
    struct line line = first_line(
        vmi_text_format("%s/tc/%d/traffic_class", candidate->adapter->ibdev_path, candidate->port));
    if (strncmp(line.text, label, strlen(label)) != 0)
        return -1;
    long traffic_class = strtol(line.text + strlen(label), NULL, 10);
    return traffic_class >= 0 && traffic_class <= UINT8_MAX ? (int) traffic_class : -1;
}
