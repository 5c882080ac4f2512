#include "agent/engine/mindie/linker.h"

#include <algorithm>

#include "agent/engine/external/answers.h"
#include "agent/engine/external/json_text.h"
#include "common/log.h"

namespace tandem::agent::mindie {
namespace {

constexpr auto kTimeout = std::chrono::seconds(10);
// For a server that has all its links. Others are asked in each round.
constexpr auto kSurveyInterval = std::chrono::seconds(30);
// A server learns how its links have fared every 10 s.
constexpr auto kRepairInterval = std::chrono::seconds(15);
constexpr Duration kRepairPatience = std::chrono::minutes(2);
constexpr size_t kMaxStatusBytes = 1 << 20;
constexpr std::string_view kLinked = "ok";

}  // namespace

Linker::Linker(const v1::AgentConfig& config, const v1::Offer& own,
               const std::vector<Endpoint>& servers)
    : role_(config.role()), super_pods_(config.mindie().super_pods()) {
  for (Unit& unit : UnitsOf(own, role_, super_pods_)) {
    members_.push_back({servers.at(members_.size()), std::move(unit)});
  }
}

Linker::State Linker::Advance(const std::vector<v1::Offer>& offers, const std::stop_token& stop) {
  Admit(offers);
  // A server whose first role has no peer never loads its model.
  if (!peers_.empty()) {
    for (Member& member : members_) {
      const Status tended = Tend(member, stop);
      member.trouble = tended.ok() ? "" : tended.error().message;
    }
  }
  return Describe();
}

void Linker::Admit(const std::vector<v1::Offer>& offers) {
  std::set<uint64_t> offered;
  for (const v1::Offer& offer : offers) {
    offered.insert(offer.roster().id());
  }
  version_ +=
      std::erase_if(peers_, [&](const auto& peer) { return !offered.contains(peer.first); });
  std::erase_if(roster_of_dp_id_,
                [&](const auto& entry) { return !offered.contains(entry.second); });

  const v1::Role peer_role = role_ == v1::ROLE_PREFILL ? v1::ROLE_DECODE : v1::ROLE_PREFILL;
  for (const v1::Offer& offer : offers) {
    const uint64_t roster = offer.roster().id();
    if (peers_.contains(roster)) {
      continue;
    }
    std::vector<Unit> units = UnitsOf(offer, peer_role, super_pods_);
    // Two may draw the same id. The later one then times out, and draws again.
    if (std::ranges::any_of(units, [this](const Unit& unit) {
          return roster_of_dp_id_.contains(*unit.dp_ids.begin());
        })) {
      continue;
    }
    for (const Unit& unit : units) {
      for (const uint64_t id : unit.dp_ids) {
        roster_of_dp_id_[id] = roster;
      }
    }
    peers_[roster] = std::move(units);
    ++version_;
    log::Info("linking with the instance at {}", offer.roster().pods(0).pod_ip());
  }
}

Status Linker::Tend(Member& member, const std::stop_token& stop) {
  size_t settled = 0;
  size_t linked = 0;
  for (const auto& [id, link] : member.links) {
    settled += roster_of_dp_id_.contains(id) ? 1 : 0;
    linked += roster_of_dp_id_.contains(id) && link == kLinked ? 1 : 0;
  }
  // Taking its role again makes a server try its failed links, but also restart those under way.
  const bool all_settled = settled == roster_of_dp_id_.size();
  const bool needs_repair =
      linked < settled &&
      Now() >= member.next_repair + (all_settled ? Duration() : kRepairPatience);
  if (member.version != version_ || needs_repair) {
    TANDEM_RETURN_IF_ERROR(Assign(member, stop));
  } else if (linked == roster_of_dp_id_.size() && Now() < member.next_survey) {
    return {};
  }
  return Survey(member, stop);
}

Status Linker::Assign(Member& member, const std::stop_token& stop) {
  std::vector<const Unit*> peers;
  for (const auto& [roster, units] : peers_) {
    for (const Unit& unit : units) {
      peers.push_back(&unit);
    }
  }
  const std::string body = FormatRole(member.unit, peers);
  const char* path = role_ == v1::ROLE_PREFILL ? "/v2/role/prefill" : "/v2/role/decode";
  const Result<http::Response> answer =
      http::Client(member.server.management)
          .Fetch({path, body}, {After(kTimeout), stop}, kMaxErrorBytes);
  if (const Status taken = ExpectOk(answer); !taken.ok()) {
    return taken.error().Within("it does not take its role");
  }
  if (TextOf(ParseOrNull(answer->body), "result") != "ok") {
    return Error{Code::kUnavailable, "it does not take its role: " + Excerpt(answer->body)};
  }
  member.version = version_;
  member.next_repair = After(kRepairInterval);
  return {};
}

// Not /v2/status, which calls a failed link "ok".
Status Linker::Survey(Member& member, const std::stop_token& stop) {
  const Result<http::Response> answer =
      http::Client(member.server.management)
          .Fetch({"/v1/status"}, {After(kTimeout), stop}, kMaxStatusBytes);
  TANDEM_RETURN_IF_ERROR(ExpectOk(answer));
  const nlohmann::json status = ParseOrNull(answer->body);
  member.links.clear();
  for (const nlohmann::json& peer : FieldOf(FieldOf(status, "linkStatus"), "peers")) {
    if (const nlohmann::json& target = FieldOf(peer, "target"); target.is_number_unsigned()) {
      member.links[target] = Excerpt(TextOf(peer, "link"));
    }
  }
  member.next_survey = After(kSurveyInterval);
  return {};
}

Linker::State Linker::Describe() const {
  State state{.assigned = true, .has_peers = !peers_.empty()};
  std::set<uint64_t> unlinked;
  for (const Member& member : members_) {
    state.assigned = state.assigned && member.version > 0;
    std::string trouble = member.trouble;
    for (const auto& [id, roster] : roster_of_dp_id_) {
      const auto link = member.links.find(id);
      if (link == member.links.end()) {
        unlinked.insert(roster);
      } else if (link->second != kLinked) {
        unlinked.insert(roster);
        trouble = trouble.empty() ? "a link is \"" + link->second + "\"" : trouble;
      }
    }
    if (state.obstacle.empty() && !trouble.empty()) {
      state.obstacle =
          fmt::format("the server of {}: {}", NameRanks(member.server.ranks.List()), trouble);
    }
  }
  for (const auto& [roster, units] : peers_) {
    if (!unlinked.contains(roster)) {
      state.linked.push_back(roster);
    }
  }
  return state;
}

}  // namespace tandem::agent::mindie
