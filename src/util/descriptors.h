/* This process's open descriptors. These make only system calls, so they serve between fork and
 * exec. The C library has its own only from glibc 2.34. */
#ifndef VMI_UTIL_DESCRIPTORS_H
#define VMI_UTIL_DESCRIPTORS_H

void vmi_descriptors_visit_from(int first, void (*visit)(int descriptor, void *context),
                                void *context);
void vmi_descriptors_close_from(int first);
void vmi_descriptors_close_on_exec_from(int first);

#endif
