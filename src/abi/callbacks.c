/* Each kind of callback has a row of trampolines, and each trampoline serves one function of the
 * program for good. So any number of objects may share a function, and be freed while in use. */
#include "abi/callbacks.h"

#include "abi/handles.h"
#include "abi/values.h"
#include "util/log.h"

#include <stdatomic.h>

typedef _Atomic(vmi_abi_callback *) slot;

static size_t claim_slot(slot *slots, size_t count, vmi_abi_callback *callback)
{
    for (size_t i = 0; i < count; i++) {
        vmi_abi_callback *owner = NULL;
        if (atomic_compare_exchange_strong(&slots[i], &owner, callback) || owner == callback)
            return i;
    }
    vmi_fatal("the standard ABI takes at most %zu different functions as callbacks of one kind; "
              "build the program with mpicc for more",
              count);
}

/* clang-format off */
/* Call X with each octal number that has so many more digits. */
#define TIMES_8(X, n, ...) \
    X(n##0, __VA_ARGS__) X(n##1, __VA_ARGS__) X(n##2, __VA_ARGS__) X(n##3, __VA_ARGS__) \
    X(n##4, __VA_ARGS__) X(n##5, __VA_ARGS__) X(n##6, __VA_ARGS__) X(n##7, __VA_ARGS__)
#define TIMES_64(X, n, ...) \
    TIMES_8(X, n##0, __VA_ARGS__) TIMES_8(X, n##1, __VA_ARGS__) TIMES_8(X, n##2, __VA_ARGS__) \
    TIMES_8(X, n##3, __VA_ARGS__) TIMES_8(X, n##4, __VA_ARGS__) TIMES_8(X, n##5, __VA_ARGS__) \
    TIMES_8(X, n##6, __VA_ARGS__) TIMES_8(X, n##7, __VA_ARGS__)
#define TIMES_256(X, n, ...) \
    TIMES_64(X, n##0, __VA_ARGS__) TIMES_64(X, n##1, __VA_ARGS__) \
    TIMES_64(X, n##2, __VA_ARGS__) TIMES_64(X, n##3, __VA_ARGS__)

#define TRAMPOLINE(n, kind, parameters, ...) \
    static void kind##_##n parameters { call_##kind(kind##_slots[n], __VA_ARGS__); }
#define ADDRESS(n, kind) kind##_##n,

/* Defines vmi_abi_kind_in. Its trampolines pass their slot and the named arguments to call_kind. */
#define CALLBACKS(kind, type, count, parameters, ...) \
    static slot kind##_slots[count]; \
    TIMES_##count(TRAMPOLINE, 0, kind, parameters, __VA_ARGS__) \
    __typeof__(type) *vmi_abi_##kind##_in(vmi_abi_callback *callback) \
    { \
        static __typeof__(type) *const trampolines[] = {TIMES_##count(ADDRESS, 0, kind)}; \
        return callback ? trampolines[claim_slot(kind##_slots, count, callback)] : NULL; \
    }

#define REDUCTIONS(kind, type, count_type) \
    VMI_NOINLINE static void call_##kind(vmi_abi_callback *callback, void *in, void *in_out, \
                                         __typeof__(count_type) *length, const MPI_Datatype *native) \
    { \
        vmi_abi_handle datatype = vmi_abi_datatype_out(*native); \
        ((void (*)(void *, void *, __typeof__(length), vmi_abi_handle *)) callback)( \
            in, in_out, length, &datatype); \
    } \
    CALLBACKS(kind, type, 256, \
              (void *in, void *in_out, __typeof__(count_type) *length, MPI_Datatype *datatype), \
              in, in_out, length, datatype)

#define HANDLERS(kind, Kind) \
    VMI_NOINLINE static void call_##kind##_handler(vmi_abi_callback *callback, MPI_##Kind native, \
                                                   int *native_error) \
    { \
        vmi_abi_handle object = vmi_abi_##kind##_out(native); \
        int error = vmi_abi_error_out(*native_error); \
        ((void (*)(vmi_abi_handle *, int *, ...)) callback)(&object, &error); \
        *native_error = vmi_abi_error_in(error); \
    } \
    CALLBACKS(kind##_handler, MPI_##Kind##_errhandler_function, 64, \
              (MPI_##Kind *object, int *error, ...), *object, error)
/* clang-format on */

REDUCTIONS(reduction, MPI_User_function, int)
REDUCTIONS(large_reduction, MPI_User_function_c, MPI_Count)
HANDLERS(comm, Comm)
HANDLERS(file, File)
HANDLERS(session, Session)
HANDLERS(win, Win)

VMI_NOINLINE static void call_event_callback(vmi_abi_callback *callback, MPI_T_event_instance event,
                                             MPI_T_event_registration registration, int safety,
                                             void *data)
{
    ((MPI_T_event_cb_function *) callback)(event, registration, vmi_abi_safety_out(safety), data);
}
CALLBACKS(event_callback, MPI_T_event_cb_function, 64,
          (MPI_T_event_instance event, MPI_T_event_registration registration,
           MPI_T_cb_safety safety, void *data),
          event, registration, safety, data)

VMI_NOINLINE static void call_free_callback(vmi_abi_callback *callback,
                                            MPI_T_event_registration registration, int safety,
                                            void *data)
{
    ((MPI_T_event_free_cb_function *) callback)(registration, vmi_abi_safety_out(safety), data);
}
CALLBACKS(free_callback, MPI_T_event_free_cb_function, 64,
          (MPI_T_event_registration registration, MPI_T_cb_safety safety, void *data), registration,
          safety, data)

VMI_NOINLINE static void call_dropped_callback(vmi_abi_callback *callback, MPI_Count count,
                                               MPI_T_event_registration registration, int source,
                                               int safety, void *data)
{
    ((MPI_T_event_dropped_cb_function *) callback)(count, registration, source,
                                                   vmi_abi_safety_out(safety), data);
}
CALLBACKS(dropped_callback, MPI_T_event_dropped_cb_function, 64,
          (MPI_Count count, MPI_T_event_registration registration, int source,
           MPI_T_cb_safety safety, void *data),
          count, registration, source, safety, data)
