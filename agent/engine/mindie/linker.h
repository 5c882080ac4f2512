#pragma once

#include <map>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "agent/engine/mindie/roles.h"
#include "agent/engine/mindie/settings.h"

namespace tandem::agent::mindie {

// Gives an instance's servers their role, and keeps them linked with the peers that are on offer.
// For one thread.
class Linker {
 public:
  struct State {
    // Every server has taken its role.
    bool assigned = false;
    bool has_peers = false;
    // The rosters of the peers that every server is wholly linked with.
    std::vector<uint64_t> linked;
    // The first thing that keeps a link from being made, in words.
    std::string obstacle;
  };

  // `servers` are in the order of the offer's units, and must outlive this.
  Linker(const v1::AgentConfig& config, const v1::Offer& own, const std::vector<Endpoint>& servers);

  // One round with the servers that are due for it.
  State Advance(const std::vector<v1::Offer>& offers, const std::stop_token& stop);

 private:
  struct Member {
    const Endpoint& server;
    Unit unit;
    // The `version_` of the peers that it was last given. Zero before its role.
    uint64_t version = 0;
    // By the peers' dp ids: "ok", or why not. Links that are being made are absent.
    std::map<uint64_t, std::string> links;
    TimePoint next_survey;
    TimePoint next_repair;
    std::string trouble;
  };

  void Admit(const std::vector<v1::Offer>& offers);
  Status Tend(Member& member, const std::stop_token& stop);
  Status Assign(Member& member, const std::stop_token& stop);
  static Status Survey(Member& member, const std::stop_token& stop);
  [[nodiscard]] State Describe() const;

  const v1::Role role_;
  const bool super_pods_;
  std::vector<Member> members_;
  // By roster. `roster_of_dp_id_` has all their ids, and `version_` counts their changes.
  std::map<uint64_t, std::vector<Unit>> peers_;
  std::map<uint64_t, uint64_t> roster_of_dp_id_;
  uint64_t version_ = 0;
};

}  // namespace tandem::agent::mindie
