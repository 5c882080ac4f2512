#pragma once

#include "operator/api/layout.h"

namespace tandem::api {

Layout CompleteNativeLayout(const LayoutTask& task);

}  // namespace tandem::api
