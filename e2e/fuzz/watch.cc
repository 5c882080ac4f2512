// The body of a watch, and what the operator makes of the objects in it.
#include <nlohmann/json.hpp>

#include "e2e/fuzz/target.h"
#include "operator/api/agent_status.h"
#include "operator/kube/watch_decoder.h"
#include "operator/plan/certificates.h"
#include "operator/plan/observed.h"

namespace tandem::fuzz {
namespace {

std::vector<nlohmann::json> Decode(const std::vector<std::string_view>& parts) {
  std::vector<nlohmann::json> objects;
  kube::WatchDecoder decoder([&](kube::Change /*change*/, nlohmann::json object) {
    objects.push_back(std::move(object));
  });
  for (const std::string_view part : parts) {
    if (!decoder.Feed(part).ok()) {
      return objects;
    }
  }
  std::ignore = decoder.Finish();
  return objects;
}

}  // namespace

void Try(std::string_view input) {
  const std::vector<nlohmann::json> objects = Decode({input});
  Require(objects == Decode(Cut(input)), "the events depend on how the body is cut");
  for (const nlohmann::json& object : objects) {
    plan::ObservePod(object);
    plan::ObserveConfigMap(object);
    plan::ObserveSecret(object);
    plan::ObservePodGroup(object);
  }
  std::ignore = api::ParseAgentStatus(input);
}

}  // namespace tandem::fuzz
