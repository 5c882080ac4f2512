#include "operator/cli/import.h"

#include <fmt/format.h>

#include <filesystem>
#include <vector>

#include "common/text.h"
#include "operator/api/mindie_settings.h"
#include "operator/api/overlay.h"
#include "operator/api/parse.h"
#include "operator/cli/import_draft.h"
#include "operator/cli/import_env.h"
#include "operator/cli/import_json.h"
#include "operator/cli/manifest.h"
#include "operator/render/engine.h"

namespace tandem::cli {
namespace {

using api::ValueAt;
using api::mindie::Dotted;
using api::mindie::Leaves;
using api::mindie::Place;
using nlohmann::json;

// The user_config.json that a manifest renders to. Null if it is not valid.
json RoundTrip(const json& manifest, const api::Scenes& scenes) {
  const api::Parsed parsed = api::ParsePDDeployment(manifest, scenes);
  if (!parsed.deployment) {
    return nullptr;
  }
  const auto config =
      render::RendererOf(parsed.deployment->spec.engine).UserConfig(*parsed.deployment);
  return config.ok() ? *config : json();
}

// Also removes the mappings and lists that this leaves empty.
json Without(json manifest, Place place) {
  do {
    json& parent = manifest.at(place.parent_pointer());
    if (parent.is_array()) {
      parent.clear();
    } else {
      parent.erase(place.back());
    }
    place.pop_back();
  } while (manifest.at(place).empty());
  return manifest;
}

// Drops each setting that the scene would supply anyway.
void Shorten(json& manifest, const json& rendered, const api::Scenes& scenes) {
  for (const api::Role role : api::kEngineRoles) {
    const Place settings = Place("/spec") / std::string(api::RoleName(role));
    std::vector<Place> candidates = {settings / "parallelism", settings / "ranksPerPod"};
    for (const Place& leaf : Leaves(ValueAt(manifest, settings / "config"))) {
      candidates.push_back(settings / "config" / leaf);
    }
    for (const Place& place : candidates) {
      if (!manifest.contains(place)) {
        continue;
      }
      if (const json shorter = Without(manifest, place); RoundTrip(shorter, scenes) == rendered) {
        manifest = shorter;
      }
    }
  }
}

// Where `name` leads from the folder of `file`. Never "-", which would mean standard input.
std::filesystem::path PathBeside(const std::filesystem::path& file,
                                 const std::filesystem::path& name) {
  std::filesystem::path path = file.has_parent_path() ? file.parent_path() : ".";
  for (const std::filesystem::path& part : name) {
    if (part != ".") {
      path /= part;
    }
  }
  return path;
}

std::string Brief(const json& value) {
  return Abbreviate(value.dump(), 200);
}

// Whether another step has carried it or said why not.
bool IsDealtWith(const std::string& name) {
  for (const std::string_view prefix : {"deploy_config.tls_config", "deploy_config.mindie_env_path",
                                        "deploy_config.deploy_mount_path.prefill_server_mount",
                                        "deploy_config.deploy_mount_path.decode_server_mount"}) {
    if (name.starts_with(prefix)) {
      return true;
    }
  }
  return name.find("${") != std::string::npos;
}

void NoteDifferences(const json& own, const json& rendered, const Place& parent,
                     api::FieldErrors& notes) {
  for (const Place& leaf : Leaves(own)) {
    const std::string name = Dotted(parent / leaf);
    const json& kept = ValueAt(rendered, leaf);
    if (own.at(leaf) != kept && !IsDealtWith(name)) {
      notes.push_back({name, fmt::format("not carried: {}{}", Brief(own.at(leaf)),
                                         kept.is_null() ? "" : " becomes " + Brief(kept))});
    }
  }
}

// Compares the user's file with what the manifest renders to, so nothing is lost in silence.
void NoteLosses(json own, const json& rendered, api::FieldErrors& notes) {
  for (const api::Role role : api::kEngineRoles) {
    const std::string key = SectionKey(role);
    NoteDifferences(own.at(key), rendered.at(key), Place() / key, notes);
    for (const Place& leaf : Leaves(rendered.at(key))) {
      if (!own.at(key).contains(leaf)) {
        notes.push_back({Dotted(Place() / key / leaf),
                         "is absent, and becomes " + Brief(rendered.at(key).at(leaf))});
      }
    }
    own.erase(key);
  }
  for (const char* key : {"mindie_ms_controller_config", "mindie_ms_coordinator_config"}) {
    if (own.contains(key)) {
      notes.push_back({key, "not carried; Tandem's operator and router take that program's place"});
    }
  }
  NoteDifferences(own, rendered, Place(), notes);
}

}  // namespace

Result<Imported> ImportUserConfig(const std::string& path, const api::Scenes& scenes) {
  TANDEM_ASSIGN_OR_RETURN(const json own, LoadJsonObject(path));
  Imported imported = DraftManifest(own, scenes);
  if (!imported.errors.empty()) {
    std::vector<std::string> lines;
    for (const api::FieldError& error : imported.errors) {
      lines.push_back(InputName(path) + ": " + api::Describe(error));
    }
    return Error{Code::kInvalidArgument, fmt::format("{}", fmt::join(lines, "\n"))};
  }
  const api::Parsed draft = api::ParsePDDeployment(imported.manifest, scenes);
  if (!draft.deployment) {
    imported.errors = draft.errors;
    imported.notes.push_back(
        {"deploy_config.mindie_env_path",
         "not carried, nor are other losses listed, until the file is mended"});
    return imported;
  }
  const json rendered = RoundTrip(imported.manifest, scenes);
  Shorten(imported.manifest, rendered, scenes);
  NoteLosses(own, rendered, imported.notes);
  if (const json& env_path = ValueAt(own, Place("/deploy_config/mindie_env_path"));
      env_path.is_string()) {
    ImportEnv(PathBeside(path, env_path.get<std::string>()), draft.deployment->spec, imported);
  }
  imported.errors = api::ParsePDDeployment(imported.manifest, scenes).errors;
  return imported;
}

}  // namespace tandem::cli
