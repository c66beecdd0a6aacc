#include "util/job/program.h"

#include "util/memory.h"

#include <stdlib.h>

void vmi_inheritance_write(struct vmi_writer *writer, const struct vmi_inheritance *inheritance)
{
    vmi_write_u8(writer, inheritance->kind);
    vmi_words_write(writer, &inheritance->names);
}

struct vmi_inheritance vmi_inheritance_read(struct vmi_reader *reader)
{
    struct vmi_inheritance inheritance;
    inheritance.kind = vmi_read_u8(reader);
    inheritance.names = vmi_words_read(reader);
    return inheritance;
}

void vmi_program_write(struct vmi_writer *writer, const struct vmi_program *program)
{
    vmi_words_write(writer, &program->command);
    vmi_words_write(writer, &program->settings);
    vmi_inheritance_write(writer, &program->inheritance);
    vmi_write_text(writer, program->directory);
    vmi_write_text(writer, program->search_path);
    vmi_write_u32(writer, program->count);
}

struct vmi_program vmi_program_read(struct vmi_reader *reader)
{
    struct vmi_program program;
    program.command = vmi_words_read(reader);
    program.settings = vmi_words_read(reader);
    program.inheritance = vmi_inheritance_read(reader);
    program.directory = vmi_text_copy(vmi_read_text(reader));
    program.search_path = vmi_text_copy(vmi_read_text(reader));
    program.count = vmi_read_u32(reader);
    reader->failed |= program.command.count == 0;
    return program;
}

void vmi_program_free(struct vmi_program *program)
{
    vmi_words_free(&program->command);
    vmi_words_free(&program->settings);
    vmi_words_free(&program->inheritance.names);
    free(program->directory);
    free(program->search_path);
}
