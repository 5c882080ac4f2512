#pragma once

#include "operator/api/engine.h"
#include "operator/api/fields.h"

// MindIE's part of EngineRules.
namespace tandem::api::mindie {

// Where the engine's container writes its log files if the spec has a hostLogPath.
inline constexpr const char* kLogFolder = "/root/mindie";

void CheckData(Fields& data, const nlohmann::json& original);

void CheckSections(Fields& config);

void Resolve(Resolution& resolution);

}  // namespace tandem::api::mindie
