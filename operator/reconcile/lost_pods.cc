#include "operator/reconcile/lost_pods.h"

#include <chrono>
#include <utility>

namespace tandem::reconcile {
namespace {

// A loss is offered to every pass for this long, since a status write may fail or be put off.
constexpr std::chrono::minutes kRemembered{5};

}  // namespace

std::vector<plan::LostPod> LostPods::Notice(const kube::ObjectMeta& deployment,
                                            const std::vector<plan::ObservedPod>& pods,
                                            kube::WallTime now) {
  const std::lock_guard lock(mutex_);
  Memory& memory = memories_[deployment.key];
  if (memory.deployment_uid != deployment.uid) {
    memory = {deployment.uid};
  }
  std::erase_if(memory.lost,
                [&](const plan::LostPod& lost) { return lost.time + kRemembered < now; });

  std::map<std::string, plan::ObservedPod> missing = std::exchange(memory.running, {});
  for (const plan::ObservedPod& pod : pods) {
    auto known = missing.extract(pod.meta.uid);
    // That is a failure already, of which its eviction is only the end.
    if (pod.node_lost_since) {
      std::erase_if(memory.lost,
                    [&](const plan::LostPod& lost) { return lost.pod.meta.uid == pod.meta.uid; });
      continue;
    }
    if (pod.live() && (known || pod.agent_started)) {
      memory.running.emplace(pod.meta.uid, known ? known.mapped() : pod);
    } else if (known) {
      plan::LostPod& lost = memory.lost.emplace_back(plan::LostPod{std::move(known.mapped()), now});
      if (!pod.meta.deleting) {
        lost.failure = pod.problem ? pod.problem->message : "the pod has ended";
      }
    }
  }
  for (auto& entry : missing) {
    memory.lost.push_back({std::move(entry.second), now});
  }
  return memory.lost;
}

void LostPods::Excuse(const kube::ObjectKey& deployment, const std::vector<plan::Action>& actions) {
  const std::lock_guard lock(mutex_);
  Memory& memory = memories_[deployment];
  for (const plan::Action& action : actions) {
    if (action.verb == plan::Verb::kDelete) {
      memory.running.erase(action.target.uid);
    }
  }
}

void LostPods::Forget(const kube::ObjectKey& deployment) {
  const std::lock_guard lock(mutex_);
  memories_.erase(deployment);
}

}  // namespace tandem::reconcile
