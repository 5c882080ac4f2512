#include "operator/api/mindie_settings.h"

#include <fmt/core.h>

#include <map>

#include "operator/api/names.h"
#include "operator/api/volumes.h"

namespace tandem::api::mindie {
namespace {

using nlohmann::json;

Place Under(std::string_view parent, std::string_view key) {
  return Place(fmt::format("{}/{}", parent, key));
}

bool ConcernsTls(const Place& place) {
  const std::string section = place.parent_pointer().to_string();
  if (section != "/ServerConfig" && section != "/BackendConfig") {
    return false;
  }
  for (const std::string_view part : {"tls", "Tls", "TLS", "https", "interCommPk", "Ksf"}) {
    if (place.back().find(part) != std::string::npos) {
      return true;
    }
  }
  return false;
}

void CollectLeaves(const json& value, const Place& place, std::vector<Place>& leaves) {
  if (value.is_object() && !value.empty()) {
    for (const auto& item : value.items()) {
      CollectLeaves(item.value(), place / item.key(), leaves);
    }
  } else if (place == Deploy("ModelConfig") && value.is_array() && value.size() == 1) {
    CollectLeaves(value.front(), place / 0, leaves);
  } else if (!place.empty()) {
    leaves.push_back(place);
  }
}

}  // namespace

Place Server(std::string_view key) {
  return Under("/ServerConfig", key);
}

Place Backend(std::string_view key) {
  return Under("/BackendConfig", key);
}

Place Schedule(std::string_view key) {
  return Under("/BackendConfig/ScheduleConfig", key);
}

Place Deploy(std::string_view key) {
  return Under("/BackendConfig/ModelDeployConfig", key);
}

Place ModelEntry(std::string_view key) {
  return Under("/BackendConfig/ModelDeployConfig/ModelConfig/0", key);
}

Place DeepSeek(std::string_view key) {
  return Under("/BackendConfig/ModelDeployConfig/ModelConfig/0/models/deepseekv2", key);
}

std::string Dotted(const Place& place) {
  if (place.empty()) {
    return "";
  }
  const std::string parent = Dotted(place.parent_pointer());
  const std::string& key = place.back();
  if (!IsVariableName(key)) {
    return fmt::format("{}[{}]", parent, key == "0" ? key : Quote(key));
  }
  return parent.empty() ? key : parent + "." + key;
}

std::string FieldOf(Role role, const Place& place) {
  return fmt::format("spec.{}.config.{}", RoleName(role), Dotted(place));
}

std::string_view DecidedBy(const Place& place) {
  static const std::map<Place, std::string_view> kDeciders = {
      {Server("inferMode"), "the role"},
      {Backend("npuDeviceIds"), "ranksPerPod"},
      {Backend("multiNodesInferEnabled"), "podsPerReplica"},
      {Schedule("distributedEnable"), "ServerConfig.distDPServerEnabled"},
      {Deploy("maxSeqLen"), "spec.maxSeqLen"},
      {ModelEntry("modelName"), "spec.model.name"},
      {ModelEntry("worldSize"), "ranksPerPod"},
      {ModelEntry("dp"), "parallelism.dp"},
      {ModelEntry("tp"), "parallelism.tp"},
      {ModelEntry("cp"), "parallelism.cp"},
      {ModelEntry("sp"), "parallelism.sp"},
      {ModelEntry("pp"), "parallelism.pp"},
      {ModelEntry("moe_ep"), "parallelism.ep"},
      {ModelEntry("moe_tp"), "parallelism.moeTp"},
      {DeepSeek("eplb/expert_map_file"), "spec.model.expertMapFile"},
  };
  if (ConcernsTls(place)) {
    return "spec.tls";
  }
  const auto found = kDeciders.find(place);
  return found == kDeciders.end() ? "" : found->second;
}

std::vector<Place> Leaves(const json& settings) {
  std::vector<Place> leaves;
  CollectLeaves(settings, Place(), leaves);
  return leaves;
}

std::string VolumeFolder(const Model& model) {
  return model.source == ModelSource::kHost ? model.location : kModelFolder;
}

std::string PathInPod(const Model& model, const std::string& relative) {
  return relative.empty() ? VolumeFolder(model) : VolumeFolder(model) + "/" + relative;
}

}  // namespace tandem::api::mindie
