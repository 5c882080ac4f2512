#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "operator/kube/object.h"
#include "operator/kube/timestamp.h"
#include "operator/plan/actions.h"
#include "operator/plan/observed.h"

namespace tandem::reconcile {

// Notices the pods that go between two passes without our doing. It takes memory: a pod may leave
// no trace, and one that we deleted looks like any other. Thread-safe.
class LostPods {
 public:
  // Those that the deployment has lost of late, given the pods that it has now.
  std::vector<plan::LostPod> Notice(const kube::ObjectMeta& deployment,
                                    const std::vector<plan::ObservedPod>& pods, kube::WallTime now);

  // The pods that these delete will not count as lost.
  void Excuse(const kube::ObjectKey& deployment, const std::vector<plan::Action>& actions);

  void Forget(const kube::ObjectKey& deployment);

 private:
  struct Memory {
    std::string deployment_uid;
    // By UID, the live pods whose agents had started.
    std::map<std::string, plan::ObservedPod> running;
    std::vector<plan::LostPod> lost;
  };

  std::mutex mutex_;
  std::map<kube::ObjectKey, Memory> memories_;
};

}  // namespace tandem::reconcile
