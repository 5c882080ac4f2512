#include "operator/cli/ranks/errand.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <thread>

#include "common/hash.h"
#include "operator/cli/status/report_text.h"

namespace tandem::cli {
namespace {

using std::chrono::seconds;

constexpr std::size_t kIdBytes = 8;
constexpr auto kPollInterval = std::chrono::milliseconds(100);
constexpr Duration kCallTimeout = seconds(3);
constexpr Duration kSilenceLimit = seconds(30);
// A kubelet passes an annotation on at once, or else at its next sync, within 90 s.
constexpr Duration kPickUpTimeout = seconds(120);

}  // namespace

Errand::Errand(Source& source, const DeploymentReport& deployment, const InstanceReport& instance,
               nlohmann::json command, Duration timeout)
    : source_(source), instance_(instance), id_(RandomHex(kIdBytes)), timeout_(timeout) {
  command["id"] = id_;
  if (!instance.leader) {
    const std::string why =
        instance.leader_error.empty() ? std::string(StateOf(instance)) : instance.leader_error;
    outcomes_ = Error{Code::kUnavailable, "its leader cannot be asked: " + why};
  } else if (const Status sent = source.Command(deployment, instance, command.dump()); !sent.ok()) {
    outcomes_ = sent.error();
  }
  deadline_ = After(kPickUpTimeout);
  last_answer_ = Now();
}

void Errand::Poll() {
  if (outcomes_) {
    return;
  }
  const Result<std::string> page = source_.ReadStatus(instance_.pods.front(), kCallTimeout);
  const Result<api::AgentStatus> status = page.ok() ? api::ParseAgentStatus(*page) : page.error();
  if (status.ok()) {
    last_answer_ = Now();
    Read(*status);
  } else if (Now() - last_answer_ > kSilenceLimit) {
    outcomes_ = status.error().Within("its leader has stopped answering");
  }
}

void Errand::Read(const api::AgentStatus& status) {
  if (instance_.leader && status.run != instance_.leader->run) {
    outcomes_ = Error{Code::kAborted, "its leader was restarted meanwhile"};
    return;
  }
  const auto record = std::ranges::find(status.commands, id_, &api::CommandStatus::id);
  if (record != status.commands.end() && record->done) {
    outcomes_ = record->refusal.empty()
                    ? Outcomes(record->ranks)
                    : Error{Code::kFailedPrecondition, "refused: " + record->refusal};
    return;
  }
  if (record != status.commands.end() && !std::exchange(has_begun_, true)) {
    deadline_ = After(timeout_);
  }
  if (Now() < deadline_) {
    return;
  }
  outcomes_ = Error{
      Code::kDeadlineExceeded,
      has_begun_ ? fmt::format("it is not done after {:.0f} s, and goes on", ToSeconds(timeout_))
                 : fmt::format("its leader has not seen the command within {:.0f} s; another "
                               "command may have taken its place",
                               ToSeconds(kPickUpTimeout))};
}

bool Errand::succeeded() const {
  return outcomes_ && outcomes_->ok() && std::ranges::all_of(**outcomes_, &api::RankOutcome::ok);
}

std::string Errand::Describe() const {
  if (!outcomes_) {
    return "";
  }
  if (!outcomes_->ok()) {
    return PrintableLine(fmt::format("{}: FAILED: {}", instance_.name, outcomes_->error().message));
  }
  std::string text;
  for (const api::RankOutcome& rank : **outcomes_) {
    text += PrintableLine(fmt::format("{} rank {}: {}{}", instance_.name, rank.rank,
                                      rank.ok ? "" : "FAILED: ", rank.message));
  }
  return text;
}

void AwaitErrands(std::vector<Errand>& errands) {
  const auto is_over = [](const Errand& errand) { return errand.outcomes().has_value(); };
  while (!std::ranges::all_of(errands, is_over)) {
    std::this_thread::sleep_for(kPollInterval);
    std::ranges::for_each(errands, &Errand::Poll);
  }
}

}  // namespace tandem::cli
