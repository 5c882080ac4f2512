#pragma once

#include "operator/api/layout.h"

namespace tandem::api::mindie {

Layout CompleteLayout(const LayoutTask& task);

}  // namespace tandem::api::mindie
