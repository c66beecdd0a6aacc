/* Attribute keys and their callbacks. */
#include "abi/entry.h"
#include "abi/handles.h"
#include "abi/values.h"
#include "util/log.h"
#include "util/memory.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>

typedef int copy_function(vmi_abi_handle object, int keyval, void *state, void *value, void *copy,
                          int *is_copied);
typedef int delete_function(vmi_abi_handle object, int keyval, void *value, void *state);
/* The three kinds of object are all integers natively. */
typedef __typeof__(MPI_Comm_create_keyval) create_function;

#define DUP_FN ((copy_function *) 1)

struct key {
    int keyval;
    copy_function *copy;
    delete_function *discard;
    void *state;
    vmi_abi_handle (*convert_object)(int native);
};

/* A freed key lives on in its attributes. It is known to be dead when its number is given out
 * again. */
static void *keys;
static pthread_mutex_t keys_lock = PTHREAD_MUTEX_INITIALIZER;

static int compare_keys(const void *a, const void *b)
{
    const struct key *left = a, *right = b;
    return (left->keyval > right->keyval) - (left->keyval < right->keyval);
}

static void replace_dead_key(struct key *key)
{
    pthread_mutex_lock(&keys_lock);
    struct key **place = tsearch(key, &keys, compare_keys);
    if (!place)
        vmi_fatal("out of memory for an attribute key");
    if (*place != key) {
        free(*place);
        *place = key;
    }
    pthread_mutex_unlock(&keys_lock);
}

static int on_copy(int object, int keyval, void *state, void *value, void *copy, int *is_copied)
{
    const struct key *key = state;
    if (key->copy != DUP_FN)
        return vmi_abi_error_in(
            key->copy(key->convert_object(object), keyval, key->state, value, copy, is_copied));
    *(void **) copy = value;
    *is_copied = 1;
    return MPI_SUCCESS;
}

static int on_delete(int object, int keyval, void *value, void *state)
{
    const struct key *key = state;
    return vmi_abi_error_in(key->discard(key->convert_object(object), keyval, value, key->state));
}

static int create_key(create_function *create, struct key wanted, int *keyval)
{
    struct key *key = vmi_duplicate(&wanted, sizeof wanted);
    int error = create(key->copy ? on_copy : NULL, key->discard ? on_delete : NULL,
                       keyval ? &key->keyval : NULL, key);
    if (error || !keyval) {
        free(key);
        return vmi_abi_error_out(error);
    }
    *keyval = key->keyval;
    replace_dead_key(key);
    return MPI_SUCCESS;
}

#define CREATOR(name, kind)                                                                        \
    VMI_ABI_FUNCTION(int, name,                                                                    \
                     (copy_function * copy, delete_function * discard, int *keyval, void *state))  \
    {                                                                                              \
        return create_key(MPI_##name, (struct key){0, copy, discard, state, vmi_abi_##kind##_out}, \
                          keyval);                                                                 \
    }

CREATOR(Comm_create_keyval, comm)
CREATOR(Keyval_create, comm)
CREATOR(Type_create_keyval, datatype)
CREATOR(Win_create_keyval, win)
