/* A profile, or a list of jobs, in the formats of vmicollect. doc/profiles.md describes them. */
#ifndef VMI_PROFILE_EXPORT_H
#define VMI_PROFILE_EXPORT_H

#include "profile/store.h"

#include <stdio.h>

void vmi_export_pajek(FILE *output, const struct vmi_profile *profile);
void vmi_export_csv(FILE *output, const struct vmi_profile *profile);
void vmi_export_json(FILE *output, const struct vmi_profile *profile);
void vmi_export_text(FILE *output, const struct vmi_profile *profile);
void vmi_export_html(FILE *output, const struct vmi_profile *profile);

void vmi_export_list_text(FILE *output, const struct vmi_job_list *list);
void vmi_export_list_csv(FILE *output, const struct vmi_job_list *list);
void vmi_export_list_json(FILE *output, const struct vmi_job_list *list);

#endif
