#pragma once

#include <chrono>
#include <string>

#include "common/log.h"
#include "common/result.h"
#include "proto/adapters.pb.h"

namespace tandem::agent {

struct AdapterOrder {
  // See OrderDigest.
  std::string digest;
  v1::AdapterSet set;
};

struct Command {
  enum class Verb { kReload, kProfile, kLogLevel };

  std::string id;
  // An error is shown as the command's refusal.
  Result<Verb> verb = Verb::kReload;
  // For kProfile, and for kLogLevel.
  std::chrono::milliseconds length{};
  log::Level level = log::Level::kInfo;
};

// What can be done to an instance's ranks while they run. Any thread may use it, and nothing
// blocks: what comes of an order shows in EngineHealth.
class RankControl {
 public:
  virtual ~RankControl() = default;

  virtual void SetAdapters(const AdapterOrder& order) = 0;
  virtual void Submit(const Command& command) = 0;

  // The bytes of the last v1::Trace. Empty if none has been recorded.
  [[nodiscard]] virtual std::string trace() const = 0;
};

}  // namespace tandem::agent
