/* One prompt for a gdb on every rank. A command goes to the chosen ranks, and when all of them are
 * back at their own prompts, their answers are merged. */
#include "launch/mpirun/launcher.h"

#include "launch/rank_sets.h"
#include "util/memory.h"
#include "util/options.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* gdb's prompt, which no program is likely to print. */
#define MARK "\032\032vmi\032"

/* While some ranks run on, what the others have said is shown this often. */
enum { PROGRESS_MILLISECONDS = 1000 };

struct debugger_process {
    struct vmi_writer answer;
    bool busy, ended;
};

static struct {
    struct job *job;
    struct debugger_process *debuggers; /* by rank */
    bool *chosen;
    struct vmi_writer typed; /* not yet carried out */
    bool waiting, prompted, input_ended, progress_is_due, quitting;
} session;

struct vmi_words gdb_command(void)
{
    static const char *const settings[] = {
        ("set prompt " MARK),
        "set confirm off",
        "set pagination off",
        "set width 0",
        "set editing off",
        "set breakpoint pending on",
        "set print thread-events off",
        "set print inferior-events off",
        "set debuginfod enabled off",
        /* The commands are gdb's, and the program must not read them. */
        "set exec-wrapper </dev/null env",
    };
    struct vmi_words command = {0};
    vmi_words_add_all(&command, (char *[]){"gdb", "-q", NULL});
    for (size_t i = 0; i < VMI_COUNT_OF(settings); i++)
        vmi_words_add_all(&command, (char *[]){"-ex", (char *) settings[i], NULL});
    vmi_words_add(&command, "--args");
    return command;
}

bool gdb_has_rank(const struct rank *rank)
{
    return launcher->arguments.debugger == DEBUGGER_GDB && rank->job->number == 0;
}

static void show_answers(void)
{
    uint32_t size = session.job->size;
    char **texts = vmi_allocate_zeroed(size, sizeof *texts);
    for (uint32_t rank = 0; rank < size; rank++) {
        struct debugger_process *debugger = &session.debuggers[rank];
        struct vmi_writer *answer = &debugger->answer;
        size_t length = answer->size;
        while (debugger->busy && length > 0 && answer->bytes[length - 1] != '\n')
            length--;
        if (length == 0)
            continue;
        texts[rank] = vmi_text_format("%.*s", (int) length, (const char *) answer->bytes);
        answer->size -= length;
        memmove(answer->bytes, answer->bytes + length, answer->size);
    }
    char *merged = vmi_rank_texts_merge(texts, size);
    output_text(VMI_STDOUT, merged);
    free(merged);
    for (uint32_t rank = 0; rank < size; rank++)
        free(texts[rank]);
    free(texts);
}

static bool chosen_are_busy(void)
{
    for (uint32_t rank = 0; rank < session.job->size; rank++)
        if (session.chosen[rank] && session.debuggers[rank].busy)
            return true;
    return false;
}

static void show_prompt(void)
{
    char *ranks = vmi_rank_set_text(session.chosen, session.job->size);
    char *prompt = vmi_text_format("(gdb %s) ", ranks);
    output_prompt(prompt);
    free(prompt);
    free(ranks);
}

static void choose(const char *set)
{
    struct vmi_error error;
    if (vmi_rank_set_parse(*set ? set : "all", session.job->size, session.chosen, &error) != VMI_OK)
        say("%s", error.text);
    for (uint32_t rank = 0; rank < session.job->size; rank++)
        session.chosen[rank] &= session.job->rank_numbered[rank] != NULL;
}

static void send_command(const char *command)
{
    char *line = vmi_text_format("%s\n", command);
    for (uint32_t rank = 0; rank < session.job->size; rank++) {
        struct debugger_process *debugger = &session.debuggers[rank];
        if (session.chosen[rank] && !debugger->busy && !debugger->ended) {
            rank_give_input(session.job->rank_numbered[rank], line, strlen(line));
            debugger->busy = true;
        }
    }
    free(line);
}

/* At the end of its input, each gdb kills its program and exits. */
static void quit(void)
{
    session.quitting = true;
    for (uint32_t i = 0; i < session.job->rank_count; i++)
        rank_give_input(&session.job->ranks[i], NULL, 0);
    gdb_interrupt();
}

static void carry_out(char *line)
{
    line += strspn(line, " \t");
    size_t length = strlen(line), verb = strcspn(line, " \t\r");
    while (length > 0 && isspace((unsigned char) line[length - 1]))
        line[--length] = '\0';
    bool in_background = length > 0 && line[length - 1] == '&';
    if (in_background)
        line[--length] = '\0';
    if (vmi_word_index("ranks", line, verb, false) == 0) {
        choose(line + verb + strspn(line + verb, " \t"));
    } else if (vmi_word_index("quit q exit", line, verb, false) >= 0) {
        quit();
    } else {
        if (vmi_word_index("interrupt", line, verb, false) == 0)
            gdb_interrupt();
        else if (vmi_word_index("wait", line, verb, false) != 0)
            send_command(line);
        session.waiting = !in_background;
    }
}

