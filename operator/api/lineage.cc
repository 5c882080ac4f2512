#include "operator/api/lineage.h"

#include <set>

#include "operator/api/engine.h"
#include "operator/api/fields.h"
#include "operator/api/overlay.h"
#include "operator/api/template_merge.h"

namespace tandem::api {
namespace {

using nlohmann::json;

const json& EngineEntries(const json& document) {
  return ValueAt(document, "/engines"_json_pointer);
}

std::string DefaultEngine(const json& document, const std::string& inherited) {
  const json& named = ValueAt(document, "/engine"_json_pointer);
  return named.is_string() ? named.get<std::string>() : inherited;
}

// What holds whichever engine runs.
json Hardware(const json& document) {
  json shared = json::object();
  for (const char* key : {"name", "aliases", "devices", "template"}) {
    if (document.contains(key)) {
      shared[key] = document.at(key);
    }
  }
  return shared;
}

void Extend(Lineage& lineage, const json& document) {
  json& merged = lineage.merged;
  json pod_template = ValueAt(merged, "/template"_json_pointer);
  Overlay(merged, document);
  // Overlay would replace the inherited containers, volumes and mounts.
  if (const json& own = ValueAt(document, "/template"_json_pointer); own.is_object()) {
    MergeTemplates(pod_template, own);
    merged["template"] = WithoutNulls(pod_template);
  }
  for (json& older : lineage.documents) {
    RemoveNulled(older, document);
  }
  lineage.documents.push_back(document);
}

}  // namespace

void CheckEngines(const json& document, FieldErrors& errors) {
  Fields fields(document, "", errors);
  ReadEngine(fields);
  Fields entries = fields.Object("engines");
  for (const EngineRules& engine : AllEngines()) {
    Fields entry = entries.Object(engine.name);
    for (const char* key : {"maxSeqLen", "startupTimeoutSeconds", "family", "template", "both",
                            "prefill", "decode", "families"}) {
      entry.Ignore(key);
    }
    entry.Ignore(engine.name);
    entry.RefuseUnknown();
  }
  entries.RefuseUnknown();
}

std::vector<std::string> EnginesOf(std::span<const json> ancestry) {
  std::string default_engine;
  std::set<std::string> offered;
  for (const json& document : ancestry) {
    for (const auto& entry : EngineEntries(document).items()) {
      if (entry.value().is_null()) {
        offered.erase(entry.key());
      } else {
        offered.insert(entry.key());
      }
    }
    default_engine = DefaultEngine(document, default_engine);
    offered.insert(default_engine);
  }
  if (default_engine.empty()) {
    return {};
  }
  offered.erase(default_engine);
  std::vector<std::string> engines = {default_engine};
  engines.insert(engines.end(), offered.begin(), offered.end());
  return engines;
}

Lineage LineageFor(std::span<const json> ancestry, const std::string& engine) {
  Lineage lineage;
  std::string default_engine;
  for (const json& document : ancestry) {
    lineage.merged.erase("name");
    lineage.merged.erase("aliases");
    if (const json& entry = ValueAt(EngineEntries(document), json::json_pointer() / engine);
        entry.is_object()) {
      Extend(lineage, entry);
    }
    default_engine = DefaultEngine(document, default_engine);
    Extend(lineage, default_engine == engine ? document : Hardware(document));
  }
  if (!engine.empty()) {
    lineage.merged["engine"] = engine;
  }
  return lineage;
}

}  // namespace tandem::api
