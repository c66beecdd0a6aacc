#include "launch/number_list.h"

#include <ctype.h>
#include <stdlib.h>

enum { NUMBER_LIMIT = 1 << 16 };

bool vmi_number_list_parse(const char *text, hwloc_bitmap_t numbers)
{
    hwloc_bitmap_zero(numbers);
    for (char *end = NULL; isdigit((unsigned char) *text); text = end + 1) {
        unsigned long first = strtoul(text, &end, 10), last = first;
        if (end[0] == '-' && isdigit((unsigned char) end[1]))
            last = strtoul(end + 1, &end, 10);
        if (last < first || last >= NUMBER_LIMIT)
            return false;
        hwloc_bitmap_set_range(numbers, (unsigned) first, (int) last);
        if (*end != ',')
            return *end == '\0';
    }
    return false;
}
