#include "operator/api/scenes.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <utility>

#include "common/result.h"
#include "common/yaml/yaml.h"
#include "operator/api/fields.h"
#include "operator/api/names.h"
#include "operator/api/overlay.h"

namespace tandem::api {
namespace {

using nlohmann::json;

bool SameIgnoringCase(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, [](unsigned char one, unsigned char other) {
    return std::tolower(one) == std::tolower(other);
  });
}

void AddBuiltIn(std::initializer_list<std::string_view> texts,
                FieldErrors (Scenes::*add)(const json&), Scenes& scenes) {
  std::vector<json> waiting;
  for (const std::string_view text : texts) {
    waiting.push_back(yaml::ParseYamlDocuments(text)->front());
  }
  while (!waiting.empty()) {
    const auto next = std::ranges::find_if(
        waiting, [&](const json& document) { return scenes.HasParentOf(document); });
    if (next == waiting.end()) {
      Abort("a built-in scene extends one that does not exist");
    }
    if (const FieldErrors errors = (scenes.*add)(*next); !errors.empty()) {
      Abort("a built-in scene is wrong: " + Describe(errors));
    }
    waiting.erase(next);
  }
}

Scene ReadForEachEngine(const std::vector<json>& ancestry, FieldErrors& errors) {
  const std::vector<std::string> engines = EnginesOf(ancestry);
  Scene scene = ReadScene(LineageFor(ancestry, engines.empty() ? "" : engines.front()), errors);
  // A mistake in the hardware would be reported again for each engine.
  for (std::size_t i = 1; i < engines.size() && errors.empty(); ++i) {
    scene.other_engines.push_back(ReadScene(LineageFor(ancestry, engines[i]), errors));
    for (FieldError& error : errors) {
      error.field = "engines." + engines[i] + "." + error.field;
    }
  }
  return scene;
}

Scenes ParseBuiltInScenes() {
  const std::initializer_list<std::string_view> bases = {
#include "built_in_bases.inc"
  };
  const std::initializer_list<std::string_view> texts = {
#include "built_in_scenes.inc"
  };
  Scenes scenes;
  AddBuiltIn(bases, &Scenes::AddBase, scenes);
  AddBuiltIn(texts, &Scenes::Add, scenes);
  return scenes;
}

}  // namespace

FieldErrors Scenes::Add(const json& document) {
  FieldErrors errors;
  std::vector<json> ancestry = AncestryOf(document, errors);
  if (!errors.empty()) {
    return errors;
  }
  Scene scene = ReadForEachEngine(ancestry, errors);
  if (Find(scene.name) != nullptr || documents_.contains(scene.name)) {
    errors.push_back(
        {"name", Quote(scene.name) + " is taken; choose another, and extend that one"});
  }
  for (const std::string& alias : scene.aliases) {
    if (Find(alias) != nullptr) {
      errors.push_back({"aliases", Quote(alias) + " is taken; remove it"});
    }
  }
  if (errors.empty()) {
    documents_[scene.name] = std::move(ancestry);
    scenes_.push_back(std::move(scene));
  }
  return errors;
}

FieldErrors Scenes::AddBase(const json& document) {
  FieldErrors errors;
  std::vector<json> ancestry = AncestryOf(document, errors);
  documents_[document.at("name")] = std::move(ancestry);
  return errors;
}

const Scene* Scenes::Find(std::string_view name) const {
  const auto matches = [&](std::string_view other) { return SameIgnoringCase(name, other); };
  const auto found = std::ranges::find_if(scenes_, [&](const Scene& scene) {
    return matches(scene.name) || std::ranges::any_of(scene.aliases, matches);
  });
  return found == scenes_.end() ? nullptr : &*found;
}

std::vector<std::string_view> Scenes::Names() const {
  std::vector<std::string_view> names(scenes_.size());
  std::ranges::transform(scenes_, names.begin(), &Scene::name);
  return names;
}

bool Scenes::HasParentOf(const json& document) const {
  const json& parent = ValueAt(document, "/extends"_json_pointer);
  return !parent.is_string() || documents_.contains(parent.get_ref<const std::string&>());
}

std::vector<json> Scenes::AncestryOf(const json& document, FieldErrors& errors) const {
  std::vector<std::string_view> parents;
  parents.reserve(documents_.size());
  for (const auto& entry : documents_) {
    parents.emplace_back(entry.first);
  }
  const auto parent = Fields(document, "", errors).Choice("extends", parents);
  if (errors.empty()) {
    CheckEngines(document, errors);
  }
  std::vector<json> ancestry = parent ? documents_.at(*parent) : std::vector<json>();
  ancestry.push_back(document);
  return ancestry;
}

const Scenes& BuiltInScenes() {
  static const Scenes kScenes = ParseBuiltInScenes();
  return kScenes;
}

}  // namespace tandem::api
