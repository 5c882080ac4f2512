#include "operator/reconcile/stuck_pods.h"

#include <algorithm>
#include <utility>

#include "common/log.h"

namespace tandem::reconcile {
namespace {

// Status names one pod, so a few are enough.
constexpr size_t kMaxChecksInAPass = 3;

bool IsStuck(const plan::ObservedPod& pod) {
  return pod.live() && pod.scheduled && !pod.started && !pod.ready_since && !pod.problem;
}

}  // namespace

bool StuckPods::Explain(const kube::ObjectKey& deployment, std::vector<plan::ObservedPod>& pods,
                        kube::WallTime now) {
  const Findings previous = TakeFindings(deployment);
  Findings findings;
  std::vector<plan::ObservedPod*> stuck;
  for (plan::ObservedPod& pod : pods) {
    if (IsStuck(pod)) {
      // A new pod gets one interval, in which the warnings of an ordinary start pass.
      const auto known = previous.find(pod.meta.uid);
      findings[pod.meta.uid] = known == previous.end() ? Finding{pod.created} : known->second;
      stuck.push_back(&pod);
    }
  }
  if (stuck.empty()) {
    return false;
  }

  std::ranges::stable_sort(stuck, std::less(), [&](const plan::ObservedPod* pod) {
    return findings[pod->meta.uid].checked;
  });
  size_t checks = 0;
  for (plan::ObservedPod* pod : stuck) {
    Finding& finding = findings[pod->meta.uid];
    if (now - finding.checked >= kInterval && checks++ < kMaxChecksInAPass) {
      finding.checked = now;
      Check(pod->meta, finding);
    }
    pod->problem = finding.problem;
  }
  const std::lock_guard lock(mutex_);
  findings_[deployment] = std::move(findings);
  return true;
}

void StuckPods::Forget(const kube::ObjectKey& deployment) {
  TakeFindings(deployment);
}

StuckPods::Findings StuckPods::TakeFindings(const kube::ObjectKey& deployment) {
  const std::lock_guard lock(mutex_);
  auto entry = findings_.extract(deployment);
  return entry ? std::move(entry.mapped()) : Findings();
}

void StuckPods::Check(const kube::ObjectMeta& pod, Finding& finding) {
  std::vector<nlohmann::json> warnings;
  const Result<std::string> listed =
      client_.List({.resource = kube::kEvents,
                    .namespace_name = pod.key.namespace_name,
                    .field_selector = "type=Warning,involvedObject.uid=" + pod.uid},
                   [&](nlohmann::json event) { warnings.push_back(std::move(event)); });
  if (listed.ok()) {
    finding.problem = plan::DiagnoseWarnings(warnings);
  } else if (listed.error().code != Code::kCancelled) {
    log::Warn("cannot list the events of pod {}: {}", pod.key.ToString(), listed.error().message);
  }
}

}  // namespace tandem::reconcile
