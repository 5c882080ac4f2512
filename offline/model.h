#pragma once

#include <functional>
#include <string>

#include "offline/failure.h"

namespace tandem::offline {

// Finds the GGUF file for --model, which tandem-model fetches, unpacks or converts if need be.
// `pause` waits for a moment, and its failure ends the work.
Outcome PrepareModel(const std::string& source, const std::function<Outcome()>& pause,
                     std::string& path);

}  // namespace tandem::offline
