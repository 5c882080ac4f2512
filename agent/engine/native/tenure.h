#pragma once

#include <memory>
#include <thread>

#include "agent/engine/native/group_keeper.h"

namespace tandem::agent {

// A loaded group's time in service, with the threads that it needs meanwhile. For its keeper's
// thread. Before this is destroyed, the ranks must have unloaded or the group's loop been stopped.
class Tenure {
 public:
  // All must outlive this.
  Tenure(const Leadership& leadership, uint32_t number, GroupLife& life,
         const std::shared_ptr<RankGroup>& group)
      : leadership_(leadership), number_(number), life_(life), group_(group) {}

  // Gives the ranks their adapters, and then lets requests in. Fails if the life ends first.
  Status Open();

  // Both are false if the life has ended.
  [[nodiscard]] bool AwaitReload();
  // Requests get the drain timeout to end. Those that are left then are resumed by their routers.
  [[nodiscard]] bool DrainAndUnload();

  // Lets no more requests or commands in.
  void Close(const std::string& reason);

 private:
  const Leadership& leadership_;
  const uint32_t number_;
  GroupLife& life_;
  const std::shared_ptr<RankGroup>& group_;
  std::jthread collector_;
  std::jthread steward_;
};

}  // namespace tandem::agent
