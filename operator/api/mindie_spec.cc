#include "operator/api/mindie_spec.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "operator/api/mindie_config.h"
#include "operator/api/names.h"
#include "operator/api/overlay.h"
#include "operator/api/paths.h"
#include "operator/api/tls.h"
#include "operator/api/volumes.h"

namespace tandem::api::mindie {
namespace {

bool IsModelName(std::string_view name) {
  const auto is_alphanumeric = [](unsigned char letter) { return std::isalnum(letter) != 0; };
  const auto is_allowed = [&](char letter) {
    return is_alphanumeric(letter) || letter == '-' || letter == '.' || letter == '_';
  };
  return std::ranges::all_of(name, is_allowed) && is_alphanumeric(name.front()) &&
         is_alphanumeric(name.back());
}

// A host folder is mounted at its own path, where it must not hide what the container needs.
void CheckHostFolder(const std::string& folder, FieldErrors& errors) {
  for (const char* needed :
       {kAgentFolder, kConfigFolder, kPodInfoFolder, kSecretsFolder, "/tmp", "/dev/shm", "/etc",
        "/usr/local/Ascend", "/var/queue_schedule", kLogFolder}) {
    if (IsWithin(needed, folder)) {
      errors.push_back(
          {"spec.model.uri",
           fmt::format("{} is mounted at the same path in the container, and would hide its {}; "
                       "name a folder further down",
                       Quote(folder), needed)});
      return;
    }
  }
}

void CheckModel(const Resolution& resolution) {
  const Model& model = resolution.spec.model;
  FieldErrors& errors = resolution.errors;
  const bool has_uri = !model.location.empty();
  if (has_uri && model.source == ModelSource::kHub) {
    errors.push_back({"spec.model.uri",
                      "Tandem does not download weights for MindIE; put them on a volume, and "
                      "write host:///FOLDER or pvc://CLAIM"});
  } else if (has_uri && model.source == ModelSource::kHost) {
    CheckHostFolder(model.location, errors);
  }
  if (model.path.ends_with(".gguf")) {
    errors.push_back({"spec.model.path", "MindIE cannot read a GGUF; name a checkpoint's folder"});
  }
  if (!model.name.empty() && !IsModelName(model.name)) {
    errors.push_back({"spec.model.name", Quote(model.name) +
                                             " is not a name that MindIE takes; use letters and "
                                             "digits, with '-', '_' or '.' between them"});
  }
  const Profile& profile = resolution.profile;
  if (!model.expert_map_file.empty() && profile.prefill.expert_map_config.empty() &&
      profile.decode.expert_map_config.empty()) {
    errors.push_back({"spec.model.expertMapFile",
                      fmt::format("the family {} has no use for one; remove it", profile.family)});
  }
}

void SettleTls(Resolution& resolution) {
  Spec& spec = resolution.spec;
  Tls& tls = spec.tls;
  const auto note = [&](std::string_view key, const std::string& message) {
    resolution.notes.push_back({fmt::format("spec.tls.{}", key), message});
  };
  if (tls.secrets.contains("ccae") && ValueAt(spec.engine_data, "/ccae"_json_pointer) != true) {
    resolution.errors.push_back(
        {"spec.tls.ccae", fmt::format("the scene {} has no CCAE channel; remove it", spec.scene)});
  }
  for (const TlsChannel& channel : kTlsChannels) {
    if (!channel.in_servers && tls.secrets.contains(channel.key)) {
      note(channel.key,
           "concerns MindIE's own controller, so it reaches only --format mindie-user-config");
    }
  }
  if (tls.secrets.empty() && !tls.kmc_secret_name.empty()) {
    tls.kmc_secret_name.clear();
    note("kmc", "is unused while no channel is on");
  }
}

}  // namespace

void CheckSpec(Resolution& resolution) {
  if (resolution.spec.image.empty()) {
    resolution.errors.push_back({"spec.image", "is required; name an image that has MindIE"});
  }
  CheckModel(resolution);
  SettleTls(resolution);
}

}  // namespace tandem::api::mindie
