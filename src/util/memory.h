/* Allocation that ends the process with a message instead of returning NULL. Release with free.
 * Check a size that came from a stranger before passing it here. */
#ifndef VMI_UTIL_MEMORY_H
#define VMI_UTIL_MEMORY_H

#include <stddef.h>

#define VMI_ALLOCATES __attribute__((returns_nonnull, warn_unused_result))

VMI_ALLOCATES void *vmi_allocate(size_t size);
VMI_ALLOCATES void *vmi_allocate_zeroed(size_t count, size_t size);
VMI_ALLOCATES void *vmi_reallocate(void *block, size_t count, size_t size);
VMI_ALLOCATES void *vmi_duplicate(const void *bytes, size_t size);
VMI_ALLOCATES char *vmi_text_copy(const char *text);
VMI_ALLOCATES char *vmi_text_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

enum { VMI_GLIBC_MMAP_THRESHOLD = 32 << 20 }; /* the most to which glibc raises it by itself */

#endif
