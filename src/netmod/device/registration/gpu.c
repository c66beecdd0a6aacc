#include "netmod/device/registration/gpu.h"

#include "util/base.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

bool vmi_gpu_may_use_heap(void)
{
    if (access("/dev/nvidiactl", F_OK) != 0)
        return false;
    /* The first use of a GPU loads this module, so it may be missing yet. */
    char is_disabled = 'N';
    int file = open("/sys/module/nvidia_uvm/parameters/uvm_disable_hmm", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return true;
    bool was_read = read(file, &is_disabled, 1) == 1;
    close(file);
    return !was_read || is_disabled != 'Y';
}

/* Those of nvcc and NVIDIA's other compilers, of Clang and of GCC. The libraries that a program
 * links would not tell: nvcc puts its runtime inside, and that loads the driver's on first use. */
static bool names_gpu_section(int file)
{
    static const char *const sections[] = {".nv_fatbin", ".llvm.offloading", ".gnu.offload_funcs"};
    ElfW(Ehdr) header;
    ElfW(Shdr) table;
    char names[8192];
    if (pread(file, &header, sizeof header, 0) != sizeof header ||
        pread(file, &table, sizeof table,
              (off_t) (header.e_shoff + header.e_shstrndx * sizeof table)) != sizeof table)
        return false;
    ssize_t size =
        pread(file, names, VMI_MIN(sizeof names, table.sh_size), (off_t) table.sh_offset);
    for (size_t i = 0; size > 0 && i < VMI_COUNT_OF(sections); i++)
        if (memmem(names, (size_t) size, sections[i], strlen(sections[i]) + 1))
            return true;
    return false;
}

static int holds_gpu_code(struct dl_phdr_info *object, VMI_UNUSED size_t size,
                          VMI_UNUSED void *context)
{
    /* UCX loads its modules for GPUs into every program. */
    if (strstr(object->dlpi_name, "/libuct_"))
        return false;
    int file =
        open(*object->dlpi_name ? object->dlpi_name : "/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool holds = names_gpu_section(file);
    close(file);
    return holds;
}

static int count_loads(struct dl_phdr_info *object, VMI_UNUSED size_t size, void *loads)
{
    *(unsigned long long *) loads = object->dlpi_adds;
    return true;
}

bool vmi_gpu_code_is_loaded(unsigned long long *loads_seen)
{
    unsigned long long loads = 0;
    dl_iterate_phdr(count_loads, &loads);
    if (loads == *loads_seen)
        return false;
    if (dl_iterate_phdr(holds_gpu_code, NULL))
        return true;
    *loads_seen = loads;
    return false;
}
