/* A libFuzzer target: -allocator-uri with the hint that goes with it, HOST:PORT, and -iface. */
#include "grid/allocator/module.h"
#include "net/address.h"
#include "util/memory.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void parse_uri(const char *text, struct vmi_reader hint)
{
    struct vmi_words words = vmi_words_of_uri(text);
    struct vmi_query query;
    struct vmi_error error;
    vmi_allocator_query(words, "program", "", 4, &query, &error);
    vmi_words_free(&words);

    struct vmi_allocator_subjob subjob = {.hint = hint};
    CRM_JOB job = {.size = 4};
    CRM_EDGE *edges = vmi_allocator_read_hints(
        &(struct vmi_allocator_request){.subjobs = &subjob, .subjob_count = 1}, &job);
    for (size_t i = 0; i < job.edge_count; i++)
        if (edges[i].sender >= job.size || edges[i].receiver >= job.size)
            abort();
    free(edges);
}

/* mpirun hands a host and port to its gateway as text, so that must read back the same. */
static void parse_host_port(const char *text)
{
    struct vmi_host_port first;
    struct vmi_host_port second;
    struct vmi_error error;
    if (vmi_host_port_parse(text, 1, &first, &error) == VMI_OK &&
        (vmi_host_port_parse(vmi_host_port_text(&first).text, 2, &second, &error) != VMI_OK ||
         strcmp(first.host, second.host) != 0 || first.port != second.port))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    char *text = vmi_allocate_zeroed(size + 1, 1);
    memcpy(text, bytes, size);
    parse_uri(text, vmi_reader_of(bytes, size));
    parse_host_port(text);
    if (strchr(text, '/'))
        vmi_host_addresses(text, &(struct vmi_ip_addresses){0}, NULL);
    free(text);
    return 0;
}
