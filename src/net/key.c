#include "net/key.h"

#include "util/log.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <string.h>
#include <sys/random.h>

void vmi_random(void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = getrandom((uint8_t *) bytes + done, size - done, 0);
        if (got < 0 && errno != EINTR)
            vmi_fatal("the kernel gives no random bytes: %s", strerror(errno));
        if (got > 0)
            done += (size_t) got;
    }
}

void vmi_key_derive(const uint8_t key[VMI_KEY_SIZE], const char *purpose, const void *bytes,
                    size_t size, uint8_t derived[VMI_KEY_SIZE])
{
    struct vmi_writer input = {0};
    vmi_write_text(&input, purpose);
    vmi_write_raw(&input, bytes, size);
    if (!HMAC(EVP_sha256(), key, VMI_KEY_SIZE, input.bytes, input.size, derived, NULL))
        vmi_fatal("OpenSSL cannot compute HMAC-SHA-256");
    OPENSSL_cleanse(input.bytes, input.size);
    vmi_writer_free(&input);
}

bool vmi_key_equal(const uint8_t first[VMI_KEY_SIZE], const uint8_t second[VMI_KEY_SIZE])
{
    return CRYPTO_memcmp(first, second, VMI_KEY_SIZE) == 0;
}
