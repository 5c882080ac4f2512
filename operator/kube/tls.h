#pragma once

#include <openssl/types.h>

#include "common/result.h"
#include "operator/kube/transport.h"

namespace tandem::kube {

// Makes `context` present the certificate, and trust the authority and nothing else.
Status ConfigureTls(SSL_CTX* context, const TlsMaterial& material);

// Whether ConfigureTls would succeed.
Status CheckTls(const TlsMaterial& material);

}  // namespace tandem::kube
