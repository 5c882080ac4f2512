#pragma once

#include <optional>
#include <string>

#include "operator/plan/census.h"
#include "operator/plan/problem.h"
#include "operator/render/render.h"

// Which pod holds a deployment up. An instance's pods wait for each other and fail together, so it
// need not be the one that complains.
namespace tandem::plan {

// Old pods' problems are left out: the spec has moved on from them.
std::optional<Problem> FirstPodProblem(const Census& census);

// Names the first pod that the role's running agents wait for, and what it is doing.
std::optional<std::string> DescribeAwaitedPod(const RoleCensus& role,
                                              const render::RoleRendering& rendered);

}  // namespace tandem::plan
