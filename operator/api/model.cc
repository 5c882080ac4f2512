#include "operator/api/model.h"

#include <fmt/core.h>

#include <filesystem>

#include "operator/api/names.h"
#include "operator/api/paths.h"

namespace tandem::api {
namespace {

constexpr std::string_view kUriForms = "write host:///FOLDER, pvc://CLAIM or hf://ORG/NAME";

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
  if (folder.extension() == ".gguf" && model.path.empty()) {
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

std::string ReadHubObjectName(Fields& fields, std::string_view key, bool on_volume) {
  const auto name = fields.Text(key, 253);
  if (name && on_volume) {
    fields.Fail(key, "applies only to an hf:// model; remove it");
  } else if (name && !name->empty() && !IsDnsSubdomain(*name)) {
    fields.Fail(key, Quote(*name) +
                         " is not an object's name; use lower-case letters, digits, '-' and '.'");
  }
  return name.value_or("");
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
  model.token_secret_name = ReadHubObjectName(fields, "tokenSecretName", on_volume);
  model.cache_claim_name = ReadHubObjectName(fields, "cacheClaimName", on_volume);
  fields.RefuseUnknown();
  return model;
}

}  // namespace tandem::api
