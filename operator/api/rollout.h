#pragma once

#include "operator/api/fields.h"
#include "operator/api/types.h"

namespace tandem::api {

Rollout ReadRollout(Fields fields, int startup_timeout_seconds);

}  // namespace tandem::api
