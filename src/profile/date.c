#include "profile/date.h"

#include "util/base.h"
#include "util/options.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MINUTE = 60, HOUR = 3600, DAY = 86400, NUMBER_LIMIT = 3, TEXT_LIMIT = 100 };

static const char *const months[] = {"january",   "february", "march",    "april",
                                     "may",       "june",     "july",     "august",
                                     "september", "october",  "november", "december"};
static const char *const weekdays[] = {"sunday",   "monday", "tuesday", "wednesday",
                                       "thursday", "friday", "saturday"};

/* What a text holds, before any of its numbers is called the day or the year. */
struct pieces {
    int numbers[NUMBER_LIMIT], digits[NUMBER_LIMIT], count;
    int month;    /* from its name; 0 if none */
    int weekday;  /* -1 if none */
    int days_ago; /* today or yesterday; -1 if neither */
    int hour, minute, second;
    int precision; /* in seconds; 0 if there is no time */
    bool has_zone;
    int zone; /* seconds east */
};

static const char *read_number(const char *text, int *number)
{
    *number = 0;
    for (int digits = 0; digits < 8 && isdigit((unsigned char) *text); digits++)
        *number = *number * 10 + *text++ - '0';
    return text;
}

static int index_by_prefix(const char *const *names, int count, const char *word, size_t length)
{
    for (int i = 0; i < count && length >= 3; i++)
        if (strncmp(names[i], word, length) == 0)
            return i;
    return -1;
}

static const char *read_zone(const char *text, struct pieces *pieces)
{
    const char *sign = text + strspn(text, " ");
    if (strncmp(sign, "utc", 3) == 0 || strncmp(sign, "gmt", 3) == 0)
        sign += 3;
    if ((*sign != '+' && *sign != '-') || !isdigit((unsigned char) sign[1]))
        return text;
    int hours = 0, minutes = 0;
    text = read_number(sign + 1, &hours);
    if (*text == ':') {
        text = read_number(text + 1, &minutes);
    } else if (text - sign == 5) {
        minutes = hours % 100;
        hours /= 100;
    }
    if (hours > 14 || minutes > 59)
        return NULL;
    pieces->has_zone = true;
    pieces->zone = (*sign == '-' ? -1 : 1) * (hours * HOUR + minutes * MINUTE);
    return text;
}

static bool is_half_of_day(const char *text)
{
    text += strspn(text, " ");
    return strncmp(text, "am", 2) == 0 || strncmp(text, "pm", 2) == 0;
}

/* The readers return what follows, or NULL for nonsense. */
static const char *read_time(const char *text, struct pieces *pieces)
{
    if (pieces->precision)
        return NULL;
    text = read_number(text, &pieces->hour);
    pieces->precision = HOUR;
    for (int *field = &pieces->minute; *text == ':' && pieces->precision > 1;
         field = &pieces->second) {
        if (strspn(text + 1, "0123456789") != 2)
            return NULL;
        text = read_number(text + 1, field);
        pieces->precision /= 60;
    }
    if (*text == '.' && pieces->precision == 1)
        text += 1 + strspn(text + 1, "0123456789");
    if (is_half_of_day(text)) {
        text += strspn(text, " ");
        if (pieces->hour < 1 || pieces->hour > 12)
            return NULL;
        pieces->hour = pieces->hour % 12 + (*text == 'p' ? 12 : 0);
        text += 2;
    }
    if (pieces->hour > 23 || pieces->minute > 59 || pieces->second > 59)
        return NULL;
    return read_zone(text, pieces);
}

static const char *read_digits(const char *text, struct pieces *pieces)
{
    int digits = (int) strspn(text, "0123456789"), number = 0;
    if (text[digits] == ':' || is_half_of_day(text + digits))
        return read_time(text, pieces);
    read_number(text, &number);
    if (digits == 8 && pieces->count == 0) {
        const int parts[] = {number / 10000, number / 100 % 100, number % 100};
        memcpy(pieces->numbers, parts, sizeof parts);
        pieces->digits[0] = 4;
        pieces->count = 3;
        return text + digits;
    }
    if (pieces->count == NUMBER_LIMIT || digits == 3 || digits > 4)
        return NULL;
    pieces->numbers[pieces->count] = number;
    pieces->digits[pieces->count++] = digits;
    return text + digits;
}

