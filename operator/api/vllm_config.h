#pragma once

#include "operator/api/engine.h"
#include "operator/api/fields.h"

// vLLM's part of EngineRules.
namespace tandem::api::vllm {

void CheckData(Fields& data, const nlohmann::json& original);

void Resolve(Resolution& resolution);

// Whether the scene's KV connector is told both roles' layouts, as Mooncake's is.
bool ConnectorNeedsLayouts(const Spec& spec);

}  // namespace tandem::api::vllm
