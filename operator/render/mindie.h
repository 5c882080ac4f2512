#pragma once

#include "operator/render/engine.h"

namespace tandem::render {

const EngineRenderer& MindieRenderer();

}  // namespace tandem::render
