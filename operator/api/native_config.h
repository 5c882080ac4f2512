#pragma once

#include "operator/api/engine.h"
#include "operator/api/fields.h"

// The native engine's part of EngineRules.
namespace tandem::api {

void CheckNativeData(Fields& data);

void CheckNativeConfig(Fields& config);

void ResolveNative(Resolution& resolution);

}  // namespace tandem::api
