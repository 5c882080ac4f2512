#include "operator/cli/local/local_instance.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "operator/api/pod_template.h"
#include "operator/cli/local/run_folder.h"
#include "operator/cli/status/failures.h"
#include "operator/cli/status/report_text.h"
#include "operator/render/launch.h"

namespace tandem::cli {

using Health = ReplacementBudget::Health;
using Verdict = ReplacementBudget::Verdict;

LocalInstance::LocalInstance(api::Role role, int index, const RunContext& context)
    : name_(fmt::format("{}-{}", api::RoleName(role), index)),
      role_(role),
      context_(context),
      budget_(context.deployment.spec.max_replacements,
              std::chrono::seconds(context.deployment.spec.restart_window_seconds)) {
  pods_.emplace_back(name_, context);
  const int members = api::EngineRoleOf(context.deployment.spec, role).layout.pods;
  for (int member = 1; member < members; ++member) {
    pods_.emplace_back(fmt::format("{}-{}", name_, member), context);
  }
}

// The leader comes first, since its port is known only once it listens.
Interruption LocalInstance::Start(const std::string& config_file) {
  for (int member = 0; member < std::ssize(pods_); ++member) {
    const bool leads = member == 0;
    Launch launch = {pods_[member].name(), "tandem-agent",
                     render::MemberArguments(name_, member, leads ? "" : address().ToString()),
                     api::EngineRoleOf(context_.deployment.spec, role_).env};
    launch.arguments.insert(launch.arguments.begin(), {"run", "--config=" + config_file});
    if (leads) {
      launch.arguments.push_back("--pod-info=" + InfoFolder());
    }
    const auto pages = leads ? Prober::Pages::kReadinessAndStatus : Prober::Pages::kReadiness;
    if (auto ending = pods_[member].Start(std::move(launch), 0, pages)) {
      return ending;
    }
  }
  return std::nullopt;
}

void LocalInstance::Observe() {
  for (LocalPod& pod : pods_) {
    if (std::optional<api::AgentStatus> status = pod.Probe()) {
      RecordFailures(*status);
      ShowAdapterNews(*status);
      leader_ = std::move(status);
    }
  }
  if (leader_ && IsReady()) {
    context_.failures.RecordRecovery(name_, leader_->run);
  }
}

void LocalInstance::Supervise() {
  for (int member = 0; member < std::ssize(pods_); ++member) {
    if (std::optional<api::AgentFailure> cause = pods_[member].Supervise()) {
      RecordDeath(member, *std::move(cause));
    }
  }
  if (!pods_.front().has_process()) {
    leader_.reset();
  }
  if (verdict_ != Verdict::kReplace) {
    Judge();
  } else if (std::ranges::all_of(pods_, &LocalPod::terminated)) {
    std::ranges::for_each(pods_, &LocalPod::Renew);
    verdict_ = Verdict::kLeave;
  }
}

Status LocalInstance::OrderAdapters(const std::string& order) const {
  return Annotate(InfoFolder(), api::kAdaptersAnnotation, order);
}

void LocalInstance::Resume() {
  budget_.Clear();
  if (verdict_ == Verdict::kHold || verdict_ == Verdict::kWait) {
    Replace("resumed");
  }
}

bool LocalInstance::IsReady() const {
  return leader_ && leader_->state == api::AgentState::kReady &&
         std::ranges::all_of(pods_, &LocalPod::ready);
}

std::string LocalInstance::WhyFailed() const {
  if (leader_ && leader_->state == api::AgentState::kFailed && !leader_->given_up.empty()) {
    return leader_->given_up;
  }
  for (const LocalPod& pod : pods_) {
    if (pod.IsCrashLooping()) {
      return fmt::format("the agent of {} has died more often than maxRestarts ({}) allows",
                         pod.name(), context_.deployment.spec.max_restarts);
    }
  }
  return "";
}

InstanceReport LocalInstance::Report() const {
  InstanceReport report = {.name = name_,
                           .role = std::string(api::RoleName(role_)),
                           .replacements = budget_.count(),
                           .held = held_,
                           .replace_at = replace_at_,
                           .replacing = verdict_ == Verdict::kReplace};
  for (const LocalPod& pod : pods_) {
    report.pods.push_back(pod.Report());
  }
  return report;
}

void LocalInstance::RecordFailures(const api::AgentStatus& status) {
  for (const api::AgentFailure& cause : status.failures) {
    // The log is bounded, so it may not remember one that it has been told.
    const bool is_known = leader_ && std::ranges::count(leader_->failures, cause) > 0;
    if (!is_known) {
      context_.failures.Record(FailureOf(Report(), status.run, cause));
    }
  }
}

void LocalInstance::ShowAdapterNews(const api::AgentStatus& status) const {
  for (const api::AdapterStatus& adapter : status.adapters) {
    const bool is_known = leader_ && std::ranges::count(leader_->adapters, adapter) > 0;
    if (!is_known && adapter.state != api::AdapterState::kLoading) {
      context_.console.Print(PrintableLine(fmt::format("{}: {}", name_, DescribeAdapter(adapter))));
    }
  }
}

std::string LocalInstance::InfoFolder() const {
  return fmt::format("{}/{}", context_.scratch.PathOf(kPodInfoFolder), name_);
}

void LocalInstance::RecordDeath(int member, api::AgentFailure cause) {
  const api::Layout& layout = api::EngineRoleOf(context_.deployment.spec, role_).layout;
  cause.reason = kAgentDied;
  cause.pod = member;
  for (int rank = 0; rank < layout.WorldSize(); ++rank) {
    if (rank / layout.ranks_per_pod == member) {
      cause.ranks.push_back(rank);
    } else if (member == 0) {
      // What a follower's death stops, its leader will say.
      cause.stopped_ranks.push_back(rank);
    }
  }
  context_.failures.Record(FailureOf(Report(), "", cause));
}

void LocalInstance::Judge() {
  const std::string why = WhyFailed();
  const Health unfailed = IsReady() ? Health::kReady : Health::kUnready;
  const Verdict verdict = budget_.Judge(why.empty() ? unfailed : Health::kFailed, Now());
  if (std::exchange(verdict_, verdict) == verdict) {
    return;
  }
  held_.clear();
  replace_at_.clear();
  const int allowed = context_.deployment.spec.max_replacements;
  switch (verdict) {
    case Verdict::kLeave:
      break;
    case Verdict::kWait:
      replace_at_ = kube::FormatTime(std::chrono::system_clock::now() + budget_.Delay());
      context_.console.Print(PrintableLine(fmt::format(
          "{}: gave up, and is replaced in {:.0f} s: {}", name_, ToSeconds(budget_.Delay()), why)));
      break;
    case Verdict::kReplace:
      Replace(fmt::format("replacement {} of at most {}: {}", budget_.count(), allowed, why));
      break;
    case Verdict::kHold:
      held_ = fmt::format("maxReplacements ({}) is used up: {}", allowed, why);
      context_.console.Print(PrintableLine(fmt::format("{}: held, since {}", name_, held_)));
      context_.console.Print(
          fmt::format("To try again, run: tandem resume {} --local\n", context_.deployment.name));
      break;
  }
}

void LocalInstance::Replace(const std::string& why) {
  context_.console.Print(PrintableLine(fmt::format("{}: starting new agents; {}", name_, why)));
  verdict_ = Verdict::kReplace;
  held_.clear();
  replace_at_.clear();
  std::ranges::for_each(pods_, &LocalPod::Terminate);
}

}  // namespace tandem::cli