static const char *read_word(const char *text, struct pieces *pieces)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz");
    int month = index_by_prefix(months, VMI_COUNT_OF(months), text, length);
    int weekday = index_by_prefix(weekdays, VMI_COUNT_OF(weekdays), text, length);
    int days_ago = vmi_word_index("today yesterday", text, length, false);
    if (month >= 0 && !pieces->month)
        pieces->month = month + 1;
    else if (weekday >= 0)
        pieces->weekday = weekday;
    else if (days_ago >= 0)
        pieces->days_ago = days_ago;
    else if (vmi_word_index("z utc gmt", text, length, false) >= 0)
        pieces->has_zone = true;
    else if (vmi_word_index("t at of st nd rd th", text, length, false) < 0)
        return NULL;
    return text + length;
}

static bool read_pieces(const char *text, struct pieces *pieces)
{
    *pieces = (struct pieces){.weekday = -1, .days_ago = -1};
    while (text && *(text += strspn(text, " ,./-_")))
        text = isdigit((unsigned char) *text) ? read_digits(text, pieces) : read_word(text, pieces);
    return text != NULL;
}

/* The day or the month is 0 where the text names a whole month or year. */
struct day {
    int year, month, day;
};

static vmi_status order_day_and_month(int first, int second, struct day *day,
                                      struct vmi_error *cause)
{
    if (first != second && first >= 1 && first <= 12 && second >= 1 && second <= 12)
        return vmi_fail(cause, VMI_INVALID,
                        "is ambiguous: it may be %04d-%02d-%02d or %04d-%02d-%02d. Write one of "
                        "those",
                        day->year, first, second, day->year, second, first);
    day->month = VMI_MIN(first, second);
    day->day = VMI_MAX(first, second);
    return VMI_OK;
}

static vmi_status name_the_numbers(const struct pieces *pieces, const struct tm *today,
                                   struct day *day, struct vmi_error *cause)
{
    int small[NUMBER_LIMIT] = {0}, count = 0, years = 0;
    *day = (struct day){today->tm_year + 1900, pieces->month, 0};
    for (int i = 0; i < pieces->count; i++) {
        bool is_year = pieces->digits[i] == 4;
        years += is_year;
        *(is_year ? &day->year : &small[count++]) = pieces->numbers[i];
        if (pieces->numbers[i] == 0)
            return VMI_INVALID;
    }
    int parts = count + (pieces->month != 0);
    if (parts == 3 && years == 0)
        return vmi_fail(cause, VMI_INVALID,
                        "is ambiguous: none of its numbers is plainly the year. Write the year "
                        "with four digits");
    if (years > 1 || parts > 2 || (years == 0 && parts < 2 && !pieces->month))
        return VMI_INVALID;
    if (pieces->month) {
        day->day = small[0];
    } else if (count < 2 || pieces->digits[0] == 4) {
        day->month = small[0];
        day->day = small[1];
    } else if (order_day_and_month(small[0], small[1], day, cause) != VMI_OK) {
        return VMI_INVALID;
    }
    /* Profiles lie in the past. */
    if (years == 0 && day->month * 32 + day->day > (today->tm_mon + 1) * 32 + today->tm_mday)
        day->year--;
    return VMI_OK;
}

static vmi_status find_day(const struct pieces *pieces, time_t now, struct day *day,
                           struct vmi_error *cause)
{
    struct tm today;
    localtime_r(&now, &today);
    if (pieces->count || pieces->month)
        return pieces->days_ago < 0 ? name_the_numbers(pieces, &today, day, cause) : VMI_INVALID;
    if (pieces->days_ago >= 0)
        today.tm_mday -= pieces->days_ago;
    else if (pieces->weekday >= 0)
        today.tm_mday -= (today.tm_wday - pieces->weekday + 7) % 7;
    else if (!pieces->precision)
        return VMI_INVALID;
    timegm(&today);
    *day = (struct day){today.tm_year + 1900, today.tm_mon + 1, today.tm_mday};
    return VMI_OK;
}

static time_t seconds_of(struct tm time, const struct pieces *pieces)
{
    time.tm_isdst = -1;
    return pieces->has_zone ? timegm(&time) - pieces->zone : mktime(&time);
}

