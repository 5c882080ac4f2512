#pragma once

#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <vector>

#include "common/result.h"
#include "proto/peers.pb.h"

// What a server is told of itself and of its peers when it is given its role.
namespace tandem::agent::mindie {

// What MindIE calls an instance: one of ours, or one server of one that is distributed.
struct Unit {
  // Those of its data-parallel ranks, by which a server reports its links.
  std::set<uint64_t> dp_ids;
  // Its list of nodes in a role's body.
  nlohmann::json nodes = nlohmann::json::array();
};

// Whether another agent's offer has a shape that UnitsOf can use.
Status CheckOffer(const v1::Offer& offer);

// In the order of the servers. The ids follow from the roster's, so that peers agree on them, and
// so that they are new in each life: a server does not link again with an id that it knows.
std::vector<Unit> UnitsOf(const v1::Offer& offer, v1::Role role, bool super_pods);

std::string FormatRole(const Unit& own, const std::vector<const Unit*>& peers);

}  // namespace tandem::agent::mindie
