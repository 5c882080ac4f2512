#pragma once

#include <memory>

#include "common/result.h"
#include "common/tls/identity.h"

namespace tandem::http {

class ServerTls;

// TLS 1.2 or later, with that certificate. Clients need none.
Result<std::shared_ptr<ServerTls>> MakeServerTls(const tls::Identity& identity);

}  // namespace tandem::http
