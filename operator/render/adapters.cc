#include "operator/render/adapters.h"

#include "operator/api/overlay.h"
#include "operator/api/pod_template.h"
#include "operator/render/labels.h"
#include "operator/render/pod_info.h"

namespace tandem::render {

using nlohmann::json;

std::string AdapterOrder(const std::vector<api::Adapter>& adapters) {
  json order;
  for (const api::Adapter& adapter : adapters) {
    order["adapters"].push_back({{"name", adapter.name},
                                 {"path", adapter.path},
                                 {"scale", adapter.scale},
                                 {"merge", adapter.merge}});
  }
  return adapters.empty() ? "" : order.dump();
}

std::vector<std::string> NamesInOrder(const std::string& order) {
  std::vector<std::string> names;
  if (!order.empty()) {
    const json parsed = json::parse(order);
    for (const json& adapter : parsed.at("adapters")) {
      names.push_back(adapter.at("name"));
    }
  }
  return names;
}

bool TakesAdapters(const json& pod) {
  static const auto kLeader = "/metadata/labels"_json_pointer / std::string(kLeaderLabel);
  return api::ValueAt(pod, kLeader) == "true" && ReadsAnnotation(pod, api::kAdaptersAnnotation);
}

void GiveAdapters(const std::string& order, json& pod) {
  if (!order.empty() && TakesAdapters(pod)) {
    pod["metadata"]["annotations"][api::kAdaptersAnnotation] = order;
  }
}

}  // namespace tandem::render
