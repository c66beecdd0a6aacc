/* Keys, and the secret files that they come from. */
#ifndef VMI_NET_KEY_H
#define VMI_NET_KEY_H

#include "util/job/roster.h"
#include "util/status.h"

/* Unpredictable bytes from the kernel. */
void vmi_random(void *bytes, size_t size);

/* HMAC-SHA-256 of a purpose and some bytes: a key for that purpose, or a proof of holding key. */
void vmi_key_derive(const uint8_t key[VMI_KEY_SIZE], const char *purpose, const void *bytes,
                    size_t size, uint8_t derived[VMI_KEY_SIZE]);
/* In constant time. */
bool vmi_key_equal(const uint8_t first[VMI_KEY_SIZE], const uint8_t second[VMI_KEY_SIZE]);

enum { VMI_SECRET_ID_SIZE = 16 };

struct vmi_secret {
    uint8_t key[VMI_KEY_SIZE];
    uint8_t id[VMI_SECRET_ID_SIZE]; /* public: tells a server which of its secrets a client has */
};

/* A NULL path means ~/.vmi/secret. White space around the text does not count. A file that others
 * can read is refused. VMI_NOT_FOUND: there is no such file. */
vmi_status vmi_secret_load(const char *path, struct vmi_secret *secret, struct vmi_error *error);

/* What a service accepts: one secret for each of its users. Starts as all zeros. */
struct vmi_secrets {
    struct vmi_secret *items;
    size_t count;
};

/* Adds a file's secret, or that of each file in a directory. With may_create, a file that does not
 * exist is made, with a message that says to copy it to each site. A NULL path means
 * ~/.vmi/secret. */
vmi_status vmi_secrets_add(struct vmi_secrets *secrets, const char *path, bool may_create,
                           struct vmi_error *error);
/* NULL if there is none. */
const struct vmi_secret *vmi_secrets_find(const struct vmi_secrets *secrets, const void *id,
                                          size_t size);
void vmi_secrets_free(struct vmi_secrets *secrets);

#endif
