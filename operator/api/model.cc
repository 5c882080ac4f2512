#include "operator/api/model.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "operator/api/engine.h"
#include "operator/api/names.h"
#include "operator/api/paths.h"

namespace tandem::api {
namespace {

constexpr std::string_view kUriForms = "write host:///FOLDER, pvc://CLAIM or hf://ORG/NAME";

constexpr std::size_t kMaxAdapters = 64;
constexpr Range kAdapterScaleRange = {-100, 100};

bool IsPackage(std::string_view path) {
  constexpr std::array kEndings = {".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"};
  return std::ranges::any_of(kEndings, [&](const char* ending) { return path.ends_with(ending); });
}

void ReadHostLocation(Fields& fields, const std::string& location, Model& model) {
  if (!location.starts_with('/')) {
    fields.Fail("uri", "needs an absolute path, and so three slashes: host:///FOLDER");
    return;
  }
  if (ClimbsOut(location)) {
    fields.Fail("uri", "may not contain \"..\"; name the folder directly");
    return;
  }
  std::filesystem::path folder = Normalized(location);
  // A node would make a folder in the place of a missing file, so the file's folder is mounted.
  if ((folder.extension() == ".gguf" || IsPackage(folder.native())) && model.path.empty()) {
    model.path = folder.filename();
    folder = folder.parent_path();
  }
  if (!folder.has_relative_path()) {
    fields.Fail("uri", "would mount all of the node's files; keep the model in a folder");
  }
  model.location = folder;
}

// Returns whether the scheme is known.
bool ReadUri(Fields& fields, Model& model) {
  fields.Require("uri", kUriForms);
  const std::string uri = ReadLine(fields, "uri", 1024);
  const std::size_t separator = uri.find("://");
  const std::string rest = separator == std::string::npos ? "" : uri.substr(separator + 3);
  if (uri.starts_with("host://")) {
    model.source = ModelSource::kHost;
    ReadHostLocation(fields, rest, model);
  } else if (uri.starts_with("pvc://")) {
    model.source = ModelSource::kClaim;
    model.location = Normalized(rest);
    if (!IsDnsSubdomain(model.location)) {
      fields.Fail("uri", Quote(rest) +
                             " is not a claim's name; write pvc://CLAIM, and put a file or "
                             "folder inside it in spec.model.path");
    }
  } else if (uri.starts_with("hf://")) {
    model.source = ModelSource::kHub;
    model.location = Normalized(rest);
    if (!IsHubRepository(model.location)) {
      fields.Fail("uri", Quote(rest) +
                             " is not a hub repository; write hf://ORG/NAME, and put a file in "
                             "spec.model.path and a branch in spec.model.revision");
    }
  } else {
    const bool already_refused = !fields.Has("uri") || fields.Json().at("uri") != uri;
    if (!already_refused) {
      fields.Fail("uri", fmt::format("{} has no known scheme; {}", Quote(uri), kUriForms));
    }
    return false;
  }
  return true;
}

std::string ReadPathInVolume(Fields& fields, std::string_view key) {
  const std::string path = ReadLine(fields, key, 1024);
  if (path.starts_with('/') || ClimbsOut(path)) {
    fields.Fail(key, Quote(path) +
                         " may not leave its volume; give a path relative to spec.model.uri, "
                         "without \"..\"");
  }
  return Normalized(path);
}

// `applies_only_to` is empty if the field applies to this model.
std::string ReadObjectName(Fields& fields, std::string_view key, std::string_view applies_only_to) {
  const auto name = fields.Text(key, 253);
  if (name && !applies_only_to.empty()) {
    fields.Fail(key, fmt::format("applies only to {}; remove it", applies_only_to));
  } else if (name && !name->empty() && !IsDnsSubdomain(*name)) {
    fields.Fail(key, Quote(*name) +
                         " is not an object's name; use lower-case letters, digits, '-' and '.'");
  }
  return name.value_or("");
}

Adapter ReadAdapter(Fields& fields, const Model& model) {
  fields.Require("name", "give the model name by which clients ask for it");
  fields.Require("path", "name its GGUF file, relative to spec.model.uri");
  Adapter adapter = {.name = ReadLine(fields, "name", 253),
                     .path = ReadPathInVolume(fields, "path"),
                     .scale = fields.Number("scale", kAdapterScaleRange).value_or(1),
                     .merge = fields.Boolean("merge").value_or(false)};
  for (const char* key : {"name", "path"}) {
    if (fields.Has(key) && fields.Json().at(key).is_string() &&
        fields.Json().at(key).get<std::string>().empty()) {
      fields.Fail(key, "is empty; fill it in");
    }
  }
  const bool is_taken = std::ranges::count(model.adapters, adapter.name, &Adapter::name) > 0;
  if (!adapter.name.empty() && (is_taken || adapter.name == model.name)) {
    fields.Fail("name", fmt::format("{} is the name of {}; choose another", Quote(adapter.name),
                                    is_taken ? "another adapter" : "the model"));
  }
  fields.RefuseUnknown();
  return adapter;
}

}  // namespace

Model ReadModel(Fields fields, const std::string& default_name) {
  Model model;
  model.path = ReadPathInVolume(fields, "path");
  model.expert_map_file = ReadPathInVolume(fields, "expertMapFile");
  model.family = fields.Text("family", 63).value_or("");
  const bool on_volume = ReadUri(fields, model) && model.source != ModelSource::kHub;
  model.name = ReadLine(fields, "name", 253);
  if (model.name.empty()) {
    model.name = default_name;
  }
  model.revision = ReadLine(fields, "revision", 253);
  model.token_secret_name =
      ReadObjectName(fields, "tokenSecretName", on_volume ? "an hf:// model" : "");
  const bool has_cache = !on_volume || IsPackage(model.path);
  model.cache_claim_name =
      ReadObjectName(fields, "cacheClaimName", has_cache ? "" : "an hf:// model or a tar package");
  for (Fields& entry : fields.Objects("adapters", kMaxAdapters)) {
    model.adapters.push_back(ReadAdapter(entry, model));
  }
  const bool is_from_hub = model.source == ModelSource::kHub && !model.location.empty();
  if (!model.adapters.empty() && is_from_hub && model.cache_claim_name.empty()) {
    fields.Fail("adapters",
                "are read from a volume, and an hf:// model has none; set "
                "spec.model.cacheClaimName, and put the files on that claim");
  }
  fields.RefuseUnknown();
  return model;
}

void CheckEngineTakes(const Model& model, Engine engine, FieldErrors& errors) {
  const EngineRules& rules = RulesOf(engine);
  if (rules.has_own_ranks) {
    return;
  }
  if (!model.adapters.empty()) {
    errors.push_back({"spec.model.adapters",
                      fmt::format("the {} engine starts its ranks itself, so Tandem cannot give "
                                  "them adapters; remove them, or use the native engine",
                                  rules.name)});
  }
  if (IsPackage(model.path)) {
    errors.push_back({"spec.model.path",
                      fmt::format("{} is a tar package, and the {} engine reads only a folder; "
                                  "unpack it on the volume",
                                  Quote(model.path), rules.name)});
  }
}

}  // namespace tandem::api
