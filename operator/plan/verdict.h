#pragma once

#include <optional>
#include <string>

#include "operator/kube/timestamp.h"
#include "operator/plan/census.h"
#include "operator/plan/conditions.h"
#include "operator/plan/intent.h"
#include "operator/plan/problem.h"
#include "operator/plan/setback.h"

// What a deployment's four conditions say.
namespace tandem::plan {

inline constexpr const char* kStallReason = "ProgressDeadlineExceeded";
inline constexpr const char* kPausedReason = "Paused";

struct Conditions {
  Condition accepted;
  Condition available;
  Condition progressing;
  Condition ready;
  // When the passing of time alone may change them.
  std::optional<kube::WallTime> review_at;
};

// What is known to be wrong beyond what the objects show.
struct Troubles {
  std::optional<Problem> problem;
  std::optional<Setback> setback;
  // What Ready says in place of AllReady, while the adapters are not as the spec asks.
  std::optional<Condition> adapters;
};

Conditions Judge(const Intent& intent, const Observed& observed, const Census& census,
                 const Troubles& troubles, kube::WallTime now);

// For a spec with `mistakes`.
Conditions JudgeRefused(const Census& census, const std::string& mistakes);

}  // namespace tandem::plan
