#include "util/text.h"

#include "util/memory.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

void vmi_hex(const void *bytes, size_t size, char *digits)
{
    *digits = '\0';
    for (size_t i = 0; i < size; i++)
        snprintf(digits + 2 * i, 3, "%02x", ((const uint8_t *) bytes)[i]);
}

static void convert_utf16(struct vmi_writer *text, const char *charset)
{
    iconv_t converter = iconv_open(charset, "UTF-16");
    if ((intptr_t) converter == -1)
        return;
    size_t left = text->size, room = 2 * left;
    char *from = (char *) text->bytes, *converted = vmi_allocate(room), *to = converted;
    if (iconv(converter, &from, &left, &to, &room) == 0) {
        explicit_bzero(text->bytes, text->size);
        text->size = 0;
        vmi_write_raw(text, converted, (size_t) (to - converted));
    }
    explicit_bzero(converted, (size_t) (to - converted));
    free(converted);
    iconv_close(converter);
}

int vmi_text_read(FILE *file, size_t limit, const char *charset, struct vmi_writer *text)
{
    for (int byte; text->size <= limit && (byte = getc(file)) != EOF;)
        vmi_write_u8(text, (uint8_t) byte);
    if (ferror(file) || text->size > limit)
        return ferror(file) ? errno : EFBIG;
    if (text->size >= 2 && text->bytes[0] + text->bytes[1] == 0xff + 0xfe)
        convert_utf16(text, charset);
    /* Files that were joined have a mark at the start of each part. */
    size_t kept = 0, mark = strlen(BYTE_ORDER_MARK);
    for (size_t i = 0; i < text->size;)
        if ((kept == 0 || text->bytes[kept - 1] == '\n' || text->bytes[kept - 1] == '\r') &&
            text->size - i >= mark && memcmp(text->bytes + i, BYTE_ORDER_MARK, mark) == 0)
            i += mark;
        else
            text->bytes[kept++] = text->bytes[i++];
    text->size = kept;
    vmi_write_u8(text, 0);
    text->size--;
    return 0;
}
