/* Kubernetes keeps certificates and the values of Secrets in base64. */
#pragma once

/* Skips white space. NULL for NULL and for malformed text. The caller frees the result. */
char *base64_decode(const char *encoded);
