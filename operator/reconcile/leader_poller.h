#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "common/clock.h"
#include "operator/kube/client.h"
#include "operator/plan/observed.h"
#include "operator/reconcile/poll_schedule.h"
#include "operator/runtime/work_queue.h"

namespace tandem::reconcile {

// Follows the /status of every running leader through the API server's proxy, and queues its
// deployment when there is news. Thread-safe.
class LeaderPoller {
 public:
  LeaderPoller(kube::Client& client, runtime::WorkQueue& queue) : client_(client), queue_(queue) {}

  // Takes note of one deployment's pods, and sets `report` on its leaders. It never waits for one.
  // False for the first moments with a deployment, until each has been asked.
  bool Follow(const kube::ObjectKey& deployment, std::vector<plan::ObservedPod>& pods);

  void Forget(const kube::ObjectKey& deployment);

  // Asks the leaders that are due, one after another. For PollSchedule::kMaxRequests threads.
  void Run(const std::stop_token& stop);

  // Asks one, if one is due.
  bool TryAsk();

 private:
  struct Leader {
    kube::ObjectKey deployment;
    kube::ObjectKey pod;
    std::string instance;
    // The restart count of its agent. Nothing unless it is running.
    std::optional<int> life;
    // The resource versions of its instance's pods.
    std::string versions;
    bool asked = false;
    int misses_in_a_row = 0;
    std::shared_ptr<const plan::AgentReport> report;
  };

  struct Followed {
    TimePoint since = Now();
    std::set<std::string> leaders;
  };

  Result<plan::AgentReport> Ask(const Leader& leader);

  // These need the lock.
  void Update(const plan::ObservedPod& pod, const std::string& versions, Leader& leader);
  void Accept(Result<plan::AgentReport> answer, Leader& leader);
  void Drop(const std::string& uid);

  kube::Client& client_;
  runtime::WorkQueue& queue_;

  std::mutex mutex_;
  std::condition_variable_any schedule_changed_;
  // By pod UID. `schedule_` has those with a life, and `deployments_` names them all.
  std::map<std::string, Leader> leaders_;
  std::map<kube::ObjectKey, Followed> deployments_;
  PollSchedule schedule_;
};

}  // namespace tandem::reconcile
