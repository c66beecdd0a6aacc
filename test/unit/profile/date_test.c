#include "profile/date.h"

#include "../unit.h"
#include "util/base.h"

#include <stdlib.h>
#include <string.h>

enum { HOUR = 3600, DAY = 24 * HOUR };

/* Friday 2026-03-27, at noon in central Europe. */
static const time_t now = 1774609200;

static void dates_are_read_as_people_write_them(void **state VMI_UNUSED)
{
    const struct {
        const char *text, *from;
        int seconds;
    } cases[] = {
        {"2026-03-04", "2026-03-04T00:00:00+01:00", DAY},
        {"2026/3/4", "2026-03-04T00:00:00+01:00", DAY},
        {"20260304", "2026-03-04T00:00:00+01:00", DAY},
        {"4 Mar 2026", "2026-03-04T00:00:00+01:00", DAY},
        {"04-MAR-2026", "2026-03-04T00:00:00+01:00", DAY},
        {"Wednesday, March 4th, 2026", "2026-03-04T00:00:00+01:00", DAY},
        {"25.03.2026", "2026-03-25T00:00:00+01:00", DAY},
        {"3/25/2026 2:30 PM", "2026-03-25T14:30:00+01:00", 60},
        {"3/3/2026 12am", "2026-03-03T00:00:00+01:00", HOUR},
        {"2026-03-04T10:20:30.5Z", "2026-03-04T11:20:30+01:00", 1},
        {"2026-03-04 10:20:30 -0500", "2026-03-04T16:20:30+01:00", 1},
        {"2026-03-04T10:20:30+05:30", "2026-03-04T05:50:30+01:00", 1},
        {"Wed Mar  4 10:20:30 UTC 2026", "2026-03-04T11:20:30+01:00", 1},
        {"2026-03-29", "2026-03-29T00:00:00+01:00", 23 * HOUR},
        {"2026-02", "2026-02-01T00:00:00+01:00", 28 * DAY},
        {"Sept 2025", "2025-09-01T00:00:00+02:00", 30 * DAY},
        {"2025", "2025-01-01T00:00:00+01:00", 365 * DAY},
        {"Dec 24", "2025-12-24T00:00:00+01:00", DAY},
        {"today", "2026-03-27T00:00:00+01:00", DAY},
        {"Yesterday 9:05", "2026-03-26T09:05:00+01:00", 60},
        {"monday", "2026-03-23T00:00:00+01:00", DAY},
        {"now", "2026-03-27T12:00:00+01:00", 1},
        {"2 weeks ago", "2026-03-13T12:00:00+01:00", 1},
        {"@86400", "1970-01-02T01:00:00+01:00", 1},
    };
    for (size_t i = 0; i < VMI_COUNT_OF(cases); i++) {
        struct vmi_period period;
        struct vmi_error error;
        if (vmi_date_parse(cases[i].text, now, &period, &error) != VMI_OK)
            fail_msg("%s", error.text);
        assert_string_equal(vmi_date_text(period.from * 1000000).text, cases[i].from);
        assert_int_equal(period.until - period.from, cases[i].seconds);
    }
}

static void ambiguous_or_impossible_date_is_refused_with_the_reason(void **state VMI_UNUSED)
{
    const char *const cases[][2] = {
        {"03/04/2026", "may be 2026-03-04 or 2026-04-03"},
        {"3.4.2026", "ambiguous"},
        {"03/04/05", "four digits"},
        {"25 Mar 26", "four digits"},
        {"2026-10-25 02:30", "came twice"},
        {"2026-02-30", "no calendar"},
        {"2026-13-01", "no calendar"},
        {"2026-03-04 25:00", "not a date"},
        {"2026-03-04 10:20 EST", "not a date"},
        {"2026-00-04", "not a date"},
        {"soon", "not a date"},
        {"7", "not a date"},
        {"", "not a date"},
    };
    for (size_t i = 0; i < VMI_COUNT_OF(cases); i++) {
        struct vmi_period period;
        struct vmi_error error = {""};
        if (vmi_date_parse(cases[i][0], now, &period, &error) != VMI_INVALID ||
            !strstr(error.text, cases[i][1]))
            fail_msg("%s gave: %s", cases[i][0], error.text);
    }
}

int main(void)
{
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dates_are_read_as_people_write_them),
        cmocka_unit_test(ambiguous_or_impossible_date_is_refused_with_the_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
