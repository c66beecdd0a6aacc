/* The registration cache on other hosts: one with a GPU, one with an older arm64 kernel, and in
 * containers. access and ioctl play the first two. Each scene needs a process of its own. */
#include "../unit.h"

#include "netmod/device/registration/cache.h"
#include "util/memory.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define BLOCK (64 * VMI_KIB)
#define CHECK(condition) ((condition) ? (void) 0 : give_up(#condition))

enum { SKIPPED = 77 };

static bool has_gpu, lacks_write_protection;
static const char *program;
static struct vmi_counters counters;
static size_t pinned;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int access(const char *path, int mode)
{
    if (strcmp(path, "/dev/nvidiactl") == 0)
        return has_gpu ? 0 : -1;
    return faccessat(AT_FDCWD, path, mode, 0);
}

int ioctl(int descriptor, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    int result = (int) syscall(SYS_ioctl, descriptor, request, argument);
    if (request == UFFDIO_API && lacks_write_protection)
        ((struct uffdio_api *) argument)->features &= ~(uint64_t) UFFD_FEATURE_PAGEFAULT_FLAG_WP;
    return result;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static _Noreturn void give_up(const char *condition)
{
    (void) fprintf(stderr, "not so: %s\n", condition);
    _exit(1);
}

static void *pin(VMI_UNUSED void *context, void *memory, VMI_UNUSED size_t size,
                 VMI_UNUSED enum vmi_access rights)
{
    pinned++;
    return memory;
}

static void unpin(VMI_UNUSED void *context, VMI_UNUSED void *handle)
{
    pinned--;
}

static struct vmi_cache *make_cache(void)
{
    return vmi_cache_create(&(struct vmi_registrar){NULL, pin, unpin}, 4 * BLOCK, &counters);
}

static bool keeps_a_block(struct vmi_cache *cache)
{
    static void *block;
    if (!block)
        block = mmap(NULL, BLOCK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    vmi_cache_release(cache, vmi_cache_acquire(cache, block, BLOCK, false));
    return pinned > 0;
}

/* NVIDIA's driver refuses these. */
static bool any_mapping_is_watched(void)
{
    FILE *mappings = fopen("/proc/self/smaps", "re");
    CHECK(mappings);
    bool found = false;
    for (char line[256]; fgets(line, sizeof line, mappings);)
        found |= strncmp(line, "VmFlags:", strlen("VmFlags:")) == 0 && strstr(line, " uw");
    (void) fclose(mappings);
    return found;
}

static void load_gpu_code(void)
{
    char *path =
        vmi_text_format("%.*s/gpu_code.so", (int) (strrchr(program, '/') - program), program);
    CHECK(dlopen(path, RTLD_NOW));
    free(path);
}

static void need_watches(void)
{
    struct vmi_memory_watch watch;
    if (vmi_watch_start(&watch, NULL) != VMI_OK || vmi_pinning_limit() < 2 * BLOCK)
        _exit(SKIPPED);
}

static void a_program_with_gpu_code_has_no_memory_watched(void)
{
    need_watches();
    has_gpu = true;
    load_gpu_code();
    CHECK(!keeps_a_block(make_cache()));
    CHECK(!any_mapping_is_watched());
}

static void memory_is_let_go_when_gpu_code_is_loaded_later(void)
{
    need_watches();
    has_gpu = true;
    struct vmi_cache *cache = make_cache();
    CHECK(keeps_a_block(cache) && any_mapping_is_watched());
    load_gpu_code();
    CHECK(!keeps_a_block(cache) && !keeps_a_block(cache));
    CHECK(!any_mapping_is_watched());
}

static void gpu_code_costs_nothing_on_a_host_with_no_gpu(void)
{
    need_watches();
    load_gpu_code();
    CHECK(keeps_a_block(make_cache()));
}

static void an_older_arm64_kernel_caches_nothing_and_is_named(void)
{
    if (syscall(SYS_userfaultfd, O_CLOEXEC | 1 /* UFFD_USER_MODE_ONLY */) < 0)
        _exit(SKIPPED);
    lacks_write_protection = true;
    struct vmi_memory_watch watch;
    struct vmi_error error;
    CHECK(vmi_watch_start(&watch, &error) == VMI_UNSUPPORTED);
    CHECK(strstr(error.text, "arm64 has it from Linux 6.10"));
    CHECK(!keeps_a_block(make_cache()));
}

/* The kernel makes the same check for this as for an adapter. */
static bool may_lock_past_a_low_limit(void)
{
    CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){BLOCK, BLOCK}) == 0);
    return mmap(NULL, 2 * BLOCK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0) !=
           MAP_FAILED;
}

static void ulimit_binds_only_without_cap_ipc_lock(void)
{
    if (!may_lock_past_a_low_limit())
        _exit(SKIPPED);
    CHECK(vmi_pinning_limit() == SIZE_MAX);
    struct __user_cap_header_struct self = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    CHECK(syscall(SYS_capset, &self, none) == 0);
    CHECK(vmi_pinning_limit() == BLOCK);
}

static void the_capability_does_not_count_in_a_user_namespace(void)
{
    if (unshare(CLONE_NEWUSER) != 0)
        _exit(SKIPPED);
    CHECK(!may_lock_past_a_low_limit());
    CHECK(vmi_pinning_limit() == BLOCK);
}

static void run_in_a_child(void **scene)
{
    pid_t child = fork();
    if (child == 0) {
        ((void (*)(void)) * scene)();
        _exit(0);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED)
        skip();
    assert_int_equal(status, 0);
}

int main(VMI_UNUSED int argc, char **argv)
{
#define SCENE(scene)                                                                               \
    {                                                                                              \
#scene, run_in_a_child, .initial_state = (void *) (scene)                                  \
    }
    const struct CMUnitTest tests[] = {
        SCENE(a_program_with_gpu_code_has_no_memory_watched),
        SCENE(memory_is_let_go_when_gpu_code_is_loaded_later),
        SCENE(gpu_code_costs_nothing_on_a_host_with_no_gpu),
        SCENE(an_older_arm64_kernel_caches_nothing_and_is_named),
        SCENE(ulimit_binds_only_without_cap_ipc_lock),
        SCENE(the_capability_does_not_count_in_a_user_namespace),
    };
    program = argv[0];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
