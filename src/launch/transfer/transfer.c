/* How a transfer opens and closes, at each end. */
#include "launch/transfer/state.h"

#include "launch/folders.h"
#include "util/clock.h"
#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* An empty file by which the far end knows a folder that we share. NULL if there is none. */
static char *make_marker(const char *folder)
{
    char *marker = folder ? vmi_text_format("%s/" OWN_FILE_PREFIX "XXXXXX", folder) : NULL;
    int file = marker ? mkostemp(marker, O_CLOEXEC) : -1;
    if (file >= 0) {
        close(file);
        return marker;
    }
    free(marker);
    return NULL;
}

static bool ask(struct party *party)
{
    struct vmi_transfer *transfer = party->transfer;
    char *marker = make_marker(transfer->shared_folder);
    struct vmi_writer request = {0};
    vmi_write_u8(&request, transfer->catalog != NULL);
    vmi_write_text(&request, transfer->far_folder);
    vmi_write_text(&request, marker ? basename(marker) : "");
    vmi_write_u64(&request, vmi_clock_now() - transfer->job_start);
    vmi_words_write(&request, transfer->patterns);
    vmi_party_send(party, RECORD_REQUEST, &request);
    struct vmi_reader answer;
    bool has_answered = vmi_party_receive(party, RECORD_ANSWER, &answer);
    transfer->is_shared = has_answered && marker && vmi_read_u8(&answer);
    if (marker)
        unlink(marker);
    free(marker);
    return has_answered;
}

static void stage(struct party *party)
{
    const struct vmi_transfer *transfer = party->transfer;
    if (!transfer->is_shared) {
        vmi_send_files(party, vmi_catalog_list(transfer->catalog, party));
        return;
    }
    struct entries entries = {0};
    if (strcmp(transfer->shared_folder, ".") == 0)
        entries = vmi_catalog_list_outer(transfer->catalog, party);
    vmi_send_files(party, &entries);
    vmi_entries_free(&entries);
}

static void count_own_matches(struct party *party)
{
    const struct vmi_words *patterns = party->transfer->patterns;
    for (size_t i = 0; i < patterns->count; i++) {
        glob_t found = {0};
        glob(patterns->items[i], GLOB_NOSORT, NULL, &found);
        party->transfer->files_listed += found.gl_pathc;
        globfree(&found);
    }
}

void vmi_transfer_run(struct vmi_transfer *transfer, int socket)
{
    struct party party = {transfer, .is_near = true, .input = socket, .output = socket};
    fcntl(socket, F_SETFL, O_NONBLOCK);
    if (vmi_party_greet(&party) && ask(&party)) {
        if (transfer->catalog)
            stage(&party);
        else if (transfer->is_shared)
            count_own_matches(&party);
        else
            vmi_receive_files(&party);
        vmi_party_receive(&party, RECORD_END, &(struct vmi_reader){0});
    }
    vmi_party_free(&party);
}

static void send_reports(struct party *party, enum record type, const struct vmi_words *reports)
{
    for (size_t i = 0; i < reports->count; i++) {
        struct vmi_writer body = {0};
        vmi_write_text(&body, reports->items[i]);
        vmi_party_send(party, type, &body);
    }
}

static void serve(struct party *party, struct vmi_reader *request)
{
    bool stages = vmi_read_u8(request);
    const char *folder = vmi_read_text(request), *marker = vmi_read_text(request);
    uint64_t age = vmi_read_u64(request);
    int failure = stages ? vmi_folder_make(folder) : 0;
    if (!failure && chdir(folder) != 0)
        failure = errno;
    if (failure && (stages || failure != ENOENT))
        vmi_party_report(party, RECORD_TROUBLE, "cannot enter the directory %s: %s", folder,
                         strerror(failure));
    if (failure)
        return;
    bool is_shared = access(marker, F_OK) == 0;
    struct vmi_words patterns = vmi_words_read(request);
    struct vmi_writer answer = {0};
    vmi_write_u8(&answer, is_shared);
    vmi_party_send(party, RECORD_ANSWER, &answer);
    vmi_party_flush(party);
    if (stages) {
        vmi_receive_files(party);
    } else if (!is_shared) {
        struct entries entries = vmi_list_matches(&patterns, age, party);
        vmi_send_files(party, &entries);
        vmi_entries_free(&entries);
    }
    vmi_words_free(&patterns);
}

void vmi_transfer_serve(int input, int output)
{
    struct vmi_transfer transfer = {0};
    struct party party = {&transfer, .input = input, .output = output};
    struct vmi_reader request;
    vmi_party_greet(&party);
    if (vmi_party_receive(&party, RECORD_REQUEST, &request))
        serve(&party, &request);
    send_reports(&party, RECORD_NOTE, &transfer.notes);
    send_reports(&party, RECORD_TROUBLE, &transfer.troubles);
    vmi_party_send(&party, RECORD_END, NULL);
    vmi_party_flush(&party);
    vmi_party_free(&party);
    vmi_transfer_free(&transfer);
}

void vmi_transfer_free(struct vmi_transfer *transfer)
{
    vmi_words_free(&transfer->notes);
    vmi_words_free(&transfer->troubles);
    vmi_words_free(&transfer->renamed);
}
