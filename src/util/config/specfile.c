#include "util/config/specfile.h"

#include "util/base.h"
#include "util/config/tunables.h"

#include <ctype.h>
#include <expat.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum element { DOCUMENT, SPECFILE, LINK, DEVICE, RAIL, TUNABLE, ELEMENTS };
enum { DEPTH_LIMIT = 5 };

struct parser {
    XML_Parser xml;
    const char *file_name;
    struct vmi_config *config;
    struct vmi_error *error;
    bool failed;
    enum element open[DEPTH_LIMIT];
    unsigned depth;
    enum vmi_link_class link_class;
    unsigned classes_seen;
    const struct vmi_device_config *first_of_kind[VMI_DEVICE_KINDS];
    struct vmi_device_config *device; /* the open <link>'s latest, or NULL */
    /* Bits of the classes whose <link> has set a tunable; the next bit is for the top level. */
    unsigned assigned[VMI_TUNABLES];
};

/* The newest Expat prefers a 64-bit form, which older ones lack. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
static unsigned long current_line(const struct parser *parser)
{
    return (unsigned long) XML_GetCurrentLineNumber(parser->xml);
}
#pragma GCC diagnostic pop

__attribute__((format(printf, 2, 3))) static void reject(struct parser *parser, const char *format,
                                                         ...)
{
    if (parser->failed)
        return;
    struct vmi_error cause;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause.text, sizeof cause.text, format, arguments);
    va_end(arguments);
    vmi_error_set(parser->error, "%s:%lu: %s", parser->file_name, current_line(parser), cause.text);
    parser->failed = true;
    XML_StopParser(parser->xml, XML_FALSE);
}

static const char *attribute(const char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (strcasecmp(attributes[0], name) == 0)
            return attributes[1];
    return NULL;
}

/* The index among choices of an attribute that must be there, or -1. */
static int read_choice(struct parser *parser, const char **attributes, const char *name,
                       const char *choices)
{
    const char *value = attribute(attributes, name);
    int index = value ? vmi_word_index(choices, value, strlen(value), true) : -1;
    if (!value)
        reject(parser, "the attribute %s is missing; it is one of: %s", name, choices);
    else if (index < 0)
        reject(parser, "%s \"%.200s\" is not one of: %s", name, value, choices);
    return index;
}

static void read_text(struct parser *parser, const char **attributes, const char *name, char *text,
                      size_t size)
{
    const char *value = attribute(attributes, name);
    if (value && (size_t) snprintf(text, size, "%s", value) >= size)
        reject(parser, "%s is longer than %zu bytes", name, size - 1);
}

static int read_number(struct parser *parser, const char **attributes, const char *name,
                       uint64_t least, uint64_t most)
{
    const char *value = attribute(attributes, name);
    uint64_t number = 0;
    struct vmi_error cause;
    if (!value || strcasecmp(value, "auto") == 0)
        return -1;
    if (vmi_parse_count(value, least, most, &number, &cause) != VMI_OK)
        reject(parser, "%s: %s", name, cause.text);
    return (int) number;
}

static void start_specfile(struct parser *parser, const char **attributes)
{
    const char *version = attribute(attributes, "version");
    if (version && strcmp(version, "1") != 0 && strcmp(version, "1.0") != 0)
        reject(parser, "this is a specfile of version %.20s; only version 1 is known", version);
    read_text(parser, attributes, "note", parser->config->specfile_note, VMI_CONFIG_TEXT);
}

static void start_link(struct parser *parser, const char **attributes)
{
    int link_class = read_choice(parser, attributes, "class", "host site wan");
    if (link_class < 0)
        return;
    parser->link_class = (enum vmi_link_class) link_class;
    if (parser->classes_seen & (1U << link_class))
        reject(parser, "a second <link> of class %s", vmi_link_class_name(parser->link_class));
    parser->classes_seen |= 1U << link_class;
    parser->device = NULL;
}

