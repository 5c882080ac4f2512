#include "operator/cli/import_env.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <vector>

#include "operator/api/fields.h"
#include "operator/cli/import_json.h"

namespace tandem::cli {
namespace {

using nlohmann::json;

// Values are a mix of text and numbers.
void ReadVariables(api::Fields group, std::map<std::string, std::string>& variables) {
  for (const auto& item : group.Json().items()) {
    const json& value = item.value();
    if (value.is_string() || value.is_number()) {
      variables[item.key()] = value.is_string() ? value.get<std::string>() : value.dump();
    } else {
      group.Fail(item.key(), "not carried, since it is " + api::Show(value));
    }
  }
}

}  // namespace

void ImportEnv(const std::string& path, const api::Spec& spec, Imported& imported) {
  const Result<json> document = LoadJsonObject(path);
  if (!document.ok()) {
    imported.notes.push_back(
        {"deploy_config.mindie_env_path",
         "not carried, so the scene's environment applies: " + document.error().message});
    return;
  }
  api::Fields file(*document, "mindie_env", imported.notes);
  std::map<std::string, std::string> common;
  ReadVariables(file.Object("mindie_common_env"), common);
  for (const api::Role role : api::kEngineRoles) {
    const std::string key = fmt::format("mindie_server_{}_env", api::RoleName(role));
    std::map<std::string, std::string> variables = common;
    ReadVariables(api::Fields(file).Object(key), variables);
    std::vector<std::string> added;
    for (const api::EnvVar& variable : api::EngineRoleOf(spec, role).env) {
      const auto own = variables.find(variable.name);
      if (own == variables.end()) {
        added.push_back(variable.name + "=" + variable.value);
      } else if (own->second == variable.value) {
        variables.erase(own);
      }
    }
    for (const auto& [name, value] : variables) {
      imported.manifest["spec"][api::RoleName(role)]["env"].push_back(
          {{"name", name}, {"value", value}});
    }
    if (!added.empty()) {
      imported.notes.push_back(
          {file.PathOf(key), fmt::format("Tandem also sets {}", fmt::join(added, ", "))});
    }
  }
  for (const char* key : {"mindie_ms_controller_env", "mindie_ms_coordinator_env"}) {
    if (!file.Object(key).Json().empty()) {
      file.Fail(key, "not carried; Tandem runs no such program");
    }
  }
}

}  // namespace tandem::cli
