#include "launch/digest.h"

#include "util/log.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { PIECE_SIZE = 64 * 1024 };

EVP_MD_CTX *vmi_digest_start(void)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    if (!context || !EVP_DigestInit(context, EVP_sha256()))
        vmi_fatal("OpenSSL cannot compute SHA-256");
    return context;
}

struct vmi_digest vmi_digest_finish(EVP_MD_CTX *context)
{
    struct vmi_digest digest;
    EVP_DigestFinal(context, digest.bytes, NULL);
    EVP_MD_CTX_free(context);
    return digest;
}

int vmi_digest_file(int folder, const char *path, bool (*goes_on)(void *), void *context,
                    struct vmi_digest *digest)
{
    int file = openat(folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return errno;
    EVP_MD_CTX *sum = vmi_digest_start();
    uint8_t piece[PIECE_SIZE];
    ssize_t size;
    while ((size = read(file, piece, sizeof piece)) > 0) {
        EVP_DigestUpdate(sum, piece, (size_t) size);
        if (goes_on && !goes_on(context))
            break;
    }
    int failure = size < 0 ? errno : size > 0 ? ECANCELED : 0;
    close(file);
    *digest = vmi_digest_finish(sum);
    return failure;
}