static void start_rail(struct parser *parser, const char **attributes)
{
    struct vmi_device_config *device = parser->device;
    if (!vmi_device_has(device->kind, VMI_DEVICE_HAS_RAILS)) {
        reject(parser, "a %s device has no rail, adapter, port, gid or mtu",
               vmi_device_kind_name(device->kind));
        return;
    }
    if (device->rail_count == VMI_RAIL_LIMIT) {
        reject(parser, "a device has at most %d rails", VMI_RAIL_LIMIT);
        return;
    }
    struct vmi_rail_config *rail = &device->rails[device->rail_count++];
    read_text(parser, attributes, "adapter", rail->adapter, sizeof rail->adapter);
    rail->port = read_number(parser, attributes, "port", 1, UINT8_MAX);
    rail->gid = read_number(parser, attributes, "gid", 0, UINT8_MAX);
    rail->mtu = read_number(parser, attributes, "mtu", 256, 4096);
    if (rail->mtu > 0 && (rail->mtu & (rail->mtu - 1)))
        reject(parser, "mtu %d is not one of: 256 512 1024 2048 4096", rail->mtu);
    if (vmi_device_has(device->kind, VMI_DEVICE_HAS_PROVIDERS) &&
        (rail->port >= 0 || rail->gid >= 0 || rail->mtu >= 0))
        reject(parser, "an ofi device has an adapter, but no port, gid or mtu");
}

static void read_device_parameters(struct parser *parser, const char **attributes)
{
    struct vmi_device_config *device = parser->device;
    struct vmi_error cause;
    read_text(parser, attributes, "interface", device->interface, sizeof device->interface);
    read_text(parser, attributes, "transports", device->transports, sizeof device->transports);
    if (*device->interface && !vmi_device_has(device->kind, VMI_DEVICE_USES_SOCKETS))
        reject(parser, "only a tcp device has an interface");
    if (*device->interface && vmi_interface_check(device->interface, &cause) != VMI_OK)
        reject(parser, "interface: %s", cause.text);
    if (*device->transports && !vmi_device_has(device->kind, VMI_DEVICE_HAS_TRANSPORTS))
        reject(parser, "only a ucx device has transports");
    int traffic_class = read_number(parser, attributes, "traffic-class", 0, UINT8_MAX);
    int service_level = read_number(parser, attributes, "service-level", 0, 15);
    if ((traffic_class >= 0 || service_level >= 0) && device->kind != VMI_DEVICE_VERBS &&
        device->kind != VMI_DEVICE_UCX)
        reject(parser, "only a verbs or ucx device has a traffic-class or a service-level");
    device->has_traffic_class = traffic_class >= 0;
    device->traffic_class = (uint8_t) VMI_MAX(traffic_class, 0);
    device->service_level = (uint8_t) VMI_MAX(service_level, 0);
    if (attribute(attributes, "provider") &&
        !vmi_device_has(device->kind, VMI_DEVICE_HAS_PROVIDERS))
        reject(parser, "only an ofi device has a provider");
    read_text(parser, attributes, "provider", device->transports, sizeof device->transports);
    if (attribute(attributes, "adapter") || attribute(attributes, "port") ||
        attribute(attributes, "gid") || attribute(attributes, "mtu"))
        start_rail(parser, attributes);
}

static void start_device(struct parser *parser, const char **attributes)
{
#define SPACE_AND_NAME(NAME, name, form, traits) " " #name
    static const char names[] = VMI_DEVICES(SPACE_AND_NAME);
    int index = read_choice(parser, attributes, "type", names + 1);
    if (index < 0)
        return;
    enum vmi_device_kind kind = (enum vmi_device_kind) index;
    struct vmi_link_config *link = &parser->config->links[parser->link_class];
    if (!parser->device)
        link->device_count = 0;
    if (vmi_device_has(kind, VMI_DEVICE_IS_LOCAL) && parser->link_class != VMI_LINK_HOST)
        reject(parser, "%s joins only the ranks of one host; put it in the link of class host",
               vmi_device_kind_name(kind));
    if (!vmi_device_has(kind, VMI_DEVICE_USES_SOCKETS) && parser->link_class == VMI_LINK_WAN)
        reject(parser, "only tcp runs between sites");
    for (unsigned i = 0; i < link->device_count; i++)
        if (link->devices[i].kind == kind)
            reject(parser, "a second %s device in one link", vmi_device_kind_name(kind));
    if (parser->failed)
        return;
    parser->device = &link->devices[link->device_count++];
    *parser->device = (struct vmi_device_config){.kind = kind};
    read_device_parameters(parser, attributes);
}

