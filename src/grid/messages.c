#include "grid/messages.h"

#include "util/base.h"
#include "util/memory.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

const struct vmi_protocol vmi_crm_protocol = {"vmi_crm", 3, 80 * VMI_MIB};
const struct vmi_protocol vmi_gateway_protocol = {"vmi_gateway", 2, VMI_MIB};
const struct vmi_protocol vmi_site_protocol = {"subjob", 2, 1024 * VMI_MIB};

enum { NAMED_ITEM_SIZE = 2 * sizeof(uint32_t) };

bool vmi_grid_name_is_valid(const char *text)
{
    size_t length = 0;
    while (text[length] && !iscntrl((unsigned char) text[length]))
        length++;
    return text[length] == '\0' && length > 0 && length <= VMI_GRID_NAME_LIMIT;
}

static const char *read_name(struct vmi_reader *reader)
{
    const char *name = vmi_read_text(reader);
    reader->failed |= !vmi_grid_name_is_valid(name);
    return name;
}

static const char *read_bounded_text(struct vmi_reader *reader)
{
    const char *text = vmi_read_text(reader);
    reader->failed |= strlen(text) > VMI_GRID_TEXT_LIMIT;
    return text;
}

static uint32_t read_below(struct vmi_reader *reader, uint32_t bound)
{
    uint32_t value = vmi_read_u32(reader);
    reader->failed |= value >= bound;
    return value;
}

struct vmi_writer vmi_outcome_write(int exit_code, const char *reason)
{
    struct vmi_writer writer = {0};
    vmi_write_u32(&writer, (uint32_t) exit_code);
    vmi_write_text(&writer, reason);
    return writer;
}

void vmi_join_write(struct vmi_writer *writer, const struct vmi_join *join)
{
    vmi_write_text(writer, join->key);
    vmi_write_text(writer, join->site);
    vmi_write_text(writer, join->allocator_uri);
    vmi_write_text(writer, join->command);
    vmi_write_text(writer, join->common_options);
    vmi_write_text(writer, join->failure ? join->failure : "");
    vmi_write_u32(writer, join->total_ranks);
    vmi_write_u8(writer, join->root);
    vmi_write_u8(writer, join->check);
    vmi_relay_address_write(writer, &join->gateway);
    vmi_write_blob(writer, join->hint.bytes, join->hint.size);
    vmi_write_u32(writer, join->host_count);
    for (uint32_t host = 0; host < join->host_count; host++) {
        vmi_write_text(writer, join->host_names[host]);
        vmi_write_u32(writer, join->host_sizes[host]);
    }
    vmi_write_blob(writer, join->order.bytes, join->order.size);
    vmi_write_u32(writer, join->position);
    vmi_write_text(writer, join->build ? join->build : "");
}

static bool order_fills_hosts(const struct vmi_join *join, uint64_t ranks)
{
    uint32_t *taken = vmi_allocate_zeroed(join->host_count, sizeof *taken);
    bool fits = join->order.size == ranks * sizeof(uint32_t);
    for (struct vmi_reader order = join->order; fits && order.size > 0;) {
        uint32_t host = vmi_read_u32(&order);
        fits = host < join->host_count && taken[host]++ < join->host_sizes[host];
    }
    free(taken);
    return fits;
}

vmi_status vmi_join_read(struct vmi_reader reader, struct vmi_join *join, struct vmi_error *error)
{
    join->key = read_name(&reader);
    join->site = read_name(&reader);
    join->allocator_uri = read_bounded_text(&reader);
    join->command = read_bounded_text(&reader);
    join->common_options = read_bounded_text(&reader);
    join->failure = read_bounded_text(&reader);
    join->total_ranks = vmi_read_u32(&reader);
    join->root = vmi_read_u8(&reader);
    join->check = vmi_read_u8(&reader);
    vmi_relay_address_read(&reader, &join->gateway);
    join->hint = vmi_read_blob(&reader);
    join->host_count = vmi_read_count(&reader, NAMED_ITEM_SIZE);
    join->host_names = vmi_allocate_zeroed(join->host_count, sizeof *join->host_names);
    join->host_sizes = vmi_allocate_zeroed(join->host_count, sizeof *join->host_sizes);
    uint64_t ranks = 0;
    for (uint32_t host = 0; host < join->host_count; host++) {
        join->host_names[host] = read_name(&reader);
        join->host_sizes[host] = vmi_read_u32(&reader);
        reader.failed |= join->host_sizes[host] == 0;
        ranks += join->host_sizes[host];
    }
    join->order = vmi_read_blob(&reader);
    join->position = vmi_read_u32(&reader);
    join->build = read_bounded_text(&reader);
    if (reader.failed || ranks == 0 || (join->order.size > 0 && !order_fills_hosts(join, ranks)))
        return vmi_fail(error, VMI_INVALID, "the request to join is malformed");
    if (join->total_ranks > VMI_GRID_RANK_LIMIT)
        return vmi_fail(error, VMI_INVALID, "a job may have at most %d ranks", VMI_GRID_RANK_LIMIT);
    if (ranks > join->total_ranks)
        return vmi_fail(error, VMI_INVALID, "this subjob has %llu ranks, more than -grid-procs %u",
                        (unsigned long long) ranks, join->total_ranks);
    join->ranks = (uint32_t) ranks;
    return VMI_OK;
}

