#pragma once

#include <nlohmann/json_fwd.hpp>

namespace tandem::render {

// What the scheduler sets aside for `pods` pods of this spec, as quantities by resource. An amount
// that is not a quantity counts as 0, since the API server will refuse the pod and say why.
nlohmann::json TotalRequests(const nlohmann::json& pod_spec, int pods);

}  // namespace tandem::render
