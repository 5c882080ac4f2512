#pragma once

#include "operator/api/layout.h"

namespace tandem::api::vllm {

Layout CompleteLayout(const LayoutTask& task);

}  // namespace tandem::api::vllm
