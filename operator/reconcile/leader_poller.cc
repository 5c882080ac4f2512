#include "operator/reconcile/leader_poller.h"

#include <utility>

#include "common/log.h"
#include "operator/api/agent_status.h"
#include "operator/render/labels.h"
#include "operator/render/services.h"

namespace tandem::reconcile {
namespace {

using Outcome = PollSchedule::Outcome;

constexpr Duration kTimeout = std::chrono::seconds(2);
// One slow answer changes no condition.
constexpr int kMissesUntilUnknown = 3;
constexpr Duration kLongestFirstRound = std::chrono::seconds(5);
constexpr Duration kIdleWait = std::chrono::hours(1);

Outcome OutcomeOf(const Result<plan::AgentReport>& answer) {
  if (!answer.ok()) {
    return Outcome::kNoAnswer;
  }
  const bool is_troubled =
      answer->state == api::AgentState::kDegraded || answer->state == api::AgentState::kRecovering;
  return is_troubled ? Outcome::kTroubled : Outcome::kCalm;
}

void ForgetState(std::shared_ptr<const plan::AgentReport>& report) {
  if (report && report->state != api::AgentState::kUnknown) {
    report = std::make_shared<const plan::AgentReport>(
        plan::AgentReport{.run = report->run,
                          .failures = report->failures,
                          .adapter_order = report->adapter_order,
                          .adapters = report->adapters});
  }
}

}  // namespace

bool LeaderPoller::Follow(const kube::ObjectKey& deployment, std::vector<plan::ObservedPod>& pods) {
  std::map<std::string, std::string> versions_by_instance;
  for (const plan::ObservedPod& pod : pods) {
    versions_by_instance[pod.LifeName()] += pod.meta.resource_version + " ";
  }
  const std::lock_guard lock(mutex_);
  Followed& followed = deployments_[deployment];
  std::set<std::string> gone = std::exchange(followed.leaders, {});
  bool all_asked = true;
  for (plan::ObservedPod& pod : pods) {
    if (pod.Label(render::kLeaderLabel) != "true" || !pod.agent_started) {
      continue;
    }
    gone.erase(pod.meta.uid);
    followed.leaders.insert(pod.meta.uid);
    const Leader fresh = {deployment, pod.meta.key, pod.LifeName()};
    Leader& leader = leaders_.try_emplace(pod.meta.uid, fresh).first->second;
    Update(pod, versions_by_instance.at(pod.LifeName()), leader);
    pod.report = leader.report;
    all_asked = all_asked && (leader.asked || !leader.life);
  }
  for (const std::string& uid : gone) {
    Drop(uid);
  }
  return all_asked || Now() >= followed.since + kLongestFirstRound;
}

void LeaderPoller::Forget(const kube::ObjectKey& deployment) {
  const std::lock_guard lock(mutex_);
  if (const auto followed = deployments_.extract(deployment)) {
    for (const std::string& uid : followed.mapped().leaders) {
      Drop(uid);
    }
  }
}

void LeaderPoller::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    if (TryAsk()) {
      continue;
    }
    std::unique_lock lock(mutex_);
    const TimePoint wake = schedule_.NextDue().value_or(After(kIdleWait));
    schedule_changed_.wait_until(lock, stop, wake,
                                 [&] { return schedule_.NextDue().value_or(wake) < wake; });
  }
}

bool LeaderPoller::TryAsk() {
  std::unique_lock lock(mutex_);
  const std::optional<std::string> uid = schedule_.TryTake(Now());
  if (!uid) {
    return false;
  }
  const Leader asked = leaders_.at(*uid);
  lock.unlock();
  Result<plan::AgentReport> answer = Ask(asked);
  lock.lock();
  schedule_.Finish(*uid, OutcomeOf(answer), Now());
  schedule_changed_.notify_all();
  // Otherwise the answer may be from a later pod of the same name, or an earlier agent.
  if (const auto found = leaders_.find(*uid);
      found != leaders_.end() && found->second.life == asked.life) {
    Accept(std::move(answer), found->second);
  }
  return true;
}

Result<plan::AgentReport> LeaderPoller::Ask(const Leader& leader) {
  TANDEM_ASSIGN_OR_RETURN(const std::string page,
                          client_.GetPodPage({.pod = leader.pod,
                                              .port = render::kProbePort,
                                              .path = api::kAgentStatusPath,
                                              .timeout = kTimeout,
                                              .max_bytes = api::kMaxAgentStatusBytes}));
  TANDEM_ASSIGN_OR_RETURN(api::AgentStatus status, api::ParseAgentStatus(page));
  // After a node's restart, a pod's status may show an address that another pod has by now.
  if (status.instance != leader.instance && status.instance != leader.pod.name) {
    return Error{Code::kFailedPrecondition, "the answer is from the instance " + status.instance};
  }
  return plan::Summarize(std::move(status));
}

void LeaderPoller::Update(const plan::ObservedPod& pod, const std::string& versions,
                          Leader& leader) {
  const std::optional<int> life =
      pod.live() && pod.agent_running ? std::optional(pod.agent_restarts) : std::nullopt;
  const bool life_changed = std::exchange(leader.life, life) != life;
  const bool pods_changed = std::exchange(leader.versions, versions) != versions;
  if (life_changed) {
    ForgetState(leader.report);
  }
  if (!life) {
    schedule_.Remove(pod.meta.uid);
  } else if (life_changed || pods_changed) {
    schedule_.AskSoon(pod.meta.uid, pod.node, Now());
    schedule_changed_.notify_all();
  }
}

void LeaderPoller::Accept(Result<plan::AgentReport> answer, Leader& leader) {
  const std::shared_ptr<const plan::AgentReport> before = leader.report;
  leader.misses_in_a_row = answer.ok() ? 0 : leader.misses_in_a_row + 1;
  if (answer.ok() && (!before || *before != *answer)) {
    leader.report = std::make_shared<const plan::AgentReport>(*std::move(answer));
  } else if (leader.misses_in_a_row == kMissesUntilUnknown) {
    log::Warn("cannot read the status of pod {}: {}", leader.pod.ToString(),
              answer.error().message);
    ForgetState(leader.report);
  }
  if (!std::exchange(leader.asked, true) || leader.report != before) {
    queue_.Add(leader.deployment);
  }
}

void LeaderPoller::Drop(const std::string& uid) {
  schedule_.Remove(uid);
  leaders_.erase(uid);
}

}  // namespace tandem::reconcile
