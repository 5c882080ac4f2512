#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <vector>

#include "operator/kube/timestamp.h"
#include "operator/plan/census.h"
#include "operator/plan/recovery.h"

// Tells the lives that go on from those that are over. A life that has lost one pod is over.
namespace tandem::plan {

// A failed pod is replaced once it is this old, so a node that rejects pods causes no tight loop.
inline constexpr std::chrono::seconds kShortestPodLife{10};

struct Lives {
  struct OfRole {
    // They have all their pods, or are yet to get the last.
    std::vector<const Instance*> standing;
    // Lately over by a failure or an eviction, as far as their pods still show.
    std::vector<const Instance*> lost;
    // Over, and within their time to finish requests. One that is only partly deleted, or is still
    // ready, may have been either lost or retired, and is in both lists.
    std::vector<const Instance*> draining;
  };

  [[nodiscard]] const OfRole& Of(api::Role role) const {
    return roles.at(static_cast<size_t>(role));
  }

  std::array<OfRole, api::kRoles.size()> roles;
  // The pods of the lives that are over.
  PodList remains;
  std::optional<kube::WallTime> review_at;
};

// `recoveries` are those that the deployment's status records.
Lives SortLives(const Census& census, const Observed& observed,
                const std::vector<Recovery>& recoveries, kube::WallTime now);

}  // namespace tandem::plan
