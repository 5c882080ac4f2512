#include "operator/plan/conditions.h"

#include <nlohmann/json.hpp>

#include "common/text.h"
#include "operator/kube/fields.h"

namespace tandem::plan {
namespace {

// The CRD allows 32768.
constexpr size_t kMaxMessageBytes = 32000;

}  // namespace

using nlohmann::json;

const json& FindCondition(const json& status, std::string_view type) {
  static const json absent;
  for (const json& entry : kube::At(status, {"conditions"})) {
    if (kube::TextAt(entry, {"type"}) == type) {
      return entry;
    }
  }
  return absent;
}

json ConditionEntry(std::string_view type, const Condition& condition, int64_t generation,
                    const json& previous_status, kube::WallTime now) {
  const std::string status = condition.holds ? "True" : "False";
  const json& previous = FindCondition(previous_status, type);
  const bool same = kube::TextAt(previous, {"status"}) == status;
  return {{"type", type},
          {"status", status},
          {"reason", condition.reason},
          {"message", Abbreviate(condition.message, kMaxMessageBytes)},
          {"observedGeneration", generation},
          {"lastTransitionTime",
           same ? kube::TextAt(previous, {"lastTransitionTime"}) : kube::FormatTime(now)}};
}

}  // namespace tandem::plan
