#include "netmod/ch4/waiting_call.h"

#include "netmod/ch4/p2p/shortcuts.h"

#include <dlfcn.h>
#include <unwind.h>

/* The linker puts this library's code between its header and its dynamic section. */
extern const char library_start[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));
extern const char library_end[] __asm__("_DYNAMIC") __attribute__((visibility("hidden")));

enum { FUNCTION_LIMIT = 1024 };

/* Those that have been seen on a stack, hashed by address. */
static struct function {
    uintptr_t start;
    struct vmi_waiting_call call; /* has no name unless the function is an MPI call */
} functions[FUNCTION_LIMIT];

static const char *name_at(uintptr_t start)
{
    /* These calls end in a jump, so only the functions that do their work are on the stack. */
    const struct {
        uintptr_t start;
        const char *name;
    } stand_ins[] = {
        {(uintptr_t) vmi_ch4_post_and_wait, "MPI_Recv"},
        {(uintptr_t) MPIR_Waitall, "MPI_Waitall"},
        {(uintptr_t) MPIR_Waitany, "MPI_Waitany"},
        {(uintptr_t) MPIR_Waitsome, "MPI_Waitsome"},
        {(uintptr_t) MPIR_Testall, "MPI_Testall"},
        {(uintptr_t) MPIR_Testany, "MPI_Testany"},
        {(uintptr_t) MPIR_Testsome, "MPI_Testsome"},
    };
    for (size_t i = 0; i < VMI_COUNT_OF(stand_ins); i++)
        if (stand_ins[i].start == start)
            return stand_ins[i].name;
    Dl_info symbol;
    if (!dladdr(library_start + (start - (uintptr_t) library_start), &symbol) || !symbol.dli_sname)
        return NULL;
    const char *name = symbol.dli_sname + (*symbol.dli_sname == 'P');
    return strncmp(name, "MPI_", strlen("MPI_")) == 0 ? name : NULL;
}

static enum vmi_awaited awaited_in(const char *name)
{
    if (strcasestr(name, "probe"))
        return VMI_AWAITS_PROBE;
    if (strcasestr(name, "send") && !strstr(name, "recv"))
        return VMI_AWAITS_SEND;
    bool ends_epoch = strstr(name, "_flush") || strstr(name, "lock") || strstr(name, "_complete") ||
                      strstr(name, "_wait");
    return strstr(name, "_Win_") && ends_epoch ? VMI_AWAITS_TARGET : VMI_AWAITS_ANYTHING;
}

/* NULL if the table is full. */
static const struct function *function_at(uintptr_t start)
{
    for (size_t step = 0; step < FUNCTION_LIMIT; step++) {
        struct function *function = &functions[(start / 16 + step) % FUNCTION_LIMIT];
        if (function->start == 0) {
            const char *name = name_at(start);
            *function = (struct function){start, {name, name ? awaited_in(name) : 0}};
        }
        if (function->start == start)
            return function;
    }
    return NULL;
}

/* The outermost call counts, since ROMIO makes others. The application's frames are left alone. */
static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *frame, void *call)
{
    uintptr_t start = _Unwind_GetRegionStart(frame);
    if (start < (uintptr_t) library_start || start >= (uintptr_t) library_end)
        return _URC_END_OF_STACK;
    const struct function *function = function_at(start);
    if (function && function->call.name)
        *(struct vmi_waiting_call *) call = function->call;
    return _URC_NO_REASON;
}

struct vmi_waiting_call vmi_ch4_waiting_call(void)
{
    struct vmi_waiting_call call = {VMI_OTHER_CALL, VMI_AWAITS_ANYTHING};
    _Unwind_Backtrace(visit_frame, &call);
    return call;
}
