#include "netmod/ch4/tool_variables.h"

#include "netmod/ch4/glue.h"
#include "util/config/tunables.h"

static const char CATEGORY[] = "VMI";

/* MPICH keeps pointers to both members. */
static struct setting {
    struct vmi_tunable_text name;
    unsigned long long values[VMI_LINK_CLASSES];
} settings[VMI_TUNABLES];

static struct {
    struct vmi_counters counters;
    struct vmi_tally paths[VMI_PATHS];
} latest;

void vmi_ch4_tool_variables_freeze(void)
{
    latest.counters = *vmi_engine_counters(vmi_ch4.engine);
    vmi_engine_totals(vmi_ch4.engine, latest.paths);
}

static void read_latest(void *address, void *object VMI_UNUSED, int count VMI_UNUSED, void *value)
{
    /* MPI_T calls take a lock of their own, not this one. */
    vmi_ch4_lock();
    if (vmi_ch4.engine)
        vmi_ch4_tool_variables_freeze();
    *(unsigned long long *) value = *(const uint64_t *) address;
    vmi_ch4_unlock();
}

static void register_counter(const char *name, uint64_t *address, bool is_peak, const char *meaning)
{
    /* A handle on a counter reads what has been added since it was allocated. */
    int flags = MPIR_T_PVAR_FLAG_READONLY | MPIR_T_PVAR_FLAG_CONTINUOUS;
    MPIR_T_PVAR_REGISTER_impl(is_peak ? MPI_T_PVAR_CLASS_LEVEL : MPI_T_PVAR_CLASS_COUNTER,
                              MPI_UNSIGNED_LONG_LONG, name, address, 1, MPI_T_ENUM_NULL,
                              MPI_T_VERBOSITY_USER_BASIC, MPI_T_BIND_NO_OBJECT, flags, read_latest,
                              NULL, CATEGORY, meaning);
}

static void register_counters(void)
{
#define REGISTER(name, is_peak, meaning)                                                           \
    register_counter("vmi_" #name, &latest.counters.name, is_peak, meaning);
    VMI_COUNTERS(REGISTER)
#undef REGISTER
    for (enum vmi_path path = 0; path < VMI_PATHS; path++) {
        static char messages[VMI_PATHS][32], bytes[VMI_PATHS][32];
        snprintf(messages[path], sizeof messages[path], "vmi_%s_messages", vmi_path_name(path));
        register_counter(messages[path], &latest.paths[path].messages, false,
                         "messages sent by this path");
        snprintf(bytes[path], sizeof bytes[path], "vmi_%s_bytes", vmi_path_name(path));
        register_counter(bytes[path], &latest.paths[path].bytes, false, "bytes sent by this path");
    }
}

static void register_tunable(const struct vmi_tunable *tunable, struct setting *setting)
{
    setting->name = vmi_tunable_variable(tunable);
    bool is_number = tunable->type < VMI_TUNABLE_CHOICE;
    struct vmi_tunable_text text = vmi_tunable_summary(tunable, &vmi_ch4.config);
    int count = !is_number ? (int) sizeof text.text : tunable->per_class ? VMI_LINK_CLASSES : 1;
    for (int index = 0; is_number && index < count; index++)
        setting->values[index] = vmi_size_at_least(
            vmi_tunable_number(tunable, &vmi_ch4.config, (enum vmi_link_class) index));
    MPIR_T_CVAR_REGISTER_impl(is_number ? MPI_UNSIGNED_LONG_LONG : MPI_CHAR, setting->name.text,
                              setting->values, count, MPI_T_ENUM_NULL, MPI_T_VERBOSITY_USER_BASIC,
                              MPI_T_BIND_NO_OBJECT, MPI_T_SCOPE_CONSTANT, NULL, NULL,
                              (MPIR_T_cvar_value_t){.str = text.text}, CATEGORY, tunable->help);
}

void vmi_ch4_tool_variables_register(void)
{
    MPIR_T_cat_add_desc(CATEGORY, "the tunables and counters of MPICH-VMI");
    for (unsigned index = 0; index < VMI_TUNABLES; index++)
        register_tunable(&vmi_tunables[index], &settings[index]);
    register_counters();
}
