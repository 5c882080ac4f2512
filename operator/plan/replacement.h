#pragma once

#include <chrono>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "operator/kube/timestamp.h"
#include "operator/plan/announcement.h"
#include "operator/plan/census.h"
#include "operator/plan/problem.h"
#include "operator/plan/recovery.h"
#include "operator/render/render.h"

// Decides which failed instances get new pods. The decision is written to status, with its count
// and the pods' UIDs, before any pod is deleted. So a failure is counted once wherever the operator
// is stopped, and a later pod never pays for it.
namespace tandem::plan {

// The wait before an instance's next replacement, after so many.
std::chrono::seconds ReplacementDelay(int replacements);

struct ReplacementPlan {
  std::vector<Recovery> recoveries;
  // The value of the resume annotation, which `recoveries` have now taken in.
  std::string observed_resume;
  // About the first instance that is held.
  std::optional<Problem> hold;
  // The instances that are not ready, lack ranks or have an entry in `recoveries`.
  std::set<std::string> unwell;
  std::vector<Announcement> announcements;
  std::optional<kube::WallTime> review_at;
};

// `deployment` is the whole object, and `census` is of `observed`.
ReplacementPlan PlanReplacements(const nlohmann::json& deployment,
                                 const render::Rendering& rendering, const Observed& observed,
                                 const Census& census, kube::WallTime now);

}  // namespace tandem::plan
