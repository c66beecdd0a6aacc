/* The sender's and the receiver's parts in a transfer. */
#include "launch/transfer/state.h"

#include "net/key.h"
#include "util/base.h"
#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PIECE_SIZE = 64 * 1024, DRAFT_NAME_SIZE = 32 };

static void send_entry(struct party *party, const struct entry *entry)
{
    struct vmi_writer body = {0};
    vmi_write_text(&body, entry->path);
    vmi_write_text(&body, entry->target);
    vmi_write_u32(&body, entry->mode);
    vmi_write_u64(&body, entry->size);
    vmi_write_u64(&body, (uint64_t) entry->modified.tv_sec);
    vmi_write_u32(&body, (uint32_t) entry->modified.tv_nsec);
    vmi_write_u8(&body, entry->is_fresh);
    vmi_write_raw(&body, &entry->digest, sizeof entry->digest);
    vmi_party_send(party, RECORD_ENTRY, &body);
}

static void read_entry(struct vmi_reader *body, struct entry *entry)
{
    entry->path = vmi_text_copy(vmi_read_text(body));
    entry->target = vmi_text_copy(vmi_read_text(body));
    entry->mode = vmi_read_u32(body);
    entry->size = vmi_read_u64(body);
    entry->modified.tv_sec = (time_t) vmi_read_u64(body);
    entry->modified.tv_nsec = vmi_read_u32(body);
    entry->is_fresh = vmi_read_u8(body);
    vmi_read_raw(body, &entry->digest, sizeof entry->digest);
}

