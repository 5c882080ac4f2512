#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

// What an agent learns of its own pod through the downward API.
namespace tandem::render {

// Gives the engine's container its pod's and its node's addresses, and a file for each annotation
// that describes its devices. The file of an absent annotation is empty.
void AddPodInfo(nlohmann::json& pod_spec, nlohmann::json& container);

// Gives it a file for each annotation through which its ranks get orders.
void AddOrderFiles(nlohmann::json& pod_spec, nlohmann::json& container);

// The name of an annotation's file.
std::string_view FileOf(std::string_view annotation);

// Whether the pod has such a file.
bool ReadsAnnotation(const nlohmann::json& pod, std::string_view annotation);

}  // namespace tandem::render
