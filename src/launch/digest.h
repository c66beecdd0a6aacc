/* The SHA-256 of a file's contents, by which copies are known to be the same. */
#ifndef VMI_LAUNCH_DIGEST_H
#define VMI_LAUNCH_DIGEST_H

#include <openssl/evp.h>
#include <stdbool.h>
#include <stdint.h>

enum { VMI_DIGEST_SIZE = 32 };

struct vmi_digest {
    uint8_t bytes[VMI_DIGEST_SIZE];
};

/* Feed it with EVP_DigestUpdate. The second frees it. */
EVP_MD_CTX *vmi_digest_start(void);
struct vmi_digest vmi_digest_finish(EVP_MD_CTX *context);

/* Returns 0 or an errno. goes_on, unless NULL, is asked now and then. */
int vmi_digest_file(int folder, const char *path, bool (*goes_on)(void *), void *context,
                    struct vmi_digest *digest);

#endif
