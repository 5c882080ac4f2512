#include "agent/engine/native/tenure.h"

#include "agent/engine/native/rank_commands.h"
#include "common/log.h"

namespace tandem::agent {
namespace {

constexpr auto kDrainCheckInterval = std::chrono::milliseconds(10);
constexpr const char* kReloading = "the ranks are reloading the model";

}  // namespace

Status Tenure::Open() {
  collector_ = std::jthread([this] {
    if (const v1::Fault fault = group_->loop().Run(); !fault.ranks().empty()) {
      life_.Abandon(fault);
    }
  });
  steward_ = std::jthread([this](const std::stop_token& own) { group_->adapters().Tend(own); });
  leadership_.groups.Add(number_, group_);
  // It may have been set while they loaded.
  if (const std::optional<log::Level> level = leadership_.groups.log_level()) {
    group_->SetLogLevel(*level);
  }
  // If the life ends, each load fails at once.
  group_->adapters().AwaitFirstCatalog();
  if (life_.executor().AwaitEnd(Duration::zero())) {
    return Error{Code::kUnavailable, life_.Verdict({}).message()};
  }
  leadership_.legs.Open(number_, group_);
  life_.Order(v1::GroupOrder::GOAL_SERVE);
  return {};
}

bool Tenure::AwaitReload() {
  return !life_.executor().AwaitEnd(group_->reload().asked());
}

bool Tenure::DrainAndUnload() {
  const v1::AgentConfig& config = leadership_.config;
  const RankRange ranks = Topology::Of(config.native()).Group(number_);
  log::Info("draining {} to reload the model", NameRanks(ranks.List()));
  leadership_.ledger.Reload(number_);
  life_.Order(v1::GroupOrder::GOAL_START);
  Close(kReloading);
  const TimePoint deadline = After(std::chrono::seconds(config.drain_timeout_seconds()));
  while (!leadership_.legs.IsVacant(number_) && Now() < deadline) {
    if (life_.executor().AwaitEnd(kDrainCheckInterval)) {
      return false;
    }
  }
  steward_ = {};
  group_->Retire(kReloading);
  group_->loop().Retire(kReloading);
  collector_.join();
  if (const std::optional<v1::Fault> fault = UnloadRanks(config, ranks, life_.executor())) {
    life_.Abandon(*fault);
    return false;
  }
  return true;
}

void Tenure::Close(const std::string& reason) {
  leadership_.legs.Close(number_, {Code::kUnavailable, reason});
  leadership_.groups.Remove(number_);
}

}  // namespace tandem::agent
