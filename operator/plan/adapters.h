#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "operator/plan/action.h"
#include "operator/plan/census.h"
#include "operator/plan/conditions.h"
#include "operator/plan/observed.h"

// Passes the spec's adapters on to the leaders, and says what came of them.
namespace tandem::plan {

inline constexpr const char* kLoadingAdaptersReason = "LoadingAdapters";

// Annotates the leaders that exist and those that `plan` creates, so call it after whatever else
// changes pods. Those of another revision keep their adapters: the spec's may be for another model.
void PlanAdapters(const render::Rendering& rendering, const Observed& observed, Plan& plan);

struct AdapterVerdict {
  // status.adapters. Null for none.
  nlohmann::json list;
  // Nothing if every instance of the revision has just what the spec asks.
  std::optional<Condition> unready;
};

AdapterVerdict JudgeAdapters(const render::Rendering& rendering, const Census& census);

}  // namespace tandem::plan
