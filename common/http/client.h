#pragma once

#include <string_view>

#include "common/clock.h"
#include "common/host_port.h"
#include "common/http/message.h"
#include "common/result.h"

namespace tandem::http {

// A blocking GET over plain HTTP, for probe ports. The host is an IP address, and the body may be
// up to 8 MB. Any HTTP status is a success; only the status and the body are filled in.
Result<Response> Get(const HostPort& server, std::string_view path, Duration timeout);

}  // namespace tandem::http
