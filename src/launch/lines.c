#include "launch/lines.h"

#include <string.h>
#include <time.h>

/* An open line that grows by this much at a time is data on its way, and no prompt. */
enum { STREAMING_BYTES = 4096 };

void vmi_lines_init(struct vmi_lines *lines,
                    void (*emit)(void *context, const void *bytes, size_t size), void *context)
{
    *lines = (struct vmi_lines){.emit = emit, .context = context};
    vmi_list_init(&lines->waiting);
}

static void show_label(const struct vmi_lines *lines, const struct vmi_line_source *source)
{
    char stamp[64];
    struct tm now;
    if (source->stamped && localtime_r(&(time_t){time(NULL)}, &now))
        lines->emit(lines->context, stamp,
                    strftime(stamp, sizeof stamp, "[%a %b %e %H:%M:%S %Y]", &now));
    lines->emit(lines->context, source->label, strlen(source->label));
}

/* Shows the first size bytes that the source holds. */
static void show(struct vmi_lines *lines, struct vmi_line_source *source, size_t size)
{
    if (lines->open && lines->open != source)
        lines->emit(lines->context, "\n", 1);
    const uint8_t *next = source->held.bytes, *end = next + size;
    for (bool continues = lines->open == source; next < end; continues = false) {
        const uint8_t *newline = source->label ? memchr(next, '\n', (size_t) (end - next)) : NULL;
        size_t length = (size_t) ((newline ? newline + 1 : end) - next);
        if (source->label && !continues)
            show_label(lines, source);
        lines->emit(lines->context, next, length);
        next += length;
    }
    lines->open = end[-1] == '\n' ? NULL : source;
    source->held.size -= size;
    source->whole = 0;
    memmove(source->held.bytes, end, source->held.size);
    if (source->held.size == 0)
        vmi_writer_free(&source->held);
}

static size_t ready_bytes(const struct vmi_lines *lines, const struct vmi_line_source *source)
{
    bool continues = lines->open == source && source->whole == 0;
    if (source->ended || continues || source->held.size - source->whole >= VMI_LINES_HUGE)
        return source->held.size;
    return source->whole;
}

static bool is_blocked(const struct vmi_lines *lines, const struct vmi_line_source *source)
{
    return lines->open && lines->open != source && !lines->open->ended;
}

/* Shows what the source has ready, if it may, and keeps it in the list if it has more to show. */
static void advance(struct vmi_lines *lines, struct vmi_line_source *source, bool force)
{
    size_t ready = ready_bytes(lines, source);
    if (ready > 0 && (force || !is_blocked(lines, source)))
        show(lines, source, ready);
    if (!source->node.next)
        vmi_list_init(&source->node);
    if (ready_bytes(lines, source) == 0 && !(source->prompts && source->held.size > 0))
        vmi_list_remove(&source->node);
    else if (vmi_list_is_empty(&source->node))
        vmi_list_append(&lines->waiting, &source->node);
}

static void advance_waiting(struct vmi_lines *lines, bool force)
{
    lines->ticks_waited = 0;
    vmi_list_for_each (node, &lines->waiting)
        advance(lines, VMI_CONTAINER_OF(node, struct vmi_line_source, node), force);
}

void vmi_lines_feed(struct vmi_lines *lines, struct vmi_line_source *source, const void *bytes,
                    size_t size)
{
    const char *newline = memrchr(bytes, '\n', size);
    if (newline)
        source->whole = source->held.size + (size_t) (newline + 1 - (const char *) bytes);
    vmi_write_raw(&source->held, bytes, size);
    bool was_open = lines->open == source;
    if (was_open && size >= STREAMING_BYTES)
        lines->ticks_waited = 0;
    advance(lines, source, source->held.size >= 4 * (size_t) VMI_LINES_HUGE);
    if (was_open && !lines->open)
        advance_waiting(lines, false);
}

void vmi_lines_end(struct vmi_lines *lines, struct vmi_line_source *source)
{
    source->ended = true;
    advance(lines, source, false);
    if (!is_blocked(lines, NULL))
        advance_waiting(lines, false);
}

bool vmi_lines_are_done_with(const struct vmi_lines *lines, const struct vmi_line_source *source)
{
    return source->ended && source->held.size == 0 && lines->open != source;
}

void vmi_lines_interrupt(struct vmi_lines *lines)
{
    advance_waiting(lines, true);
}

bool vmi_lines_need_tick(const struct vmi_lines *lines)
{
    return !vmi_list_is_empty(&lines->waiting);
}

void vmi_lines_tick(struct vmi_lines *lines)
{
    if (is_blocked(lines, NULL)) {
        if (!vmi_lines_need_tick(lines) || ++lines->ticks_waited < VMI_LINES_PATIENCE_TICKS)
            return;
        advance_waiting(lines, true);
    }
    if (!vmi_lines_need_tick(lines))
        return;
    struct vmi_line_source *source =
        VMI_CONTAINER_OF(lines->waiting.next, struct vmi_line_source, node);
    show(lines, source, source->held.size);
    vmi_list_remove(&source->node);
}
