#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "common/clock.h"
#include "operator/cli/status/source.h"

namespace tandem::cli {

// One command on its way to one instance's leader, and what comes of it.
class Errand {
 public:
  using Outcomes = Result<std::vector<api::RankOutcome>>;

  // Sends it. `timeout` counts from when the leader begins. The references must outlive this.
  Errand(Source& source, const DeploymentReport& deployment, const InstanceReport& instance,
         nlohmann::json command, Duration timeout);

  // Asks the leader once, unless there are outcomes already.
  void Poll();

  // Nothing while it is under way.
  [[nodiscard]] const std::optional<Outcomes>& outcomes() const { return outcomes_; }
  [[nodiscard]] bool succeeded() const;
  [[nodiscard]] const InstanceReport& instance() const { return instance_; }
  [[nodiscard]] const std::string& id() const { return id_; }

  // A line for each rank, or one for the instance.
  [[nodiscard]] std::string Describe() const;

 private:
  void Read(const api::AgentStatus& status);

  Source& source_;
  const InstanceReport& instance_;
  std::string id_;
  Duration timeout_;
  bool has_begun_ = false;
  TimePoint deadline_;
  TimePoint last_answer_;
  std::optional<Outcomes> outcomes_;
};

// Returns once all have outcomes.
void AwaitErrands(std::vector<Errand>& errands);

}  // namespace tandem::cli
