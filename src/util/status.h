/* The result of every call that can fail, and the text that goes with a failure. */
#ifndef VMI_UTIL_STATUS_H
#define VMI_UTIL_STATUS_H

typedef enum {
    VMI_OK = 0,
    VMI_BUSY,        /* nothing was done; try again later */
    VMI_PENDING,     /* started; a callback follows */
    VMI_UNSUPPORTED, /* this way does not work here; take another */
    VMI_NOT_FOUND,
    VMI_INVALID, /* bad input from a user or a peer */
    VMI_REFUSED, /* the other side said no */
    VMI_CLOSED,
    VMI_TIMEOUT,
    VMI_FAILED,
} vmi_status;

/* A sentence for the user, written where the cause is known and printed by the caller. */
struct vmi_error {
    char text[1024];
};

/* Fills error, which may be NULL. The arguments may include error->text itself. */
void vmi_error_set(struct vmi_error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Fills error and yields status. A macro, so that analysers see which status comes back. */
#define vmi_fail(error, status, ...) (vmi_error_set(error, __VA_ARGS__), (status))

/* strerror's text, which also names the limit where one was reached. */
struct vmi_cause {
    char text[128];
};
struct vmi_cause vmi_cause_of(int error_number);

#endif
