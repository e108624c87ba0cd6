#include "store/scram.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <string.h>

#include "base/random.h"
#include "base/text.h"

enum { SALT_BYTES = 16, KEY_BYTES = SHA256_DIGEST_LENGTH, ENCODED_SIZE = (KEY_BYTES + 2) / 3 * 4 + 1 };

static bool derive(const unsigned char *salted, const char *purpose, unsigned char *key)
{
    return HMAC(EVP_sha256(), salted, KEY_BYTES, (const unsigned char *)purpose, strlen(purpose), key, NULL);
}

/* RFC 5802, section 3, written as in RFC 5803. */
ls_status scram_quick_verifier(const char *password, char **out, struct ls_error *err)
{
    unsigned char salt[SALT_BYTES], salted[KEY_BYTES], client[KEY_BYTES], stored[KEY_BYTES],
        server[KEY_BYTES];
    random_bytes(salt, sizeof salt);
    if (!PKCS5_PBKDF2_HMAC(password, -1, salt, SALT_BYTES, 1, EVP_sha256(), KEY_BYTES, salted) ||
        !derive(salted, "Client Key", client) || !derive(salted, "Server Key", server) ||
        !SHA256(client, KEY_BYTES, stored))
        return ls_fail(err, LS_IO, "hash the password: OpenSSL refused");
    char encoded[3][ENCODED_SIZE];
    EVP_EncodeBlock((unsigned char *)encoded[0], salt, SALT_BYTES);
    EVP_EncodeBlock((unsigned char *)encoded[1], stored, KEY_BYTES);
    EVP_EncodeBlock((unsigned char *)encoded[2], server, KEY_BYTES);
    *out = text_format("SCRAM-SHA-256$1:%s$%s:%s", encoded[0], encoded[1], encoded[2]);
    return LS_OK;
}
