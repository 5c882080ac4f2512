#pragma once

#include <functional>
#include <memory>

#include "agent/engine/engine.h"
#include "agent/engine/options.h"
#include "agent/engine/pod/local_pod.h"

namespace tandem::agent {

// The listener outlives the result.
using LocalPodMaker = std::function<std::unique_ptr<LocalPod>(PodListener&)>;

// The engine of any other pod than 0, which runs its ranks for the leader.
std::unique_ptr<Engine> MakeFollower(const EngineOptions& options, const LocalPodMaker& make_pod);

}  // namespace tandem::agent
