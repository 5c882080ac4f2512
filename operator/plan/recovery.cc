#include "operator/plan/recovery.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <string_view>

#include "operator/kube/fields.h"

namespace tandem::plan {
namespace {

using kube::At;
using kube::TextAt;
using nlohmann::json;

// In the order of the enum.
constexpr std::array<std::string_view, 4> kStateNames = {"Waiting", "Replacing", "Replaced",
                                                         "Held"};
// With a message for each of 2000 instances, the object would outgrow what etcd stores.
constexpr size_t kMaxMessages = 100;

Recovery ReadRecovery(const json& entry) {
  Recovery recovery{.instance = TextAt(entry, {"instance"}),
                    .replacements = static_cast<int>(kube::NumberAt(entry, {"replacements"})),
                    .message = TextAt(entry, {"message"}),
                    .failed_at = kube::ParseTime(TextAt(entry, {"failedAt"})),
                    .replace_at = kube::ParseTime(TextAt(entry, {"replaceAt"}))};
  if (const auto* name = std::ranges::find(kStateNames, TextAt(entry, {"state"}));
      name != kStateNames.end()) {
    recovery.state = static_cast<RecoveryState>(name - kStateNames.begin());
  }
  for (const json& uid : At(entry, {"podUIDs"})) {
    recovery.pod_uids.push_back(TextAt(uid, {}));
  }
  return recovery;
}

}  // namespace

std::vector<Recovery> ReadRecoveries(const json& status) {
  std::vector<Recovery> recoveries;
  for (const json& entry : At(status, {"recoveries"})) {
    recoveries.push_back(ReadRecovery(entry));
  }
  return recoveries;
}

json ToJson(const std::vector<Recovery>& recoveries) {
  json entries;
  for (const Recovery& recovery : recoveries) {
    json entry = {{"instance", recovery.instance},
                  {"state", kStateNames.at(static_cast<size_t>(recovery.state))},
                  {"replacements", recovery.replacements}};
    if (entries.size() < kMaxMessages) {
      entry["message"] = recovery.message;
    }
    if (recovery.failed_at) {
      entry["failedAt"] = kube::FormatTime(*recovery.failed_at);
    }
    if (recovery.replace_at) {
      entry["replaceAt"] = kube::FormatTime(*recovery.replace_at);
    }
    if (!recovery.pod_uids.empty()) {
      entry["podUIDs"] = recovery.pod_uids;
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace tandem::plan
