#pragma once

#include "operator/render/engine.h"

namespace tandem::render {

const EngineRenderer& NativeRenderer();

}  // namespace tandem::render
