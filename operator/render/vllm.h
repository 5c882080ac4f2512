#pragma once

#include "operator/render/engine.h"

namespace tandem::render {

const EngineRenderer& VllmRenderer();

}  // namespace tandem::render