static void assign_tunable(struct parser *parser, const struct vmi_tunable *tunable,
                           const char *value, bool in_link)
{
    /* A link's own setting wins, wherever in the file it stands. */
    unsigned *assigned = &parser->assigned[tunable - vmi_tunables];
    unsigned place = 1U << (in_link ? parser->link_class : VMI_LINK_CLASSES);
    unsigned classes = in_link ? place : VMI_ALL_CLASSES & ~*assigned;
    if (!tunable->per_class && *assigned)
        place |= *assigned;
    struct vmi_error cause;
    if (*assigned & place)
        reject(parser, "%s is set twice", tunable->name);
    else if (vmi_tunable_assign(tunable, value, classes, parser->config, &cause) != VMI_OK)
        reject(parser, "%s: %s", tunable->name, cause.text);
    *assigned |= place;
}

static void start_tunable(struct parser *parser, const char **attributes)
{
    const char *name = attribute(attributes, "name"), *value = attribute(attributes, "value");
    struct vmi_error cause = {"<tunable> needs a name and a value"};
    const struct vmi_tunable *tunable = name && value ? vmi_tunable_find(name, &cause) : NULL;
    if (!tunable) {
        reject(parser, "%s", cause.text);
        return;
    }
    bool in_link = parser->open[parser->depth - 1] == LINK;
    bool in_wan = in_link && parser->link_class == VMI_LINK_WAN;
    const struct vmi_tunable *wan_eagerlen = vmi_tunable_find("wan-eagerlen", NULL);
    if (in_wan && strcmp(tunable->name, "eagerlen") == 0)
        tunable = wan_eagerlen;
    if (tunable->type == VMI_TUNABLE_SPECFILE)
        reject(parser, "a specfile cannot name another");
    else if (in_link && !tunable->per_class && !(in_wan && tunable == wan_eagerlen))
        reject(parser, "%s applies to the whole job; move it out of <link>", tunable->name);
    else
        assign_tunable(parser, tunable, value, in_link);
}

static const struct {
    const char *name, *children, *attributes;
    void (*start)(struct parser *parser, const char **attributes);
} elements[ELEMENTS] = {
    [DOCUMENT] = {"", "specfile", "", NULL},
    [SPECFILE] = {"specfile", "link tunable", "version note", start_specfile},
    [LINK] = {"link", "device tunable", "class", start_link},
    [DEVICE] =
        {"device", "rail",
         "type interface transports provider traffic-class service-level adapter port gid mtu",
         start_device},
    [RAIL] = {"rail", "", "adapter port gid mtu", start_rail},
    [TUNABLE] = {"tunable", "", "name value", start_tunable},
};

static void check_attributes(struct parser *parser, enum element element, const char **attributes)
{
    const char *known = elements[element].attributes;
    for (const char **pair = attributes; *pair; pair += 2) {
        if (vmi_word_index(known, *pair, strlen(*pair), true) < 0)
            reject(parser, "<%s> has no attribute \"%.200s\"; it takes: %s", elements[element].name,
                   *pair, known);
        if (attribute(pair + 2, *pair))
            reject(parser, "the attribute %.200s is given twice", *pair);
    }
}

