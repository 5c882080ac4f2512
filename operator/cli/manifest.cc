#include "operator/cli/manifest.h"

#include <fmt/format.h>
#include <unistd.h>

#include <set>
#include <utility>

#include "common/files.h"
#include "common/yaml/yaml.h"
#include "operator/api/names.h"
#include "operator/api/overlay.h"
#include "operator/api/parse.h"
#include "operator/cli/rollout_notes.h"

namespace tandem::cli {
namespace {

using nlohmann::json;

std::string TextField(const json& object, const char* key) {
  return object.contains(key) && object.at(key).is_string() ? object.at(key) : "";
}

// An object with a missing or mistyped kind is kept, so that the mistake is reported.
bool IsOtherKind(const json& object) {
  const std::string kind = TextField(object, "kind");
  const std::string api_version = TextField(object, "apiVersion");
  return !kind.empty() && kind != api::kKind && !api_version.starts_with(api::kGroup);
}

void CollectDeployments(const json& document, std::vector<const json*>& found) {
  // `kubectl get -o yaml` wraps several objects in a list.
  if (TextField(document, "kind").ends_with("List") && document.contains("items")) {
    for (const json& item : document.at("items")) {
      CollectDeployments(item, found);
    }
  } else if (!IsOtherKind(document)) {
    found.push_back(&document);
  }
}

api::Parsed ParseInNamespace(json object, const api::Scenes& scenes, const std::string& wanted) {
  const auto place = "/metadata/namespace"_json_pointer;
  const json own = api::ValueAt(object, place);
  if (wanted.empty() || own == wanted) {
    return api::ParsePDDeployment(object, scenes);
  }
  api::Put(object, place, wanted);
  api::Parsed parsed = api::ParsePDDeployment(object, scenes);
  if (!own.is_null()) {
    parsed.deployment.reset();
    parsed.errors.push_back(
        {"metadata.namespace", "differs from --namespace " + api::Quote(wanted) + "; remove one"});
  }
  return parsed;
}

// An object that comes from a cluster tells what its PDScalers asked for.
void TakeCountsInForce(const json& object, api::Spec& spec) {
  for (const api::Role role : api::kEngineRoles) {
    api::EngineRole& settings = api::EngineRoleOf(spec, role);
    const json& count = api::ValueAt(
        object, "/status"_json_pointer / std::string(api::RoleName(role)) / "desiredReplicas");
    if (settings.pods.has_scaler && count.is_number_integer() && count >= 0 &&
        count <= api::kMaxPodsInRole / settings.layout.pods) {
      settings.pods.replicas = count;
    }
  }
}

Result<Manifest> ParseAll(const std::vector<const json*>& objects, const std::string& file,
                          const api::Scenes& scenes, const std::string& namespace_name) {
  Manifest manifest;
  std::vector<std::string> mistakes;
  std::set<std::pair<std::string, std::string>> names;
  for (std::size_t i = 0; i < objects.size(); ++i) {
    api::Parsed parsed = ParseInNamespace(*objects[i], scenes, namespace_name);
    if (parsed.deployment) {
      if (!names.emplace(parsed.deployment->namespace_name, parsed.deployment->name).second) {
        parsed.errors.push_back(
            {"metadata.name", api::Quote(parsed.deployment->name) + " appears twice; rename one"});
      }
      TakeCountsInForce(*objects[i], parsed.deployment->spec);
      NoteRollout(*parsed.deployment, parsed.notes);
      manifest.deployments.push_back(*std::move(parsed.deployment));
    }
    const std::string place =
        objects.size() == 1 ? file : fmt::format("{}: PDDeployment {}", file, i + 1);
    for (const api::FieldError& error : parsed.errors) {
      mistakes.push_back(place + ": " + api::Describe(error));
    }
    for (const api::FieldError& note : parsed.notes) {
      manifest.notes.push_back(place + ": note: " + api::Describe(note));
    }
  }
  if (!mistakes.empty()) {
    return Error{Code::kInvalidArgument, fmt::format("{}", fmt::join(mistakes, "\n"))};
  }
  return manifest;
}

}  // namespace

std::string InputName(const std::string& path) {
  return path == "-" ? "standard input" : path;
}

Result<std::string> ReadInput(const std::string& path) {
  return path == "-" ? ReadToEnd(STDIN_FILENO, InputName(path), yaml::kMaxInputBytes)
                     : ReadFile(path, yaml::kMaxInputBytes);
}

Result<Manifest> LoadManifest(const std::string& path, const api::Scenes& scenes,
                              const std::string& namespace_name) {
  const std::string file = InputName(path);
  TANDEM_ASSIGN_OR_RETURN(const std::string bytes, ReadInput(path));
  const auto documents = yaml::ParseYamlDocuments(bytes);
  if (!documents.ok()) {
    return documents.error().Within(file);
  }
  std::vector<const json*> objects;
  for (const json& document : *documents) {
    CollectDeployments(document, objects);
  }
  if (objects.empty()) {
    return Error{Code::kNotFound, file + ": holds no PDDeployment"};
  }
  return ParseAll(objects, file, scenes, namespace_name);
}

}  // namespace tandem::cli
