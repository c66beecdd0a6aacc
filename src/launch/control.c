#include "launch/control.h"

#include "util/memory.h"

#include <stdlib.h>

const struct vmi_protocol vmi_control_protocol = {"vmieyes", 5, 1U << 30};

void vmi_launch_free(struct vmi_launch *launch)
{
    vmi_words_free(&launch->environment);
    vmi_words_free(&launch->settings);
    vmi_words_free(&launch->debugger);
    vmi_words_free(&launch->inheritance.names);
    vmi_words_free(&launch->policy.lists);
    for (uint32_t i = 0; i < launch->program_count; i++)
        vmi_program_free(&launch->programs[i]);
    free(launch->programs);
}

void vmi_launch_write(struct vmi_writer *writer, const struct vmi_launch *launch)
{
    vmi_words_write(writer, &launch->environment);
    vmi_words_write(writer, &launch->settings);
    vmi_words_write(writer, &launch->debugger);
    vmi_write_u8(writer, launch->remote);
    vmi_write_u8(writer, launch->preload);
    vmi_inheritance_write(writer, &launch->inheritance);
    vmi_policy_write(writer, &launch->policy);
    vmi_write_u16(writer, launch->ports.low);
    vmi_write_u16(writer, launch->ports.high);
    vmi_write_u16(writer, launch->ports.forwarded);
    vmi_write_u32(writer, launch->program_count);
    for (uint32_t i = 0; i < launch->program_count; i++)
        vmi_program_write(writer, &launch->programs[i]);
}

struct vmi_launch vmi_launch_read(struct vmi_reader *reader)
{
    struct vmi_launch launch;
    launch.environment = vmi_words_read(reader);
    launch.settings = vmi_words_read(reader);
    launch.debugger = vmi_words_read(reader);
    launch.remote = vmi_read_u8(reader);
    launch.preload = vmi_read_u8(reader);
    launch.inheritance = vmi_inheritance_read(reader);
    launch.policy = vmi_policy_read(reader);
    launch.ports.low = vmi_read_u16(reader);
    launch.ports.high = vmi_read_u16(reader);
    launch.ports.forwarded = vmi_read_u16(reader);
    launch.program_count = vmi_read_count(reader, sizeof(uint32_t));
    launch.programs = vmi_allocate_zeroed(launch.program_count, sizeof *launch.programs);
    for (uint32_t i = 0; i < launch.program_count; i++)
        launch.programs[i] = vmi_program_read(reader);
    return launch;
}

void vmi_control_send(struct vmi_channel *channel, enum vmi_control_message type, uint32_t number,
                      const void *bytes, size_t size)
{
    struct vmi_writer body = {0};
    vmi_write_u32(&body, number);
    vmi_write_raw(&body, bytes, size);
    vmi_channel_send_writer(channel, type, &body);
}
