#pragma once

#include <chrono>

#include "operator/kube/timestamp.h"
#include "operator/plan/census.h"
#include "operator/render/render.h"

namespace tandem::plan {

// A new pod stands in for an old one after being ready this long. By then routers have found it
// in DNS, and kube-proxy has found a new router.
inline constexpr std::chrono::seconds kHandoverDelay{10};

// The outgoing pods to delete now. A role keeps an old instance for each wanted one that cannot
// serve yet, so no edit takes away capacity that the spec still asks for.
PodList PodsToRetire(const render::Rendering& rendering, const Census& census, kube::WallTime now);

}  // namespace tandem::plan
