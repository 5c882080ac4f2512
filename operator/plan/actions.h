#pragma once

#include <chrono>
#include <cstddef>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "operator/kube/object.h"
#include "operator/kube/timestamp.h"
#include "operator/plan/observed.h"
#include "operator/plan/recovery.h"
#include "operator/render/render.h"

namespace tandem::plan {

// A failed pod is replaced once it is this old, so a node that rejects pods causes no tight loop.
inline constexpr std::chrono::seconds kShortestPodLife{10};

// Keeps a pass short. The new pods' own events bring on the next.
inline constexpr size_t kMaxPodsCreatedInAPass = 100;

enum class Verb { kCreate, kPatch, kDelete };

struct Action {
  Verb verb = Verb::kCreate;
  kube::Resource resource;
  // The object as it was observed. To create one, only its key.
  kube::ObjectMeta target;
  // The new object, or the merge patch.
  nlohmann::json body;
};

struct Plan {
  // In order: a pod comes after its ConfigMap.
  std::vector<Action> actions;
  // When the passing of time alone may change the plan.
  std::optional<kube::WallTime> review_at;
};

// The next writes that bring `observed` closer to `rendering`. None once they agree.
// `recoveries` are those that the deployment's status records.
Plan PlanActions(const render::Rendering& rendering, const Observed& observed,
                 const std::vector<Recovery>& recoveries, kube::WallTime now);

}  // namespace tandem::plan
