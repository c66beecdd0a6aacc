#include "launch/mpirun/parser.h"

#include "util/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

_Noreturn void reject(const struct parser *parser, const char *reason)
{
    const char *names = parser->match.option->names;
    vmi_usage_error(&parser->command, "-%.*s: %s", (int) strcspn(names, " "), names, reason);
}

uint64_t count_of(const struct parser *parser, uint64_t least, uint64_t most)
{
    uint64_t count = 0;
    struct vmi_error error;
    if (vmi_parse_count(parser->match.values[0], least, most, &count, &error) != VMI_OK)
        reject(parser, error.text);
    return count;
}

int keyword_of(const struct parser *parser, const char *word, const char *words)
{
    struct vmi_error error;
    int index = vmi_parse_keyword(word, words, &error);
    if (index < 0)
        reject(parser, error.text);
    return index;
}

const char *text_of(const struct parser *parser)
{
    const char *value = parser->match.values[0];
    if (value[strspn(value, " \t")] == '\0')
        reject(parser, vmi_text_format("needs %s", parser->match.option->arguments));
    return value;
}

void remark(const struct parser *parser, const char *format, ...)
{
    struct vmi_error line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    if (!parser->quiet)
        fprintf(stderr, "%s: %s\n", parser->command.name, line.text);
}
