#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "operator/api/types.h"

// Adapters reach an instance as an annotation on its leader, which can change while that runs.
namespace tandem::render {

// The JSON form of tandem.v1.AdapterSet. Empty for none.
std::string AdapterOrder(const std::vector<api::Adapter>& adapters);

// The names in such an order.
std::vector<std::string> NamesInOrder(const std::string& order);

// Whether the pod leads an instance, and reads the annotation.
bool TakesAdapters(const nlohmann::json& pod);

// Annotates a new pod that takes adapters, and leaves any other as it is.
void GiveAdapters(const std::string& order, nlohmann::json& pod);

}  // namespace tandem::render
