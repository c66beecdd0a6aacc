/* A caller's buffer as plans see it: one stream of packed bytes, however it lies in memory. */
#ifndef VMI_COLL_STREAM_H
#define VMI_COLL_STREAM_H

#include <stdint.h>
#include <string.h>

struct vmi_coll_stream;

struct vmi_coll_stream_ops {
    /* Where the bytes are, or NULL if they are not in one piece. */
    char *(*locate)(const struct vmi_coll_stream *stream, uint64_t offset, uint64_t length);
    void (*read)(const struct vmi_coll_stream *stream, uint64_t offset, uint64_t length, void *to);
    void (*write)(const struct vmi_coll_stream *stream, uint64_t offset, uint64_t length,
                  const void *from);
};

struct vmi_coll_stream {
    char *base;
    const struct vmi_coll_stream_ops *ops; /* NULL where the whole stream lies at base */
};

/* target = left (op) right, on whole packed elements. The target may be either operand. */
struct vmi_reducer {
    void (*apply)(const struct vmi_reducer *reducer, const void *left, const void *right,
                  void *target, uint64_t length);
};

static inline char *vmi_coll_stream_locate(const struct vmi_coll_stream *stream, uint64_t offset,
                                           uint64_t length)
{
    return stream->ops ? stream->ops->locate(stream, offset, length) : stream->base + offset;
}

/* NOLINTBEGIN(clang-analyzer-core.NonNullParamChecker): a stream without ops has a base */
static inline void vmi_coll_stream_read(const struct vmi_coll_stream *stream, uint64_t offset,
                                        uint64_t length, void *to)
{
    if (stream->ops)
        stream->ops->read(stream, offset, length, to);
    else
        memcpy(to, stream->base + offset, length);
}

static inline void vmi_coll_stream_write(const struct vmi_coll_stream *stream, uint64_t offset,
                                         uint64_t length, const void *from)
{
    if (stream->ops)
        stream->ops->write(stream, offset, length, from);
    else
        memcpy(stream->base + offset, from, length);
}
/* NOLINTEND(clang-analyzer-core.NonNullParamChecker) */

#endif
