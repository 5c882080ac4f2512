#include "operator/render/model_volumes.h"

#include "operator/api/volumes.h"
#include "operator/render/launch.h"
#include "operator/render/pod_parts.h"

namespace tandem::render {
namespace {

using api::ModelSource;
using nlohmann::json;

bool NeedsPreparing(const api::Model& model) {
  return model.source == ModelSource::kHub || !model.path.ends_with(".gguf");
}

void MountModel(const api::Model& model, json& container, Access cache_access) {
  if (model.source != ModelSource::kHub) {
    Mount(container, api::kModelVolume, api::kModelFolder, Access::kRead);
  }
  if (NeedsPreparing(model)) {
    Mount(container, api::kCacheVolume, api::kCacheFolder, cache_access);
    Mount(container, api::kLinkVolume, api::kLinkFolder, cache_access);
  }
}

void AddCacheVolume(const api::Model& model, json& pod_spec) {
  if (model.cache_claim_name.empty()) {
    AddVolume(pod_spec, api::kCacheVolume, "emptyDir", json::object());
    return;
  }
  AddVolume(pod_spec, api::kCacheVolume, "persistentVolumeClaim",
            {{"claimName", model.cache_claim_name}});
  // A new claim belongs to root.
  pod_spec["securityContext"]["fsGroup"] = kUserId;
  pod_spec["securityContext"]["fsGroupChangePolicy"] = "OnRootMismatch";
}

}  // namespace

std::string ModelFileInPod(const api::Model& model) {
  return NeedsPreparing(model) ? std::string(api::kLinkFolder) + "/model.gguf"
                               : std::string(api::kModelFolder) + "/" + model.path;
}

std::string AdapterFolderInPod(const api::Model& model) {
  return model.source == ModelSource::kHub ? api::kCacheFolder : api::kModelFolder;
}

void AddWeightsVolume(const api::Model& model, json& pod_spec) {
  if (model.source == ModelSource::kHost) {
    // With type Directory, a missing folder would hold the pod in ContainerCreating and show only
    // in an event. Without a type the pod starts, and says that the model is missing.
    AddVolume(pod_spec, api::kModelVolume, "hostPath", {{"path", model.location}});
  } else if (model.source == ModelSource::kClaim) {
    AddVolume(pod_spec, api::kModelVolume, "persistentVolumeClaim",
              {{"claimName", model.location}, {"readOnly", true}});
  }
}

void AddModelVolumes(const api::Model& model, json& pod_spec, json& engine) {
  AddWeightsVolume(model, pod_spec);
  if (NeedsPreparing(model)) {
    AddCacheVolume(model, pod_spec);
    AddVolume(pod_spec, api::kLinkVolume, "emptyDir", json::object());
  }
  MountModel(model, engine, Access::kRead);
}

std::optional<json> PrepareContainer(const api::Spec& spec, const Options& options) {
  const api::Model& model = spec.model;
  if (!NeedsPreparing(model)) {
    return std::nullopt;
  }
  std::vector<std::string> command =
      PrepareArguments(spec, api::kModelFolder, ModelFileInPod(model));
  command.insert(command.begin(), "tandem-model");
  command.push_back(std::string("--cache=") + api::kCacheFolder);
  command.emplace_back(kTerminationLogFlag);

  json container = Container(api::kPrepareModelContainer, options, command);
  MountModel(model, container, Access::kWrite);
  if (!model.token_secret_name.empty()) {
    const json secret = {{"name", model.token_secret_name}, {"key", "token"}};
    container["env"].push_back({{"name", "HF_TOKEN"}, {"valueFrom", {{"secretKeyRef", secret}}}});
  }
  return container;
}

}  // namespace tandem::render
