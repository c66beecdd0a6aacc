/* What the files of a transfer share. Each calls only those that come before it here. */
#ifndef VMI_LAUNCH_TRANSFER_STATE_H
#define VMI_LAUNCH_TRANSFER_STATE_H

#include "launch/digest.h"
#include "launch/transfer/transfer.h"

#include <sys/stat.h>

/* Our own files start with this, and are never copied. */
#define OWN_FILE_PREFIX ".vmi-"

enum { RECORD_LIMIT = 256 * 1024, ENTRY_LIMIT = 1 << 22 };

/* A conversation, in this order. */
enum record {
    RECORD_REQUEST = 1, /* near: whether to stage, the folder, a marker, the job's age, patterns */
    RECORD_ANSWER,      /* far: whether the marker is there */
    RECORD_ENTRY,       /* sender: struct entry */
    RECORD_WANTED,      /* receiver: the number of an entry */
    RECORD_DATA,        /* sender: bytes of the next wanted file */
    RECORD_END,         /* of entries, of wanted ones, of a file's data, or of the far end's part */
    /* At any time: */
    RECORD_NOTE,    /* far: text */
    RECORD_TROUBLE, /* far: text */
    RECORD_ALIVE,
};

/* One end of a conversation. After a break, nothing is sent or received. */
struct party {
    struct vmi_transfer *transfer;
    bool is_near, is_broken, cannot_send;
    int input, output;
    struct vmi_writer record, unsent;
    uint64_t last_sent;
};

struct entry {
    char *path;   /* below the folder */
    char *origin; /* at the sender */
    char *target; /* of a symbolic link */
    uint32_t mode;
    uint64_t size;
    struct timespec modified;
    bool is_fresh; /* written since the job started */
    struct vmi_digest digest;
};

struct entries {
    struct entry *items;
    size_t count;
};

/* records.c */
/* Skips what a login script may have printed. */
bool vmi_party_greet(struct party *party);
/* It leaves when a record is next awaited, or there are many. Frees the body, which may be NULL. */
void vmi_party_send(struct party *party, enum record type, struct vmi_writer *body);
void vmi_party_flush(struct party *party);
/* True for a record of this type, whose body lasts until the next; false for END, or a break. */
bool vmi_party_receive(struct party *party, enum record type, struct vmi_reader *body);
/* For long work: takes a party, and keeps the other end patient. False after a break. */
bool vmi_party_stay_alive(void *context);
void vmi_party_report(struct party *party, enum record note_or_trouble, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void vmi_party_break(struct party *party, const char *cause);
void vmi_party_free(struct party *party);

/* catalog.c */
struct entry *vmi_entries_add(struct entries *entries);
void vmi_entries_free(struct entries *entries);
bool vmi_path_stays_inside(const char *path);
/* Whether a file was written, or else named, so many nanoseconds ago at most. */
bool vmi_time_is_within(struct timespec time, uint64_t age);
const struct entries *vmi_catalog_list(struct vmi_catalog *catalog, struct party *party);
/* Only what comes from outside the working directory. */
struct entries vmi_catalog_list_outer(const struct vmi_catalog *catalog, struct party *party);
/* In the working directory. */
struct entries vmi_list_matches(const struct vmi_words *patterns, uint64_t age,
                                struct party *party);

/* place.c */
/* Where an entry goes, in the working directory. */
struct place {
    struct party *party;
    const struct entry *entry;
    int folder;
    const char *name;
};
/* Makes the folders on the way. A failure has been reported. */
bool vmi_place_open(struct party *party, const struct entry *entry, struct place *place);
bool vmi_place_is_up_to_date(const struct place *place);
/* Gives a draft in the place's folder its name. Returns 0 or an errno. */
int vmi_place_fill(const struct place *place, const char *draft);
int vmi_place_make_folder(const struct place *place);

/* copy.c */
void vmi_send_files(struct party *party, const struct entries *entries);
void vmi_receive_files(struct party *party);

#endif
