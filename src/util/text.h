/* Bytes as text, and text from a file. */
#ifndef VMI_UTIL_TEXT_H
#define VMI_UTIL_TEXT_H

#include "util/wire.h"

#include <stdio.h>

/* Writes 2 * size digits and a NUL. */
void vmi_hex(const void *bytes, size_t size, char *digits);

/* Reads a file as an editor saved it, and drops its byte-order marks. UTF-16 is converted to
 * charset if it can be; other bytes stay. A NUL follows the text. Returns 0 or an errno: EFBIG past
 * the limit. */
int vmi_text_read(FILE *file, size_t limit, const char *charset, struct vmi_writer *text);

#endif
