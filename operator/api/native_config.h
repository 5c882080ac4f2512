#pragma once

#include "operator/api/engine.h"
#include "operator/api/fields.h"

// The native engine's part of EngineRules.
namespace tandem::api {

void CheckNativeData(Fields& data, const nlohmann::json& original);

void CheckNativeConfig(Fields& config);

void ResolveNative(Resolution& resolution);

}  // namespace tandem::api
