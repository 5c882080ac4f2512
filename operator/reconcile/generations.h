#pragma once

#include <nlohmann/json_fwd.hpp>

#include "common/result.h"
#include "common/tls/pem.h"

// What an issued Secret holds. Each generation is an authority and one certificate from it. Pods
// use the current one, and trust the authorities of the last, the current and the next. So pods
// that are one renewal apart accept each other, in whatever order their kubelets show it to them.
namespace tandem::reconcile {

// The `data` that follows that of `secret`: its next generation becomes the current one. If that is
// missing or unusable, as in a new Secret, both are made anew.
Result<nlohmann::json> NextGeneration(const nlohmann::json& secret, tls::Date now);

}  // namespace tandem::reconcile
