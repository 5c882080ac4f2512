#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "agent/engine/native/rank_group.h"

namespace tandem::agent {

// The groups whose ranks have the model, and the standing orders that each gets when it joins them.
// Any thread may use it.
class ServingGroups {
 public:
  void Add(uint32_t number, const std::shared_ptr<RankGroup>& group);
  void Remove(uint32_t number);
  // Null if it is not among them.
  [[nodiscard]] std::shared_ptr<RankGroup> Find(uint32_t number) const;

  void SetAdapters(const AdapterOrder& order);
  // Fills in what EngineHealth has about adapters.
  void DescribeAdapters(EngineHealth& health) const;

  void set_log_level(log::Level level);
  // Nothing until a command has set it.
  [[nodiscard]] std::optional<log::Level> log_level() const;

 private:
  mutable std::mutex mutex_;
  std::map<uint32_t, std::shared_ptr<RankGroup>> groups_;
  AdapterOrder adapters_;
  std::optional<log::Level> log_level_;
};

}  // namespace tandem::agent
