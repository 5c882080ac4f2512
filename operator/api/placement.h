#pragma once

#include "operator/api/fields.h"
#include "operator/api/types.h"

namespace tandem::api {

Placement ReadPlacement(Fields fields);

}  // namespace tandem::api
