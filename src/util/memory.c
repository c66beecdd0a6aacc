#include "util/memory.h"

#include "util/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *block, size_t count, size_t size)
{
    if (!block)
        vmi_fatal("out of memory: cannot allocate %.0f bytes", (double) count * (double) size);
    return block;
}

void *vmi_allocate(size_t size)
{
    return checked(malloc(size ? size : 1), 1, size);
}

void *vmi_allocate_zeroed(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1), count, size);
}

void *vmi_reallocate(void *block, size_t count, size_t size)
{
    return checked(reallocarray(block, count ? count : 1, size ? size : 1), count, size);
}

/* Inlined, its empty case makes the compiler suspect unset bytes in every caller. */
__attribute__((noinline)) void *vmi_duplicate(const void *bytes, size_t size)
{
    void *copy = vmi_allocate(size);
    if (size)
        memcpy(copy, bytes, size);
    return copy;
}

char *vmi_text_copy(const char *text)
{
    return vmi_duplicate(text, strlen(text) + 1);
}

char *vmi_text_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text, 1, strlen(format));
}
