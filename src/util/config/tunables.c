#include "util/config/tunables.h"

#include "util/base.h"
#include "util/memory.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIELD_OF(type, field) .offset = offsetof(type, field), .size = sizeof(((type *) 0)->field)
#define JOB(field) FIELD_OF(struct vmi_config, field)
#define LINK(field) .per_class = true, FIELD_OF(struct vmi_link_config, field)
#define SIZE(low, high)                                                                            \
    .type = VMI_TUNABLE_SIZE, .argument = "BYTES", .least = (low), .most = (high)
#define COUNT(word, low, high)                                                                     \
    .type = VMI_TUNABLE_COUNT, .argument = (word), .least = (low), .most = (high)
#define SWITCH .type = VMI_TUNABLE_SWITCH, .argument = ""
#define CHOICE(word, choices) .type = VMI_TUNABLE_CHOICE, .argument = (word), .words = (choices)
#define DEFAULT(value) .defaults = {value, value, value}

/* clang-format off */
const struct vmi_tunable vmi_tunables[] = {
    {"specfile", .type = VMI_TUNABLE_SPECFILE, .argument = "NAME|FILE", JOB(specfile),
     .help = "Devices and tunables: auto, tcp, mst, myrinet, another name, or an XML file"},
    {"eagerlen", LINK(eagerlen), SIZE(0, VMI_LARGEST_EAGERLEN), DEFAULT(VMI_AUTO_SIZE),
     .words = "auto", .help = "Largest message sent without a handshake; each device has its own"},
    {"wan-eagerlen", JOB(wan_eagerlen), SIZE(0, VMI_LARGEST_EAGERLEN), DEFAULT(VMI_MIB),
     .help = "Largest message sent between sites without a handshake; at least eagerlen"},
    {"eagerisendcopy", LINK(eagerisendcopy), SIZE(0, 64 * VMI_MIB), DEFAULT(16 * VMI_KIB),
     .help = "Largest eager MPI_Isend that is copied aside when the device has no room"},
    {"eagerunexcount", JOB(eagerunexcount), COUNT("N", 0, 1 << 20), DEFAULT(1024),
     .help = "Unexpected messages kept in pooled buffers; later ones are copied out"},
    {"unexpected-limit", JOB(unexpected_limit), SIZE(VMI_MIB, VMI_MIB * VMI_MIB),
     DEFAULT(1024 * VMI_MIB),
     .help = "Most memory for unexpected messages, at a rank that would otherwise wait for ever"},
    {"disable-short-rdma", "disable-rdma-short", LINK(disable_short_rdma), SWITCH,
     .help = "Send short messages only by the eager path"},
    {"short-rdma-credits", LINK(short_rdma_credits), COUNT("N", 1, 4096), DEFAULT(32),
     .help = "Unacknowledged short messages per peer; past that, the eager path"},
    {"rdmachunk", LINK(rdmachunk), SIZE(4 * VMI_KIB, 1024 * VMI_MIB), DEFAULT(256 * VMI_KIB),
     .help = "Size of one rendezvous chunk"},
    {"rdmapipeline", LINK(rdmapipeline), COUNT("N", 1, 4096), .defaults = {4, 16, 256},
     .help = "Rendezvous chunks in flight per transfer"},
    {"disable-single-copy", JOB(disable_single_copy), SWITCH,
     .help = "Inside a host, move large messages through shared memory, in two copies"},
    {"mmapthreshold", JOB(mmapthreshold), SIZE(0, VMI_GLIBC_MMAP_THRESHOLD),
     DEFAULT(VMI_GLIBC_MMAP_THRESHOLD),
     .help = "malloc uses mmap from this size; smaller blocks stay registered"},
    {"registration-cache", JOB(registration_cache), SIZE(0, VMI_MIB * VMI_MIB),
     DEFAULT(1024 * VMI_MIB),
     .help = "Most memory that a rank keeps registered with each RDMA adapter"},
    {"progress", JOB(progress_thread), CHOICE("manual|thread", "manual thread"),
     .help = "With thread, transfers and collectives advance while the rank computes"},
    {"coll", JOB(flat_collectives), CHOICE("auto|flat", "auto flat"),
     .help = "With flat, collectives use MPICH's own algorithms"},
    {"reorder", JOB(reorder), SWITCH,
     .help = "Topologies that allow it renumber their ranks, to cut traffic between sites and hosts"},
    {"iface", .type = VMI_TUNABLE_INTERFACE, .argument = "NAME|CIDR", JOB(iface),
     .help = "The interface or network where the job's listeners bind"},
    {"port-range", .type = VMI_TUNABLE_PORTS, .argument = "LO:HI", JOB(port_low),
     .help = "The ports that the job's listeners may take"},
    {"tls", JOB(tls), CHOICE("wan|all|off", "wan all off"),
     .help = "Which links are encrypted; off still authenticates"},
    {"grid-route", JOB(grid_route), CHOICE("auto|direct|gateway", "auto direct gateway"),
     .help = "How trunks reach other sites"},
    {"wan-trunks", JOB(wan_trunks), COUNT("N", 1, 4096), .words = "auto",
     .help = "Trunks between each pair of sites, at most one for each host of the smaller"},
    {"wan-streams", JOB(wan_streams), COUNT("N", 1, 16), .words = "auto",
     .help = "TCP streams in each trunk"},
    {"wan-rate", JOB(wan_rate), COUNT("MBIT", 1, 1000000), .words = "none",
     .help = "Cap, in Mbit/s, on all that this site sends to the others"},
    {"wan-compress", JOB(wan_compress), SWITCH,
     .help = "Compress, without loss, what this site sends to the others"},
    {"link-timeout", JOB(link_timeout), COUNT("SECONDS", 1, 1000000), DEFAULT(60),
     .help = "How long a broken link or a silent site is waited for"},
    {"disable-profiling", JOB(disable_profiling), SWITCH,
     .help = "Record no profile of this job"},
    {"stats", JOB(stats), SWITCH,
     .help = "At the end, print messages and bytes per path, device and site pair"},
    {"verbose", JOB(verbosity), COUNT("LEVEL", 0, 4),
     .help = "The number of v's in -v to -vvvv"},
};
/* clang-format on */

