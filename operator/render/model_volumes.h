#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "operator/api/types.h"
#include "operator/render/render.h"

// How the model gets into a prefill or decode pod.
namespace tandem::render {

// Where the engine's container finds the GGUF.
std::string ModelFileInPod(const api::Model& model);

// The model's volume, or the cache for a model from the hub.
std::string AdapterFolderInPod(const api::Model& model);

// Adds api::kModelVolume, unless the model comes from the hub.
void AddWeightsVolume(const api::Model& model, nlohmann::json& pod_spec);

// Adds all of a GGUF's volumes to the pod, and mounts them read-only in `engine`.
void AddModelVolumes(const api::Model& model, nlohmann::json& pod_spec, nlohmann::json& engine);

// The init container that downloads, unpacks and converts. A GGUF on a volume needs none.
std::optional<nlohmann::json> PrepareContainer(const api::Spec& spec, const Options& options);

}  // namespace tandem::render
