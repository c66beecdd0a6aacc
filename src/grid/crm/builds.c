/* Finds sites that run different builds of one program. Programs with different names are meant to
 * differ. */
#include "grid/crm/state.h"

#include <string.h>

static const char *build_at(const struct vmi_crm_job *job, uint32_t site)
{
    return job->sites[site].join.build;
}

static bool are_namesakes(const char *build, const char *other)
{
    size_t length = strcspn(build, "/");
    return build[length] == '/' && strncmp(build, other, length + 1) == 0;
}

/* The first site that has the same build as this one. */
static uint32_t first_with_build_of(const struct vmi_crm_job *job, uint32_t site)
{
    uint32_t first = 0;
    while (strcmp(build_at(job, first), build_at(job, site)) != 0)
        first++;
    return first;
}

static void name_group(const struct vmi_crm_job *job, uint32_t first, struct vmi_error *text)
{
    for (uint32_t site = first; site < job->record.site_count; site++)
        if (strcmp(build_at(job, site), build_at(job, first)) == 0)
            vmi_error_set(text, "%s%s\"%s\"", text->text, site > first ? ", " : "",
                          job->sites[site].name);
}

struct vmi_error vmi_crm_compare_builds(const struct vmi_crm_job *job)
{
    for (uint32_t site = 0; site < job->record.site_count; site++) {
        const char *build = build_at(job, site);
        struct vmi_error warning;
        vmi_error_set(&warning, "warning: the sites run different builds of %.*s",
                      (int) strcspn(build, "/"), build);
        unsigned groups = 0;
        for (uint32_t other = site; other < job->record.site_count; other++) {
            if (!are_namesakes(build, build_at(job, other)) ||
                first_with_build_of(job, other) != other)
                continue;
            vmi_error_set(&warning, "%s%s at ", warning.text, groups++ ? "; another" : ": one");
            name_group(job, other, &warning);
        }
        if (groups > 1)
            return warning;
    }
    return (struct vmi_error){""};
}
