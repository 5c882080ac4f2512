#include "operator/cli/manifest.h"

#include <fmt/format.h>
#include <unistd.h>

#include <set>
#include <utility>

#include "common/files.h"
#include "common/yaml/yaml.h"
#include "operator/api/names.h"
#include "operator/api/parse.h"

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

Result<std::vector<api::PDDeployment>> ParseAll(const std::vector<const json*>& objects,
                                                const std::string& file) {
  std::vector<api::PDDeployment> deployments;
  std::vector<std::string> mistakes;
  std::set<std::pair<std::string, std::string>> names;
  for (std::size_t i = 0; i < objects.size(); ++i) {
    api::Parsed parsed = api::ParsePDDeployment(*objects[i]);
    if (parsed.deployment) {
      if (!names.emplace(parsed.deployment->namespace_name, parsed.deployment->name).second) {
        parsed.errors.push_back(
            {"metadata.name", api::Quote(parsed.deployment->name) + " appears twice; rename one"});
      }
      deployments.push_back(*std::move(parsed.deployment));
    }
    const std::string place =
        objects.size() == 1 ? file : fmt::format("{}: PDDeployment {}", file, i + 1);
    for (const api::FieldError& error : parsed.errors) {
      mistakes.push_back(place + ": " + api::Describe(error));
    }
  }
  if (!mistakes.empty()) {
    return Error{Code::kInvalidArgument, fmt::format("{}", fmt::join(mistakes, "\n"))};
  }
  return deployments;
}

}  // namespace

Result<std::vector<api::PDDeployment>> LoadManifest(const std::string& path) {
  const std::string file = path == "-" ? "standard input" : path;
  TANDEM_ASSIGN_OR_RETURN(const std::string text,
                          path == "-" ? ReadToEnd(STDIN_FILENO, file, yaml::kMaxInputBytes)
                                      : ReadFile(path, yaml::kMaxInputBytes));
  const auto documents = yaml::ParseYamlDocuments(text);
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
  return ParseAll(objects, file);
}

}  // namespace tandem::cli
