#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "operator/kube/timestamp.h"
#include "operator/plan/announcement.h"
#include "operator/plan/intent.h"
#include "operator/plan/observed.h"
#include "operator/plan/problem.h"

namespace tandem::plan {

struct StatusPlan {
  // All the fields that the operator owns.
  nlohmann::json status;
  // False if the deployment already says just this.
  bool changed = false;
  std::vector<Announcement> announcements;
  // When the passing of time alone may change the status.
  std::optional<kube::WallTime> review_at;
};

// `deployment` is the whole object, and `refusal` a write of this pass that the server turned down.
StatusPlan PlanStatus(const nlohmann::json& deployment, const Intent& intent,
                      const Observed& observed, const std::optional<Problem>& refusal,
                      kube::WallTime now);

// For a spec with `mistakes`. It goes on describing the pods of the last good one.
StatusPlan PlanRefusedStatus(const nlohmann::json& deployment, const std::string& mistakes,
                             const Observed& observed, kube::WallTime now);

}  // namespace tandem::plan
