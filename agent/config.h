#pragma once

#include <string>
#include <string_view>

#include "common/result.h"
#include "proto/config.pb.h"

namespace tandem::agent {

// Parses and checks the JSON form of an AgentConfig. An unknown field is an error: it would be a
// setting that this agent silently does not honour.
Result<v1::AgentConfig> ParseConfig(std::string_view bytes);

Result<v1::AgentConfig> LoadConfig(const std::string& path);

}  // namespace tandem::agent
