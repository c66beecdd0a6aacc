/* A libFuzzer target: a host file, the value of -host, and Slurm's lists of nodes and counts. */
#include "launch/batch.h"

#include "util/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* A name that starts with a dash would be an option of the remote shell. */
static void check_and_free(struct vmi_hosts *hosts, vmi_status status)
{
    for (size_t i = 0; status == VMI_OK && i < hosts->count; i++) {
        const struct vmi_host_entry *entry = &hosts->entries[i];
        if (entry->slots == 0 || entry->name[0] == '\0' || entry->name[0] == '-' ||
            strpbrk(entry->name, " \t\r\n;|&$`'\""))
            abort();
    }
    if (status == VMI_OK && !vmi_hosts_take(hosts))
        abort();
    vmi_hosts_free(hosts);
    *hosts = (struct vmi_hosts){0};
}

/* Ranges of a million nodes are legal, and would take all of a run's time. */
static bool has_few_nodes(const char *text)
{
    double most = 1;
    for (; *text; text++)
        most *= *text == '-' ? 1.0 + (double) strtoul(text + 1, NULL, 10) : 1.0 + (*text == ',');
    return most <= 1000;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct vmi_hosts hosts = {0};
    struct vmi_error error;
    int file = memfd_create("hosts", 0);
    if (file < 0 || write(file, bytes, size) != (ssize_t) size)
        abort();
    char *path = vmi_text_format("/proc/self/fd/%d", file);
    check_and_free(&hosts, vmi_hosts_load(&hosts, path, &error));
    free(path);
    close(file);

    char *text = vmi_allocate_zeroed(size + 1, 1);
    memcpy(text, bytes, size);
    check_and_free(&hosts, vmi_hosts_parse(&hosts, text, &error));
    char *counts = strchr(text, '\n');
    if (counts)
        *counts++ = '\0';
    if (has_few_nodes(text))
        check_and_free(&hosts, vmi_hosts_parse_slurm(&hosts, text, counts, &error));
    free(text);
    return 0;
}
