#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "operator/kube/client.h"
#include "operator/runtime/watcher.h"

namespace tandem::reconcile {

// Each node's chip faults, from the ConfigMaps of Ascend's device plugin. Those change every few
// seconds, so it keeps nothing of a healthy node, and speaks only when an answer changes.
// Thread-safe, with one watcher.
class NodeFaults final : public runtime::Mirror {
 public:
  // Hears of a node for which `Of` has a new answer, or of nothing if every node may have one. It
  // runs without the lock.
  using Listener = std::function<void(std::optional<std::string_view> node)>;

  static kube::Selection Selection();

  explicit NodeFaults(Listener listener) : listener_(std::move(listener)) {}

  // As plan::SummarizeChipFaults gives them. Nothing while they are unknown: before the first list,
  // without the right to list, or while the node's ConfigMap cannot be read.
  [[nodiscard]] std::optional<std::string> Of(std::string_view node) const;

  void BeginList() override;
  void AddListed(nlohmann::json object) override;
  void EndList(const std::string& resource_version) override;
  void MarkAbsent() override;
  void Apply(kube::Change change, nlohmann::json object) override;

 private:
  // Healthy nodes are left out.
  using Nodes = std::map<std::string, std::optional<std::string>, std::less<>>;

  std::optional<std::string> Read(const std::string& node, const nlohmann::json& config_map) const;

  const Listener listener_;
  // Only the watcher touches it.
  Nodes listed_;

  mutable std::mutex mutex_;
  // Nothing until a list has ended.
  std::optional<Nodes> nodes_;
};

}  // namespace tandem::reconcile
