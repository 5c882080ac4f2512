#include "operator/scenes/load.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <set>

#include "common/files.h"
#include "common/yaml/yaml.h"
#include "operator/api/engine.h"
#include "operator/api/parse.h"

namespace tandem::scenes {
namespace {

using nlohmann::json;

constexpr std::size_t kMaxCustomScenes = 64;

struct Source {
  std::string place;
  json document;
};

// Hidden entries are left out: a mounted ConfigMap keeps a second copy of its files in them.
Result<std::vector<std::string>> FilesAt(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_directory(path, error)) {
    return std::vector{path};
  }
  std::vector<std::string> files;
  for (std::filesystem::directory_iterator entry(path, error), end; entry != end;
       entry.increment(error)) {
    const std::string extension = entry->path().extension();
    if (!entry->path().filename().string().starts_with('.') &&
        (extension == ".yaml" || extension == ".yml" || extension == ".json")) {
      files.push_back(entry->path());
    }
  }
  if (error) {
    return Error{Code::kInvalidArgument, fmt::format("cannot list {}: {}", path, error.message())};
  }
  std::ranges::sort(files);
  return files;
}

// Kubernetes objects are skipped, so that scenes and manifests can share a folder or a file.
Status ReadSources(const std::string& path, std::vector<Source>& sources) {
  const std::size_t before = sources.size();
  TANDEM_ASSIGN_OR_RETURN(const auto files, FilesAt(path));
  for (const std::string& file : files) {
    TANDEM_ASSIGN_OR_RETURN(const std::string text, ReadFile(file, yaml::kMaxInputBytes));
    const auto documents = yaml::ParseYamlDocuments(text);
    if (!documents.ok()) {
      return documents.error().Within(file);
    }
    for (std::size_t i = 0; i < documents->size(); ++i) {
      if (!(*documents)[i].contains("apiVersion")) {
        sources.push_back(
            {documents->size() == 1 ? file : fmt::format("{}: document {}", file, i + 1),
             (*documents)[i]});
      }
    }
    if (sources.size() > kMaxCustomScenes) {
      return Error{Code::kOutOfRange,
                   fmt::format("{}: more than {} custom scenes", file, kMaxCustomScenes)};
    }
  }
  if (sources.size() == before) {
    return Error{Code::kNotFound, path + ": holds no scene"};
  }
  return {};
}

json TrialSpec(const api::Scene& scene, const api::Profile& profile) {
  json spec = {{"scene", scene.name},
               {"engine", api::RulesOf(scene.engine).name},
               {"image", "trial"},
               {"model", {{"uri", "pvc://trial"}, {"family", profile.family}}},
               {"maxSeqLen", profile.max_seq_len}};
  for (const api::Role role : api::kEngineRoles) {
    if (!profile.Of(role).layout.degrees) {
      spec[api::RoleName(role)]["parallelism"]["tp"] = 1;
    }
  }
  return spec;
}

// Without an expert map, and with one if the profile has settings for that.
api::FieldErrors TryProfile(const api::Scene& scene, const api::Profile& profile,
                            const api::Scenes& scenes) {
  json trial = {{"apiVersion", api::kApiVersion},
                {"kind", api::kKind},
                {"metadata", {{"name", "trial"}}},
                {"spec", TrialSpec(scene, profile)}};
  api::FieldErrors errors = ParsePDDeployment(trial, scenes).errors;
  if (!errors.empty() ||
      (profile.prefill.expert_map_config.empty() && profile.decode.expert_map_config.empty())) {
    return errors;
  }
  trial["spec"]["model"]["expertMapFile"] = "map.json";
  return ParsePDDeployment(trial, scenes).errors;
}

api::FieldErrors TryOut(const api::Scene& scene, const api::Scenes& scenes) {
  api::FieldErrors errors;
  api::ChooseProfile(scene, scene.family, scene.max_seq_len, errors);
  // A mistake that several tiers inherit is reported once.
  std::set<std::string> seen;
  for (const api::Profile& profile : scene.profiles) {
    const std::string place =
        "family " + profile.family + (profile.tier.empty() ? "" : ", tier " + profile.tier);
    for (const auto& error : TryProfile(scene, profile, scenes)) {
      if (seen.insert(Describe(error)).second) {
        errors.push_back({place, Describe(error)});
      }
    }
  }
  return errors;
}

// An engine that is only inherited is left until a deployment asks for it: a scene's author need
// not make its template suit one that they never use.
api::FieldErrors TryOutEngines(const json& document, const api::Scenes& scenes) {
  const api::Scene& scene = *scenes.Find(document.at("name").get<std::string>());
  api::FieldErrors errors = TryOut(scene, scenes);
  for (const api::Scene& other : scene.other_engines) {
    const std::string name(api::RulesOf(other.engine).name);
    if (!document.contains(json::json_pointer("/engines") / name)) {
      continue;
    }
    for (const api::FieldError& error : TryOut(other, scenes)) {
      errors.push_back({"engines." + name, Describe(error)});
    }
  }
  return errors;
}

}  // namespace

Result<api::Scenes> Load(const std::vector<std::string>& paths) {
  std::vector<Source> waiting;
  for (const std::string& path : paths) {
    TANDEM_RETURN_IF_ERROR(ReadSources(path, waiting));
  }
  api::Scenes scenes = api::BuiltInScenes();
  std::vector<std::string> mistakes;
  while (!waiting.empty()) {
    auto next = std::ranges::find_if(
        waiting, [&](const Source& source) { return scenes.HasParentOf(source.document); });
    // If none is ready, adding any of them says why.
    next = next == waiting.end() ? waiting.begin() : next;
    api::FieldErrors errors = scenes.Add(next->document);
    if (errors.empty()) {
      errors = TryOutEngines(next->document, scenes);
    }
    for (const api::FieldError& error : errors) {
      mistakes.push_back(next->place + ": " + Describe(error));
    }
    waiting.erase(next);
  }
  if (!mistakes.empty()) {
    return Error{Code::kInvalidArgument, fmt::format("{}", fmt::join(mistakes, "\n"))};
  }
  return scenes;
}

}  // namespace tandem::scenes