/* Even indexes mean off. */
static const char switch_words[] = "0 1 no yes off on false true n y";

const struct vmi_tunable *vmi_tunable_find(const char *name, struct vmi_error *error)
{
    char dashed[VMI_NAME_SIZE];
    snprintf(dashed, sizeof dashed, "%s", name + strspn(name, "-"));
    for (char *underscore = dashed; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    for (const struct vmi_tunable *row = vmi_tunables; row < vmi_tunables + VMI_TUNABLES; row++)
        if (vmi_word_index(row->name, dashed, strlen(dashed), true) >= 0 ||
            (row->aliases && vmi_word_index(row->aliases, dashed, strlen(dashed), true) >= 0))
            return row;
    struct vmi_nearest nearest = {0};
    for (size_t i = 0; i < VMI_TUNABLES; i++)
        vmi_nearest_consider(&nearest, dashed, vmi_tunables[i].name);
    vmi_error_set(error, "unknown tunable \"%.200s\"; the nearest is %s", name, nearest.name);
    return NULL;
}

struct vmi_tunable_text vmi_tunable_variable(const struct vmi_tunable *tunable)
{
    struct vmi_tunable_text variable;
    snprintf(variable.text, sizeof variable.text, "VMI_%s", tunable->name);
    for (char *letter = variable.text; *letter; letter++)
        *letter = (char) (*letter == '-' ? '_' : toupper((unsigned char) *letter));
    return variable;
}

static size_t offset_in_config(const struct vmi_tunable *tunable, unsigned link_class)
{
    if (!tunable->per_class)
        return tunable->offset;
    return offsetof(struct vmi_config, links) + link_class * sizeof(struct vmi_link_config) +
           tunable->offset;
}

uint64_t vmi_tunable_number(const struct vmi_tunable *tunable, const struct vmi_config *config,
                            enum vmi_link_class link_class)
{
    const void *field = (const char *) config + offset_in_config(tunable, link_class);
    if (tunable->size == sizeof(bool))
        return *(const bool *) field;
    return tunable->size == sizeof(unsigned) ? *(const unsigned *) field
                                             : *(const uint64_t *) field;
}

static void store_number(const struct vmi_tunable *tunable, unsigned link_class, uint64_t number,
                         struct vmi_config *config)
{
    void *field = (char *) config + offset_in_config(tunable, link_class);
    if (tunable->size == sizeof(bool))
        *(bool *) field = number;
    else if (tunable->size == sizeof(unsigned))
        *(unsigned *) field = (unsigned) number;
    else
        *(uint64_t *) field = number;
}

void vmi_tunables_reset(struct vmi_config *config)
{
    *config = (struct vmi_config){.specfile = "auto"};
    for (const struct vmi_tunable *row = vmi_tunables; row < vmi_tunables + VMI_TUNABLES; row++)
        for (unsigned link_class = 0; link_class < VMI_LINK_CLASSES; link_class++)
            if (row->type <= VMI_TUNABLE_CHOICE)
                store_number(row, link_class, row->defaults[link_class], config);
}

struct vmi_tunable_text vmi_tunable_text(const struct vmi_tunable *tunable,
                                         const struct vmi_config *config,
                                         enum vmi_link_class link_class)
{
    struct vmi_tunable_text value = {"any"};
    if (tunable->type == VMI_TUNABLE_PORTS) {
        if (config->port_high)
            snprintf(value.text, sizeof value.text, "%u:%u", config->port_low, config->port_high);
        return value;
    }
    if (tunable->type > VMI_TUNABLE_CHOICE) {
        const char *text = (const char *) config + tunable->offset;
        if (*text)
            snprintf(value.text, sizeof value.text, "%s", text);
        return value;
    }
    uint64_t number = vmi_tunable_number(tunable, config, link_class);
    const char *words = tunable->type == VMI_TUNABLE_SWITCH ? "off on" : tunable->words;
    if (tunable->type == VMI_TUNABLE_SIZE) {
        snprintf(value.text, sizeof value.text, "%s",
                 number == VMI_AUTO_SIZE ? words : vmi_size_text(number).text);
    } else if (tunable->type == VMI_TUNABLE_COUNT && (number || !words)) {
        snprintf(value.text, sizeof value.text, "%" PRIu64, number);
    } else {
        for (; number; number--)
            words += strcspn(words, " ") + 1;
        snprintf(value.text, sizeof value.text, "%.*s", (int) strcspn(words, " "), words);
    }
    return value;
}

static int index_of(const char *words, const char *value)
{
    value += strspn(value, " \t");
    size_t length = strcspn(value, " \t\r\n");
    if (value[length + strspn(value + length, " \t\r\n")])
        return -1;
    return vmi_word_index(words, value, length, true);
}

static vmi_status parse_number(const struct vmi_tunable *tunable, const char *value,
                               uint64_t *number, struct vmi_error *error)
{
    if (tunable->type == VMI_TUNABLE_SIZE && tunable->words &&
        index_of(tunable->words, value) == 0) {
        *number = VMI_AUTO_SIZE;
        return VMI_OK;
    }
    if (tunable->type == VMI_TUNABLE_SIZE)
        return vmi_parse_size(value, tunable->least, tunable->most, number, error);
    if (tunable->type == VMI_TUNABLE_COUNT) {
        *number = 0;
        if (tunable->words && (index_of(tunable->words, value) == 0 || index_of("0", value) == 0))
            return VMI_OK;
        vmi_status status = vmi_parse_count(value, tunable->least, tunable->most, number, error);
        if (status != VMI_OK && tunable->words && error)
            vmi_error_set(error, "%s, or %s", error->text, tunable->words);
        return status;
    }
    bool is_switch = tunable->type == VMI_TUNABLE_SWITCH;
    int index = index_of(is_switch ? switch_words : tunable->words, value);
    if (index < 0)
        return vmi_fail(error, VMI_INVALID, "\"%.200s\" is not one of %s", value,
                        is_switch ? "on|off|yes|no|1|0" : tunable->argument);
    *number = (uint64_t) (is_switch ? index % 2 : index);
    return VMI_OK;
}

static vmi_status assign_ports(const char *value, struct vmi_config *config,
                               struct vmi_error *error)
{
    uint64_t low = 0, high = 0;
    char first[16];
    size_t length = strcspn(value, ":-");
    snprintf(first, sizeof first, "%.*s", (int) length, value);
    if (index_of("any", value) < 0 &&
        (!value[length] || length >= sizeof first ||
         vmi_parse_count(first, 1, UINT16_MAX, &low, NULL) != VMI_OK ||
         vmi_parse_count(value + length + 1, low, UINT16_MAX, &high, NULL) != VMI_OK))
        return vmi_fail(error, VMI_INVALID,
                        "\"%.200s\" is not LO:HI with 1 <= LO <= HI <= 65535, such as 50000:50100",
                        value);
    config->port_low = (uint16_t) low;
    config->port_high = (uint16_t) high;
    return VMI_OK;
}

vmi_status vmi_interface_check(const char *text, struct vmi_error *error)
{
    const char *slash = strchr(text, '/');
    bool valid = *text && !strpbrk(text, " \t\r\n") && strlen(text) < VMI_CONFIG_TEXT;
    if (valid && slash) {
        char address[VMI_CONFIG_TEXT];
        struct in6_addr parsed;
        uint64_t bits = 0;
        snprintf(address, sizeof address, "%.*s", (int) (slash - text), text);
        bool is_ipv6 = strchr(address, ':');
        valid = inet_pton(is_ipv6 ? AF_INET6 : AF_INET, address, &parsed) == 1 &&
                vmi_parse_count(slash + 1, 0, is_ipv6 ? 128 : 32, &bits, NULL) == VMI_OK;
    }
    if (!valid)
        return vmi_fail(error, VMI_INVALID,
                        "\"%.200s\" is neither an interface, such as eth0, nor a network, such as "
                        "10.1.0.0/16",
                        text);
    return VMI_OK;
}

static vmi_status assign_text(const struct vmi_tunable *tunable, const char *value,
                              struct vmi_config *config, struct vmi_error *error)
{
    if (tunable->type == VMI_TUNABLE_INTERFACE) {
        if (vmi_interface_check(value, error) != VMI_OK)
            return VMI_INVALID;
        if (index_of("any", value) == 0)
            value = "";
    } else if (!*value) {
        return vmi_fail(error, VMI_INVALID, "the name is empty; give a specfile's name or a file");
    }
    snprintf((char *) config + tunable->offset, tunable->size, "%s", value);
    return VMI_OK;
}

vmi_status vmi_tunable_assign(const struct vmi_tunable *tunable, const char *value,
                              unsigned classes, struct vmi_config *config, struct vmi_error *error)
{
    if (tunable->type == VMI_TUNABLE_PORTS)
        return assign_ports(value, config, error);
    if (tunable->type > VMI_TUNABLE_CHOICE)
        return assign_text(tunable, value, config, error);
    uint64_t number = 0;
    vmi_status status = parse_number(tunable, value, &number, error);
    for (unsigned link_class = 0; status == VMI_OK && link_class < VMI_LINK_CLASSES; link_class++)
        if (classes & (1U << link_class))
            store_number(tunable, link_class, number, config);
    return status;
}

void vmi_tunable_options(int first_id, struct vmi_option *options)
{
    static struct {
        char names[2 * VMI_NAME_SIZE], help[4 * VMI_CONFIG_TEXT];
    } texts[VMI_TUNABLES];
    struct vmi_config defaults;
    vmi_tunables_reset(&defaults);
    for (int i = 0; i < VMI_TUNABLES; i++) {
        const struct vmi_tunable *row = &vmi_tunables[i];
        snprintf(texts[i].names, sizeof texts[i].names, "%s %s", row->name,
                 row->aliases ? row->aliases : "");
        snprintf(texts[i].help, sizeof texts[i].help, "%s (default %s)", row->help,
                 vmi_tunable_summary(row, &defaults).text);
        const char *help = row->type == VMI_TUNABLE_SWITCH ? row->help : texts[i].help;
        options[i] = (struct vmi_option){texts[i].names, row->argument, help, first_id + i};
    }
}

struct vmi_tunable_text vmi_tunable_summary(const struct vmi_tunable *tunable,
                                            const struct vmi_config *config)
{
    struct vmi_tunable_text host = vmi_tunable_text(tunable, config, VMI_LINK_HOST);
    struct vmi_tunable_text site = vmi_tunable_text(tunable, config, VMI_LINK_SITE);
    struct vmi_tunable_text wan = vmi_tunable_text(tunable, config, VMI_LINK_WAN);
    if (strcmp(host.text, site.text) == 0 && strcmp(host.text, wan.text) == 0)
        return host;
    struct vmi_tunable_text all;
    snprintf(all.text, sizeof all.text, "%.32s/%.32s/%.32s", host.text, site.text, wan.text);
    return all;
}

vmi_status vmi_tunable_export(const struct vmi_tunable *tunable, const char *value,
                              struct vmi_error *error)
{
    struct vmi_config scratch;
    struct vmi_error cause;
    if (!value)
        value = "1";
    if (vmi_tunable_assign(tunable, value, VMI_ALL_CLASSES, &scratch, &cause) != VMI_OK)
        return vmi_fail(error, VMI_INVALID, "-%s: %s", tunable->name, cause.text);
    if (setenv(vmi_tunable_variable(tunable).text, value, 1) != 0)
        return vmi_fail(error, VMI_FAILED, "-%s: %s", tunable->name, strerror(errno));
    return VMI_OK;
}
