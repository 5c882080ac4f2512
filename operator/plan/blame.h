#pragma once

#include <optional>
#include <string>

#include "operator/plan/census.h"
#include "operator/plan/failure.h"
#include "operator/plan/problem.h"
#include "operator/render/render.h"

// Which pod holds a deployment up. An instance's pods wait for each other and give up together,
// so it need not be the one that complains.
namespace tandem::plan {

// Among the instances that the census tends.
std::optional<Problem> FirstPodProblem(const Census& census);

// What the first of the role's instances that is starting waits for: a pod, a peer or the model.
std::optional<std::string> DescribeStart(const RoleCensus& role,
                                         const render::RoleRendering& rendered);

// What the first wanted pod without a running agent is doing.
std::optional<std::string> DescribeLatePod(const Census& census);

// The failure that keeps ranks of the instance down, by its leader's report. It must have one.
std::optional<Failure> OpenFailure(const Instance& instance, const Observed& observed);

// Why the instance needs new pods, if it does: its leader has given up, or one of its agents keeps
// dying for a cause of its own.
std::optional<std::string> WhyBeyondRepair(const Instance& instance, const Observed& observed,
                                           const render::RecoveryBudget& budget);

}  // namespace tandem::plan