/* The receiver notices, by the digest, if this falls short. */
static void send_data(struct party *party, const struct entry *entry)
{
    int file = open(entry->origin, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    uint8_t piece[PIECE_SIZE];
    ssize_t size = file < 0 ? -1 : 1;
    for (uint64_t left = entry->size;
         size > 0 && left > 0 && !party->cannot_send && !party->is_broken;
         left -= (uint64_t) size) {
        size = read(file, piece, VMI_MIN(sizeof piece, left));
        if (size <= 0)
            break;
        struct vmi_writer body = {0};
        vmi_write_raw(&body, piece, (size_t) size);
        vmi_party_send(party, RECORD_DATA, &body);
        party->transfer->bytes_moved += (uint64_t) size;
    }
    if (size < 0)
        vmi_party_report(party, RECORD_TROUBLE, "cannot read %s: %s", entry->origin,
                         strerror(errno));
    if (file >= 0)
        close(file);
    vmi_party_send(party, RECORD_END, NULL);
    party->transfer->files_moved++;
}

void vmi_send_files(struct party *party, const struct entries *entries)
{
    party->transfer->files_listed = entries->count;
    for (size_t i = 0; i < entries->count; i++)
        send_entry(party, &entries->items[i]);
    vmi_party_send(party, RECORD_END, NULL);
    bool *wanted = vmi_allocate_zeroed(entries->count, sizeof *wanted);
    for (struct vmi_reader body; vmi_party_receive(party, RECORD_WANTED, &body);) {
        uint32_t number = vmi_read_u32(&body);
        if (number < entries->count && S_ISREG(entries->items[number].mode)) {
            wanted[number] = true;
            party->transfer->bytes_wanted += entries->items[number].size;
        }
    }
    for (size_t i = 0; i < entries->count && !party->is_broken && !party->cannot_send; i++)
        if (wanted[i])
            send_data(party, &entries->items[i]);
    free(wanted);
}

static bool was_asked_for(const struct party *party, const struct entry *entry)
{
    const struct vmi_words *patterns = party->transfer->patterns;
    if (!vmi_path_stays_inside(entry->path))
        return false;
    if (!party->is_near)
        return true;
    for (size_t i = 0; i < patterns->count && (S_ISREG(entry->mode) || S_ISDIR(entry->mode)); i++)
        if (fnmatch(patterns->items[i], entry->path, FNM_PATHNAME | FNM_PERIOD | FNM_LEADING_DIR) ==
            0)
            return true;
    return false;
}

static struct entries receive_entries(struct party *party)
{
    struct entries entries = {0};
    for (struct vmi_reader body; vmi_party_receive(party, RECORD_ENTRY, &body);) {
        struct entry *entry = vmi_entries_add(&entries);
        read_entry(&body, entry);
        struct vmi_error cause;
        if (entries.count > ENTRY_LIMIT)
            vmi_error_set(&cause, "there are more than %d files", ENTRY_LIMIT);
        else if (body.failed || !was_asked_for(party, entry))
            vmi_error_set(&cause, "refused %s, which was not asked for", entry->path);
        else
            continue;
        vmi_party_break(party, cause.text);
    }
    party->transfer->files_listed = entries.count;
    return entries;
}

static void name_draft(char name[DRAFT_NAME_SIZE])
{
    uint64_t number;
    vmi_random(&number, sizeof number);
    snprintf(name, DRAFT_NAME_SIZE, OWN_FILE_PREFIX "%016" PRIx64, number);
}

/* Removes the draft if it cannot have the name. */
static void finish(const struct place *place, const char *draft, int failure)
{
    if (!failure)
        failure = vmi_place_fill(place, draft);
    if (failure)
        unlinkat(place->folder, draft, 0);
    if (failure && !place->party->is_broken)
        vmi_party_report(place->party, RECORD_TROUBLE, "cannot write %s: %s", place->entry->path,
                         failure == EBADMSG ? "it changed while it was being copied"
                                            : strerror(failure));
}

/* Deals with all but a file's data. Returns whether that is wanted. */
static bool prepare(struct party *party, const struct entry *entry)
{
    struct place place;
    if (!vmi_place_open(party, entry, &place))
        return false;
    bool is_wanted = !S_ISDIR(entry->mode) && !vmi_place_is_up_to_date(&place);
    int failure = S_ISDIR(entry->mode) ? vmi_place_make_folder(&place) : 0;
    if (failure)
        vmi_party_report(party, RECORD_TROUBLE, "cannot make the folder %s: %s", entry->path,
                         strerror(failure));
    if (is_wanted && S_ISLNK(entry->mode)) {
        char draft[DRAFT_NAME_SIZE];
        name_draft(draft);
        finish(&place, draft, symlinkat(entry->target, place.folder, draft) == 0 ? 0 : errno);
    }
    close(place.folder);
    return is_wanted && S_ISREG(entry->mode);
}

/* Takes all the data, even after a failure. Returns 0 or an errno. */
static int receive_data(struct party *party, const struct entry *entry, FILE *file)
{
    EVP_MD_CTX *sum = vmi_digest_start();
    uint64_t left = entry->size;
    int failure = 0;
    for (struct vmi_reader body; vmi_party_receive(party, RECORD_DATA, &body); left -= body.size) {
        if (body.size > left) {
            vmi_party_break(party, "the other end sent more than it had listed");
            break;
        }
        EVP_DigestUpdate(sum, body.bytes, body.size);
        if (file && !failure && fwrite(body.bytes, 1, body.size, file) < body.size)
            failure = errno;
        party->transfer->bytes_moved += body.size;
        vmi_party_stay_alive(party);
    }
    struct vmi_digest digest = vmi_digest_finish(sum);
    bool is_whole = !party->is_broken && memcmp(&digest, &entry->digest, sizeof digest) == 0;
    return failure || is_whole ? failure : EBADMSG;
}

static int write_draft(const struct place *place, const char *draft)
{
    const struct entry *entry = place->entry;
    int descriptor = openat(place->folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    int refusal = errno, failure = receive_data(place->party, entry, file);
    if (!file)
        return refusal;
    if (fflush(file) != 0 && !failure)
        failure = errno;
    /* Some file systems keep neither, and the data is worth having without them. */
    fchmod(descriptor, entry->mode & 0777);
    futimens(descriptor, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, entry->modified});
    return fclose(file) != 0 && !failure ? errno : failure;
}

static void receive_file(struct party *party, const struct entry *entry)
{
    struct place place;
    if (!vmi_place_open(party, entry, &place)) {
        receive_data(party, entry, NULL);
        return;
    }
    char draft[DRAFT_NAME_SIZE];
    name_draft(draft);
    finish(&place, draft, write_draft(&place, draft));
    close(place.folder);
    party->transfer->files_moved++;
}

void vmi_receive_files(struct party *party)
{
    struct entries entries = receive_entries(party);
    bool *wanted = vmi_allocate_zeroed(entries.count, sizeof *wanted);
    for (uint32_t i = 0; i < entries.count && !party->is_broken; i++) {
        vmi_party_stay_alive(party);
        wanted[i] = prepare(party, &entries.items[i]);
        if (!wanted[i])
            continue;
        struct vmi_writer body = {0};
        vmi_write_u32(&body, i);
        vmi_party_send(party, RECORD_WANTED, &body);
        party->transfer->bytes_wanted += entries.items[i].size;
    }
    vmi_party_send(party, RECORD_END, NULL);
    for (size_t i = 0; i < entries.count && !party->is_broken; i++)
        if (wanted[i])
            receive_file(party, &entries.items[i]);
    free(wanted);
    vmi_entries_free(&entries);
}
