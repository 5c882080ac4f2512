#include "operator/plan/chip_faults.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <set>
#include <tuple>

#include "common/text.h"
#include "operator/api/pod_template.h"
#include "operator/kube/fields.h"

namespace tandem::plan {
namespace {

using nlohmann::json;

// A chip's codes come as one list, of nine bytes each.
constexpr size_t kMaxFieldBytes = 128;

// Device, handling, code and type.
using Fault = std::tuple<uint16_t, std::string, std::string, std::string>;

// A name is the kind of chip and its physical id, such as Ascend910-3 or npu-3.
std::optional<uint16_t> PhysicalId(std::string_view name) {
  const std::string_view digits = name.substr(name.rfind('-') + 1);
  const char* end = digits.data() + digits.size();
  uint16_t id = 0;
  const auto read = std::from_chars(digits.data(), end, id);
  return read.ec == std::errc() && read.ptr == end ? std::optional(id) : std::nullopt;
}

std::string ShortText(const json& entry, std::string_view key) {
  return Abbreviate(kube::TextAt(entry, {key}), kMaxFieldBytes);
}

// The field has had three names. The newest comes first.
std::string HandlingOf(const json& entry) {
  for (const char* key : {"fault_handling", "fault_level", "large_model_fault_level"}) {
    if (std::string handling = ShortText(entry, key); !handling.empty()) {
      return handling;
    }
  }
  return "";
}

// `list` is a JSON array inside a string. The plugin writes an empty one as null.
bool ReadFaults(const json& list, std::set<Fault>& faults) {
  if (!list.is_string()) {
    return false;
  }
  const auto& text = list.get_ref<const std::string&>();
  const json entries =
      text.empty() ? json() : json::parse(text, /*cb=*/nullptr, /*allow_exceptions=*/false);
  if (!entries.is_array()) {
    return entries.is_null();
  }
  for (const json& entry : entries) {
    if (const auto device = PhysicalId(kube::TextAt(entry, {"npu_name"}))) {
      faults.emplace(*device, HandlingOf(entry), ShortText(entry, "fault_code"),
                     ShortText(entry, "fault_type"));
    }
    if (faults.size() > kMaxChipFaults) {
      faults.erase(std::prev(faults.end()));
    }
  }
  return true;
}

}  // namespace

Result<std::string> SummarizeChipFaults(std::string_view device_info) {
  const Result<json> info = kube::ParseObject(device_info);
  if (!info.ok() || !kube::At(*info, {"DeviceInfo", "DeviceList"}).is_object()) {
    return Error{Code::kDataLoss, "it is not JSON with a DeviceInfo.DeviceList"};
  }
  std::set<Fault> faults;
  // The key begins with the resource's name: huawei.com/Ascend910, or huawei.com/npu on newer
  // chips.
  for (const auto& item : kube::At(*info, {"DeviceInfo", "DeviceList"}).items()) {
    if (item.key().ends_with("-Fault") && !ReadFaults(item.value(), faults)) {
      return Error{Code::kDataLoss,
                   Abbreviate(item.key(), kMaxFieldBytes) + " is not a list of faults"};
    }
  }
  json summary;
  for (const auto& [device, handling, code, type] : faults) {
    summary.push_back({{"device", std::to_string(device)},
                       {"handling", handling},
                       {"code", code},
                       {"type", type}});
  }
  return faults.empty() ? std::string() : kube::ToText(summary);
}

void PlanChipFaults(const Observed& observed, Plan& plan) {
  for (const ObservedPod& pod : observed.pods) {
    const auto wanted = observed.chip_faults.find(pod.node);
    if (pod.chip_faults && pod.live() && wanted != observed.chip_faults.end() &&
        wanted->second != *pod.chip_faults) {
      plan.Annotate(pod.meta, api::kChipFaultsAnnotation, wanted->second);
    }
  }
}

}  // namespace tandem::plan
