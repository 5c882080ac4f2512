#include "operator/reconcile/node_faults.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "common/log.h"
#include "operator/kube/fields.h"
#include "operator/plan/chip_faults.h"

namespace tandem::reconcile {
namespace {

constexpr std::string_view kNamePrefix = "mindx-dl-deviceinfo-";

// Empty for the other ConfigMaps that have the label.
std::string NodeOf(const nlohmann::json& config_map) {
  const std::string name = kube::TextAt(config_map, {"metadata", "name"});
  return name.starts_with(kNamePrefix) ? name.substr(kNamePrefix.size()) : "";
}

bool IsHealthy(const std::optional<std::string>& faults) {
  return faults && faults->empty();
}

}  // namespace

kube::Selection NodeFaults::Selection() {
  return {.resource = kube::kConfigMaps,
          .namespace_name = "kube-system",
          .label_selector = "mx-consumer-cim=true"};
}

std::optional<std::string> NodeFaults::Of(std::string_view node) const {
  const std::lock_guard lock(mutex_);
  if (!nodes_) {
    return std::nullopt;
  }
  const auto found = nodes_->find(node);
  return found == nodes_->end() ? std::string() : found->second;
}

void NodeFaults::BeginList() {
  listed_.clear();
}

void NodeFaults::AddListed(nlohmann::json object) {
  if (const std::string node = NodeOf(object); !node.empty()) {
    if (auto faults = Read(node, object); !IsHealthy(faults)) {
      listed_[node] = std::move(faults);
    }
  }
}

void NodeFaults::EndList(const std::string& /*resource_version*/) {
  std::unique_lock lock(mutex_);
  const bool changed = nodes_ != listed_;
  nodes_ = std::exchange(listed_, {});
  lock.unlock();
  if (changed) {
    listener_(std::nullopt);
  }
}

void NodeFaults::MarkAbsent() {
  const std::lock_guard lock(mutex_);
  nodes_.reset();
}

void NodeFaults::Apply(kube::Change change, nlohmann::json object) {
  const std::string node = NodeOf(object);
  if (change == kube::Change::kBookmark || node.empty()) {
    return;
  }
  const std::optional<std::string> faults =
      change == kube::Change::kDeleted ? std::string() : Read(node, object);
  if (faults == Of(node)) {
    return;
  }
  std::unique_lock lock(mutex_);
  if (!nodes_) {
    return;
  }
  if (IsHealthy(faults)) {
    nodes_->erase(node);
  } else {
    (*nodes_)[node] = faults;
  }
  lock.unlock();
  listener_(node);
}

std::optional<std::string> NodeFaults::Read(const std::string& node,
                                            const nlohmann::json& config_map) const {
  Result<std::string> faults =
      plan::SummarizeChipFaults(kube::TextAt(config_map, {"data", "DeviceInfoCfg"}));
  if (faults.ok()) {
    return *std::move(faults);
  }
  const std::lock_guard lock(mutex_);
  const bool has_been_said = nodes_ && nodes_->contains(node) && !nodes_->at(node);
  if (!has_been_said) {
    log::Warn("cannot read DeviceInfoCfg in the ConfigMap {}{}: {}", kNamePrefix, node,
              faults.error().message);
  }
  return std::nullopt;
}

}  // namespace tandem::reconcile