static void on_start(void *context, const char *name, const char **attributes)
{
    struct parser *parser = context;
    if (parser->failed)
        return;
    enum element parent = parser->open[parser->depth], element = SPECFILE;
    const char *children = elements[parent].children;
    if (vmi_word_index(children, name, strlen(name), true) < 0) {
        if (parent == DOCUMENT)
            reject(parser, "a specfile starts with <specfile>, not <%.200s>", name);
        reject(parser, "<%.200s> cannot stand inside <%s>, which holds: %s", name,
               elements[parent].name, *children ? children : "nothing");
        return;
    }
    while (element < TUNABLE && strcasecmp(elements[element].name, name) != 0)
        element++;
    parser->open[++parser->depth] = element;
    check_attributes(parser, element, attributes);
    if (!parser->failed)
        elements[element].start(parser, attributes);
}

static bool have_same_settings(const struct vmi_device_config *a, const struct vmi_device_config *b)
{
    bool same = a->rail_count == b->rail_count && strcmp(a->transports, b->transports) == 0 &&
                a->has_traffic_class == b->has_traffic_class &&
                a->traffic_class == b->traffic_class && a->service_level == b->service_level;
    for (unsigned i = 0; same && i < a->rail_count; i++)
        same = strcmp(a->rails[i].adapter, b->rails[i].adapter) == 0 &&
               a->rails[i].port == b->rails[i].port && a->rails[i].gid == b->rails[i].gid &&
               a->rails[i].mtu == b->rails[i].mtu;
    return same;
}

static void end_device(struct parser *parser)
{
    const struct vmi_device_config **first = &parser->first_of_kind[parser->device->kind];
    if (!*first)
        *first = parser->device;
    if (!have_same_settings(*first, parser->device))
        reject(parser,
               "one %s device serves both the host and the site, so give both the same settings",
               vmi_device_kind_name(parser->device->kind));
}

static void on_end(void *context, const char *name VMI_UNUSED)
{
    struct parser *parser = context;
    if (!parser->failed && parser->open[parser->depth] == DEVICE)
        end_device(parser);
    if (!parser->failed)
        parser->depth--;
}

static void on_text(void *context, const char *text, int length)
{
    for (int i = 0; i < length; i++)
        if (!isspace((unsigned char) text[i]))
            reject(context, "stray text \"%.*s\"; values go in attributes", VMI_MIN(length - i, 40),
                   text + i);
}

/* Editors that re-encode a file leave its declaration alone, so the bytes decide. */
static const char *encoding_of(const unsigned char *bytes, size_t size)
{
    if (size >= 2 && (bytes[0] >= 0xfe || !bytes[0] || !bytes[1]))
        return "UTF-16";
    for (size_t i = 0; i < size; i++) {
        size_t following = (size_t) (bytes[i] >= 0xc0) + (bytes[i] >= 0xe0) + (bytes[i] >= 0xf0);
        if ((bytes[i] & 0xc0) == 0x80)
            return "ISO-8859-1";
        for (; following; following--)
            if (++i == size || (bytes[i] & 0xc0) != 0x80)
                return "ISO-8859-1";
    }
    return "UTF-8";
}

vmi_status vmi_specfile_parse(const char *file_name, const void *bytes, size_t size,
                              struct vmi_config *config, struct vmi_error *error)
{
    struct parser parser = {.file_name = file_name, .config = config, .error = error};
    parser.xml = XML_ParserCreate(encoding_of(bytes, size));
    if (!parser.xml)
        return vmi_fail(error, VMI_FAILED, "%s: out of memory", file_name);
    XML_SetUserData(parser.xml, &parser);
    XML_SetElementHandler(parser.xml, on_start, on_end);
    XML_SetCharacterDataHandler(parser.xml, on_text);
    if (XML_Parse(parser.xml, bytes, (int) size, XML_TRUE) != XML_STATUS_OK)
        reject(&parser, "not well-formed XML: %s", XML_ErrorString(XML_GetErrorCode(parser.xml)));
    XML_ParserFree(parser.xml);
    return parser.failed ? VMI_INVALID : VMI_OK;
}
