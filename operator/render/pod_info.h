#pragma once

#include <nlohmann/json_fwd.hpp>

// What an agent learns of its own pod through the downward API.
namespace tandem::render {

// Gives the engine's container its pod's and its node's addresses, and a file for each annotation
// that describes its devices. The file of an absent annotation is empty.
void AddPodInfo(nlohmann::json& pod_spec, nlohmann::json& container);

// Whether the pod has a file for the annotation api::kChipFaultsAnnotation.
bool ReadsChipFaults(const nlohmann::json& pod);

}  // namespace tandem::render
