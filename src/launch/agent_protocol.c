#include "launch/agent_protocol.h"

#include "net/socket.h"

const struct vmi_protocol vmi_agent_protocol = {"vmi_agent", 1, 1U << 30};

void vmi_agent_setup_write(struct vmi_writer *writer, const struct vmi_agent_setup *setup)
{
    vmi_write_raw(writer, &setup->secret, sizeof setup->secret);
    vmi_write_u32(writer, setup->patience);
    vmi_ip_addresses_write(writer, &setup->crm);
    vmi_write_text(writer, setup->usual_directory);
    vmi_write_text(writer, setup->own_directory);
    vmi_write_u8(writer, setup->stages);
    vmi_write_u8(writer, setup->serves_other_hosts);
    vmi_write_text(writer, setup->iface);
    vmi_write_u16(writer, setup->port_low);
    vmi_write_u16(writer, setup->port_high);
}

struct vmi_agent_setup vmi_agent_setup_read(struct vmi_reader *reader)
{
    struct vmi_agent_setup setup;
    vmi_read_raw(reader, &setup.secret, sizeof setup.secret);
    setup.patience = vmi_read_u32(reader);
    vmi_ip_addresses_read(reader, &setup.crm);
    setup.usual_directory = vmi_read_text(reader);
    setup.own_directory = vmi_read_text(reader);
    setup.stages = vmi_read_u8(reader);
    setup.serves_other_hosts = vmi_read_u8(reader);
    setup.iface = vmi_read_text(reader);
    setup.port_low = vmi_read_u16(reader);
    setup.port_high = vmi_read_u16(reader);
    return setup;
}

void vmi_agent_contact_write(struct vmi_writer *writer, const struct vmi_agent_contact *contact)
{
    vmi_write_text(writer, contact->host);
    vmi_write_text(writer, contact->directory);
    vmi_ip_addresses_write(writer, &contact->addresses);
    vmi_write_text(writer, contact->crm_here);
    vmi_write_text(writer, contact->crm_elsewhere);
}

struct vmi_agent_contact vmi_agent_contact_read(struct vmi_reader *reader)
{
    struct vmi_agent_contact contact;
    contact.host = vmi_read_text(reader);
    contact.directory = vmi_read_text(reader);
    vmi_ip_addresses_read(reader, &contact.addresses);
    contact.crm_here = vmi_read_text(reader);
    contact.crm_elsewhere = vmi_read_text(reader);
    return contact;
}

void vmi_site_job_write(struct vmi_writer *writer, const struct vmi_site_job *job)
{
    vmi_write_raw(writer, &job->secret, sizeof job->secret);
    vmi_agent_contact_write(writer, &job->agent);
    vmi_write_text(writer, job->site);
    vmi_write_text(writer, job->place);
    vmi_write_u32(writer, job->position);
    vmi_write_u8(writer, job->has_standing_gateway);
    vmi_write_u8(writer, job->writes_to_file[0]);
    vmi_write_u8(writer, job->writes_to_file[1]);
    vmi_write_text(writer, job->helper_folder);
    vmi_words_write(writer, &job->variables);
    vmi_words_write(writer, &job->arguments);
}

struct vmi_site_job vmi_site_job_read(struct vmi_reader *reader)
{
    struct vmi_site_job job;
    vmi_read_raw(reader, &job.secret, sizeof job.secret);
    job.agent = vmi_agent_contact_read(reader);
    job.site = vmi_read_text(reader);
    job.place = vmi_read_text(reader);
    job.position = vmi_read_u32(reader);
    job.has_standing_gateway = vmi_read_u8(reader);
    job.writes_to_file[0] = vmi_read_u8(reader);
    job.writes_to_file[1] = vmi_read_u8(reader);
    job.helper_folder = vmi_read_text(reader);
    job.variables = vmi_words_read(reader);
    job.arguments = vmi_words_read(reader);
    return job;
}

vmi_status vmi_listen_where_possible(const struct vmi_listen_rules *rules,
                                     struct vmi_listener *listener, struct vmi_error *error)
{
    struct vmi_listen_rules possible = *rules;
    struct vmi_ip_addresses addresses;
    possible.loopback_only |= vmi_host_addresses(rules->iface, &addresses, NULL) != VMI_OK;
    return vmi_socket_listen(&possible, listener, error);
}

struct vmi_channel *vmi_agent_call(struct event_base *base,
                                   const struct vmi_ip_addresses *addresses,
                                   const struct vmi_secret *secret,
                                   const struct vmi_channel_handlers *handlers)
{
    struct vmi_ip_addresses foreign = *addresses;
    vmi_ip_addresses_drop_own(&foreign);
    return vmi_channel_call(base, &foreign, secret, &vmi_agent_protocol, handlers);
}