void vmi_join_free(struct vmi_join *join)
{
    free((void *) join->host_names);
    free(join->host_sizes);
    *join = (struct vmi_join){0};
}

void vmi_resume_write(struct vmi_writer *writer, const struct vmi_resume *resume)
{
    vmi_write_u64(writer, resume->job);
    vmi_write_text(writer, resume->key);
    vmi_write_text(writer, resume->site_name);
    vmi_write_text(writer, resume->command);
    vmi_write_u32(writer, resume->site_count);
    vmi_write_u32(writer, resume->site);
    vmi_write_u32(writer, resume->total_ranks);
    vmi_relay_pass_write(writer, &resume->relay);
}

bool vmi_resume_read(struct vmi_reader reader, struct vmi_resume *resume)
{
    resume->job = vmi_read_u64(&reader);
    resume->key = read_name(&reader);
    resume->site_name = read_name(&reader);
    resume->command = read_bounded_text(&reader);
    resume->site_count = read_below(&reader, VMI_GRID_SITE_LIMIT + 1);
    resume->site = read_below(&reader, resume->site_count);
    resume->total_ranks = read_below(&reader, VMI_GRID_RANK_LIMIT + 1);
    vmi_relay_pass_read(&reader, &resume->relay);
    return !reader.failed;
}

void vmi_grid_layout_write(struct vmi_writer *writer, const struct vmi_grid_layout *layout)
{
    const struct vmi_roster *roster = &layout->roster;
    vmi_write_u64(writer, roster->job);
    vmi_write_raw(writer, roster->key, sizeof roster->key);
    vmi_relay_pass_write(writer, &layout->relay);
    vmi_write_text(writer, layout->remark);
    vmi_write_u32(writer, roster->site_count);
    for (uint32_t site = 0; site < roster->site_count; site++) {
        vmi_write_text(writer, roster->site_names[site]);
        vmi_relay_address_write(writer, &layout->gateways[site]);
    }
    vmi_write_u32(writer, roster->host_count);
    for (uint32_t host = 0; host < roster->host_count; host++) {
        vmi_write_text(writer, roster->host_names[host]);
        vmi_write_u32(writer, roster->site_of_host[host]);
    }
    vmi_write_u32(writer, roster->size);
    for (uint32_t rank = 0; rank < roster->size; rank++)
        vmi_write_u32(writer, roster->host_of_rank[rank]);
}

static void read_sites(struct vmi_reader *reader, struct vmi_grid_layout *layout)
{
    uint32_t count = read_below(reader, VMI_GRID_SITE_LIMIT + 1);
    count = reader->failed ? 0 : count;
    const char **names = vmi_allocate_zeroed(count, sizeof *names);
    layout->gateways = vmi_allocate_zeroed(count, sizeof *layout->gateways);
    for (uint32_t site = 0; site < count; site++) {
        names[site] = read_name(reader);
        vmi_relay_address_read(reader, &layout->gateways[site]);
    }
    layout->roster.site_count = count;
    layout->roster.site_names = names;
}

static void read_hosts(struct vmi_reader *reader, struct vmi_roster *roster)
{
    roster->host_count = vmi_read_count(reader, NAMED_ITEM_SIZE);
    const char **names = vmi_allocate_zeroed(roster->host_count, sizeof *names);
    uint32_t *sites = vmi_allocate_zeroed(roster->host_count, sizeof *sites);
    for (uint32_t host = 0; host < roster->host_count; host++) {
        names[host] = read_name(reader);
        sites[host] = read_below(reader, roster->site_count);
    }
    roster->host_names = names;
    roster->site_of_host = sites;
}

bool vmi_grid_layout_read(struct vmi_reader reader, struct vmi_grid_layout *layout)
{
    struct vmi_roster *roster = &layout->roster;
    *layout = (struct vmi_grid_layout){0};
    roster->job = vmi_read_u64(&reader);
    vmi_read_raw(&reader, roster->key, sizeof roster->key);
    vmi_relay_pass_read(&reader, &layout->relay);
    layout->remark = vmi_read_text(&reader);
    read_sites(&reader, layout);
    read_hosts(&reader, roster);
    roster->size = vmi_read_count(&reader, sizeof(uint32_t));
    uint32_t *hosts = vmi_allocate_zeroed(roster->size, sizeof *hosts);
    for (uint32_t rank = 0; rank < roster->size; rank++)
        hosts[rank] = read_below(&reader, roster->host_count);
    roster->host_of_rank = hosts;
    return !reader.failed;
}

void vmi_grid_layout_free(struct vmi_grid_layout *layout)
{
    free((void *) layout->roster.host_of_rank);
    free((void *) layout->roster.site_of_host);
    free((void *) layout->roster.host_names);
    free((void *) layout->roster.site_names);
    free(layout->gateways);
    *layout = (struct vmi_grid_layout){0};
}

vmi_status vmi_service_host_port_parse(const char *option, const char *text, uint16_t default_port,
                                       struct vmi_host_port *host_port, struct vmi_error *error)
{
    if (text && vmi_host_port_parse(text, default_port, host_port, error) != VMI_OK)
        return vmi_fail(error, VMI_INVALID, "%s: %s", option, error->text);
    if (text && (host_port->host[0] == '\0' || host_port->port == 0))
        return vmi_fail(error, VMI_INVALID,
                        "%s takes HOST or HOST:PORT, with a port from 1 to 65535, not \"%s\"",
                        option, text);
    return VMI_OK;
}