/* When clocks go back, an hour comes twice. */
static bool comes_twice(time_t moment)
{
    const time_t earlier = moment - HOUR, later = moment + HOUR;
    struct tm then, before, after;
    localtime_r(&moment, &then);
    localtime_r(&earlier, &before);
    localtime_r(&later, &after);
    return before.tm_gmtoff - then.tm_gmtoff == HOUR || then.tm_gmtoff - after.tm_gmtoff == HOUR;
}

static vmi_status find_period(const struct pieces *pieces, struct day day,
                              struct vmi_period *period, struct vmi_error *cause)
{
    struct tm start = {.tm_year = day.year - 1900,
                       .tm_mon = VMI_MAX(day.month, 1) - 1,
                       .tm_mday = VMI_MAX(day.day, 1),
                       .tm_hour = pieces->hour,
                       .tm_min = pieces->minute,
                       .tm_sec = pieces->second};
    struct tm end = start;
    timegm(&end);
    if (end.tm_mon != start.tm_mon || end.tm_mday != start.tm_mday)
        return vmi_fail(cause, VMI_INVALID, "is a day that no calendar has");
    if (pieces->precision && !day.day)
        return VMI_INVALID;
    end.tm_mday += day.day != 0;
    end.tm_mon += !day.day && day.month;
    end.tm_year += !day.month;
    period->from = seconds_of(start, pieces);
    period->until = pieces->precision ? period->from + pieces->precision : seconds_of(end, pieces);
    if (pieces->precision && !pieces->has_zone && comes_twice(period->from))
        return vmi_fail(cause, VMI_INVALID,
                        "is ambiguous: the clocks went back, so that time came twice. Add the "
                        "zone's offset, such as +01:00");
    return VMI_OK;
}

/* now, @SECONDS, or "3 days ago". */
static bool read_moment(const char *text, time_t now, time_t *moment)
{
    static const time_t lengths[] = {1, MINUTE, HOUR, DAY, 7L * DAY, 30L * DAY, 365L * DAY};
    uint64_t seconds = (uint64_t) now;
    if (strcmp(text, "now") == 0 ||
        (*text == '@' && vmi_parse_count(text + 1, 0, UINT32_MAX, &seconds, NULL) == VMI_OK)) {
        *moment = (time_t) seconds;
        return true;
    }
    int count = 0;
    const char *word = read_number(text, &count);
    bool has_count = word != text;
    word += strspn(word, " ");
    size_t length = strcspn(word, " ");
    if (!has_count || !length || strcmp(word + length, " ago") != 0)
        return false;
    int unit = vmi_word_index("second minute hour day week month year", word,
                              length - (word[length - 1] == 's'), false);
    if (unit >= 0)
        *moment = VMI_MAX(now - count * lengths[unit], 0);
    return unit >= 0;
}

vmi_status vmi_date_parse(const char *text, time_t now, struct vmi_period *period,
                          struct vmi_error *error)
{
    char lower[TEXT_LIMIT];
    bool fits = snprintf(lower, sizeof lower, "%s", text + strspn(text, " ")) < TEXT_LIMIT;
    for (char *letter = lower; *letter; letter++)
        *letter = (char) tolower((unsigned char) *letter);
    tzset();
    if (read_moment(lower, now, &period->from)) {
        period->until = period->from + 1;
        return VMI_OK;
    }
    struct vmi_error cause = {"is not a date; write it as 2026-03-25, \"25 Mar 2026 14:30\", "
                              "yesterday or \"3 days ago\""};
    struct pieces pieces;
    struct day day;
    if (fits && read_pieces(lower, &pieces) && find_day(&pieces, now, &day, &cause) == VMI_OK &&
        find_period(&pieces, day, period, &cause) == VMI_OK)
        return VMI_OK;
    return vmi_fail(error, VMI_INVALID, "\"%.200s\" %s", text, cause.text);
}

struct vmi_date_text vmi_date_text(int64_t microseconds)
{
    const time_t seconds = (time_t) (microseconds / 1000000);
    struct vmi_date_text date = {""};
    struct tm local;
    size_t length = localtime_r(&seconds, &local)
                        ? strftime(date.text, sizeof date.text - 1, "%FT%T%z", &local)
                        : 0;
    if (length > 2) {
        memmove(date.text + length - 1, date.text + length - 2, 3);
        date.text[length - 2] = ':';
    }
    return date;
}
