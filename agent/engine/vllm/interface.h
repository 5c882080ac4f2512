#pragma once

#include <string>

#include "common/result.h"

namespace tandem::agent::vllm {

// The name of the network interface that has this IP address.
Result<std::string> InterfaceOf(const std::string& ip);

}  // namespace tandem::agent::vllm
