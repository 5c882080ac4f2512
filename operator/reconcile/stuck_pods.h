#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "operator/kube/client.h"
#include "operator/kube/timestamp.h"
#include "operator/plan/observed.h"

namespace tandem::reconcile {

// Explains pods that have a node but start no container. Only the kubelet's events say why, and
// watching all events would cost far more than asking now and then. Thread-safe.
class StuckPods {
 public:
  static constexpr std::chrono::seconds kInterval{5};

  explicit StuckPods(kube::Client& client) : client_(client) {}

  // Sets `problem` on those of one deployment's pods that have a warning. True if some pod should
  // be looked at again after kInterval.
  bool Explain(const kube::ObjectKey& deployment, std::vector<plan::ObservedPod>& pods,
               kube::WallTime now);

  void Forget(const kube::ObjectKey& deployment);

 private:
  struct Finding {
    kube::WallTime checked;
    std::optional<plan::Problem> problem;
  };
  // By pod UID.
  using Findings = std::map<std::string, Finding>;

  Findings TakeFindings(const kube::ObjectKey& deployment);
  void Check(const kube::ObjectMeta& pod, Finding& finding);

  kube::Client& client_;

  std::mutex mutex_;
  std::map<kube::ObjectKey, Findings> findings_;
};

}  // namespace tandem::reconcile
