#include "operator/api/mounts.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <string>
#include <vector>

#include "operator/api/engine.h"
#include "operator/api/names.h"
#include "operator/api/overlay.h"
#include "operator/api/paths.h"
#include "operator/api/pod_template.h"
#include "operator/api/volumes.h"

namespace tandem::api {
namespace {

using nlohmann::json;

constexpr std::array kOwnFolders = {kAgentFolder, kConfigFolder, kPodInfoFolder,
                                    kModelFolder, kCacheFolder,  kLinkFolder};

// These two give nothing for a value of another type, which ReadPodTemplate reports.
const json& ListAt(const json& holder, const json::json_pointer& place) {
  static const json kEmpty = json::array();
  const json& list = ValueAt(holder, place);
  return list.is_array() ? list : kEmpty;
}

std::string_view TextAt(const json& holder, const char* key) {
  const json& text = ValueAt(holder, json::json_pointer() / key);
  return text.is_string() ? text.get_ref<const std::string&>() : std::string_view();
}

// Judges the mounts in one role's pods.
class MountCheck {
 public:
  MountCheck(const Spec& spec, Role role, FieldErrors& errors)
      : spec_(spec), role_(role), errors_(errors) {
    AddVolumesOf(PodsOf(spec, role).pod_template);
    if (role != Role::kRouter) {
      AddVolumesOf(spec.scene_pod_template);
      volumes_.insert(volumes_.end(), kEngineVolumes.begin(), kEngineVolumes.end());
    }
  }

  void CheckTemplate(const json& pod_template, const std::string& path) {
    for (const char* key : {"containers", "initContainers"}) {
      const json& containers = ListAt(pod_template, "/spec"_json_pointer / key);
      for (std::size_t i = 0; i < containers.size(); ++i) {
        CheckContainer(containers[i], fmt::format("{}.spec.{}[{}]", path, key, i));
      }
    }
  }

 private:
  void AddVolumesOf(const json& pod_template) {
    for (const json& volume : ListAt(pod_template, "/spec/volumes"_json_pointer)) {
      volumes_.push_back(TextAt(volume, "name"));
    }
  }

  void CheckContainer(const json& container, const std::string& path) {
    const json& mounts = ListAt(container, "/volumeMounts"_json_pointer);
    for (std::size_t i = 0; i < mounts.size(); ++i) {
      const std::string mount = fmt::format("{}.volumeMounts[{}]", path, i);
      CheckVolume(TextAt(mounts[i], "name"), mount + ".name");
      if (IsTandems(TextAt(container, "name"))) {
        CheckFolder(TextAt(mounts[i], "mountPath"), mount + ".mountPath");
      }
    }
  }

  void CheckVolume(std::string_view name, const std::string& field) {
    if (name.empty() || name.starts_with(kSecretVolumePrefix) ||
        std::ranges::count(volumes_, name) > 0) {
      return;
    }
    const std::string fix =
        Closest(name, volumes_) ? Suggest(name, volumes_) : "add it to the template's spec.volumes";
    errors_.push_back({field, fmt::format("{} is not a volume of the pod; {}", Quote(name), fix)});
  }

  void CheckFolder(std::string_view folder, const std::string& field) {
    if (role_ != Role::kRouter && HidesWeights(folder)) {
      errors_.push_back(
          {field, Quote(folder) + " would hide the weights of spec.model; use another mountPath"});
    } else if (std::ranges::count(kOwnFolders, Normalized(folder)) > 0) {
      errors_.push_back({field, Quote(folder) + " is set by Tandem; use another mountPath"});
    }
  }

  // A mount above their volume lies under it, and one further down replaces only some files.
  [[nodiscard]] bool HidesWeights(std::string_view folder) const {
    const std::filesystem::path volume = RulesOf(spec_.engine).volume_folder(spec_.model);
    return !volume.empty() && IsWithin(folder, volume) &&
           IsWithin(volume / spec_.model.path, folder);
  }

  [[nodiscard]] bool IsTandems(std::string_view container) const {
    if (role_ == Role::kRouter) {
      return container == kRouterContainer;
    }
    const OwnContainers own = EngineContainers();
    return container == own.main || std::ranges::count(own.init, container) > 0;
  }

  const Spec& spec_;
  Role role_;
  FieldErrors& errors_;
  // Those of Tandem count whether or not this spec needs them.
  std::vector<std::string_view> volumes_;
};

}  // namespace

void CheckMounts(const Spec& spec, FieldErrors& errors) {
  const std::size_t errors_before = errors.size();
  // Both roles have it, and its mistakes are reported once.
  for (const Role role : kEngineRoles) {
    if (errors.size() == errors_before) {
      MountCheck(spec, role, errors).CheckTemplate(spec.scene_pod_template, "the scene's template");
    }
  }
  for (const Role role : kRoles) {
    MountCheck(spec, role, errors)
        .CheckTemplate(PodsOf(spec, role).pod_template,
                       fmt::format("spec.{}.template", RoleName(role)));
  }
}

}  // namespace tandem::api