/* 1 if the line opens a block, -1 if it ends one. gdb shows no prompt inside a block. */
static int nesting_of(const char *line, bool *is_verbatim)
{
    line += strspn(line, " \t");
    size_t verb = strcspn(line, " \t\r\n");
    bool is_alone = line[verb + strspn(line + verb, " \t\r")] == '\n';
    if (is_alone && vmi_word_index("end", line, verb, false) == 0) {
        *is_verbatim = false;
        return -1;
    }
    if (*is_verbatim)
        return 0;
    *is_verbatim = vmi_word_index(is_alone ? "python py" : "document", line, verb, false) >= 0;
    return *is_verbatim || vmi_word_index("commands define if while", line, verb, false) >= 0;
}

/* The newline that ends the first whole command, or NULL. */
static const uint8_t *end_of_command(const struct vmi_writer *typed)
{
    bool is_verbatim = false;
    int depth = 0;
    for (size_t start = 0; start < typed->size;) {
        const uint8_t *end = memchr(typed->bytes + start, '\n', typed->size - start);
        if (!end)
            break;
        depth += nesting_of((const char *) typed->bytes + start, &is_verbatim);
        if (depth <= 0)
            return end;
        start = (size_t) (end + 1 - typed->bytes);
    }
    return NULL;
}

/* Takes the first whole command that was typed, or NULL. */
static char *take_command(void)
{
    struct vmi_writer *typed = &session.typed;
    const uint8_t *end = end_of_command(typed);
    if (!end)
        return NULL;
    char *line = vmi_text_format("%.*s", (int) (end - typed->bytes), (const char *) typed->bytes);
    typed->size -= (size_t) (end + 1 - typed->bytes);
    memmove(typed->bytes, end + 1, typed->size);
    return line;
}

static void advance(void)
{
    bool on_terminal = isatty(STDIN_FILENO);
    while (!session.quitting && !(session.waiting && chosen_are_busy())) {
        if (!session.prompted) {
            session.waiting = false;
            show_answers();
            if (on_terminal)
                show_prompt();
            session.prompted = true;
        }
        char *line = take_command();
        if (!line && !session.input_ended) {
            input_resume(true);
            return;
        }
        if (line && !on_terminal) {
            show_prompt();
            output_prompt(line);
            output_prompt("\n");
        }
        session.prompted = false;
        if (line)
            carry_out(line);
        else
            quit();
        free(line);
    }
    input_resume(false);
}

static void on_typed(const char *bytes, size_t size)
{
    session.input_ended = size == 0;
    vmi_write_raw(&session.typed, bytes, size);
    if (session.input_ended && session.typed.size > 0)
        vmi_write_u8(&session.typed, '\n');
    advance();
}

static void show_progress(void)
{
    session.progress_is_due = false;
    show_answers();
}

void gdb_on_output(const struct rank *rank, const void *bytes, size_t size)
{
    struct debugger_process *debugger = &session.debuggers[rank->number];
    struct vmi_writer *answer = &debugger->answer;
    vmi_write_raw(answer, bytes, size);
    bool has_prompted = false;
    for (uint8_t *mark; size && (mark = memmem(answer->bytes, answer->size, MARK, strlen(MARK)));) {
        has_prompted = true;
        answer->size -= strlen(MARK);
        memmove(mark, mark + strlen(MARK), answer->size - (size_t) (mark - answer->bytes));
    }
    debugger->ended = size == 0;
    if (has_prompted || debugger->ended) {
        debugger->busy = false;
        advance();
    }
    if (session.quitting) {
        answer->size = 0;
    } else if (debugger->ended) {
        show_answers();
    } else if (!session.progress_is_due) {
        session.progress_is_due = true;
        vmi_after(launcher->base, PROGRESS_MILLISECONDS, show_progress);
    }
}

bool gdb_interrupt(void)
{
    if (!session.job)
        return false;
    for (uint32_t i = 0; i < session.job->rank_count; i++) {
        const struct rank *rank = &session.job->ranks[i];
        if (!session.debuggers[rank->number].busy)
            continue;
        struct vmi_writer message = {0};
        vmi_write_u32(&message, rank->number);
        daemon_send(session.job->parts[rank->part].daemon, VMI_CONTROL_INTERRUPT, &message);
    }
    return true;
}

void gdb_start(struct job *job)
{
    session.job = job;
    session.debuggers = vmi_allocate_zeroed(job->size, sizeof *session.debuggers);
    session.chosen = vmi_allocate_zeroed(job->size, sizeof *session.chosen);
    choose("all");
    for (uint32_t i = 0; i < job->rank_count; i++)
        session.debuggers[job->ranks[i].number].busy = true;
    session.waiting = true;
    input_start(on_typed);
    if (isatty(STDIN_FILENO))
        say("commands go to every rank's gdb. \"ranks 0,2-3\" chooses some, a final & does not\n"
            "        wait for the answers, \"wait\" does, and Ctrl-C stops the ranks that run.");
}
