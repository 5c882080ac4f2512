#pragma once

#include <deque>
#include <optional>
#include <string>

#include "operator/cli/local/budget.h"
#include "operator/cli/local/local_pod.h"

namespace tandem::cli {

// The agents of one instance, replaced or held as the operator does it with pods.
class LocalInstance {
 public:
  LocalInstance(api::Role role, int index, const RunContext& context);

  // Starts its agents for the first time, and waits until they listen.
  Interruption Start(const std::string& config_file);

  // Follows its agents' state, and records the failures that its leader reports. Never blocks.
  void Observe();

  // Restarts agents that have ended, and replaces or holds the instance once it has failed. Never
  // blocks.
  void Supervise();

  // Its leader finds the order now, or when it starts.
  [[nodiscard]] Status OrderAdapters(const std::string& order) const;

  // Forgets earlier replacements, and replaces it now if it has failed.
  void Resume();

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] api::Role role() const { return role_; }
  [[nodiscard]] const HostPort& address() const { return pods_.front().address(); }
  [[nodiscard]] double load_progress() const { return leader_ ? leader_->load_progress : 0; }
  // Whether all its ranks serve.
  [[nodiscard]] bool IsReady() const;
  // Why restarts in place will not mend it. Empty while they may.
  [[nodiscard]] std::string WhyFailed() const;

  // All but the leader's status, which readers ask for themselves.
  [[nodiscard]] InstanceReport Report() const;

 private:
  void RecordFailures(const api::AgentStatus& status);
  void ShowAdapterNews(const api::AgentStatus& status) const;
  [[nodiscard]] std::string InfoFolder() const;
  void RecordDeath(int member, api::AgentFailure cause);
  void Judge();
  void Replace(const std::string& why);

  std::string name_;
  api::Role role_;
  const RunContext& context_;
  // The leader comes first.
  std::deque<LocalPod> pods_;
  // The last word of the leader's present process.
  std::optional<api::AgentStatus> leader_;
  ReplacementBudget budget_;
  // kReplace lasts until the old agents are gone.
  ReplacementBudget::Verdict verdict_ = ReplacementBudget::Verdict::kLeave;
  // As in InstanceReport.
  std::string held_;
  std::string replace_at_;
};

}  // namespace tandem::cli
