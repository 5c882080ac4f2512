#pragma once

#include "operator/api/fields.h"
#include "operator/api/types.h"

namespace tandem::api {

NetworkPolicy ReadNetworkPolicy(Fields fields);

}  // namespace tandem::api
