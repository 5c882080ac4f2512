#pragma once

#include <memory>

#include "agent/engine/external/driver.h"
#include "agent/engine/mindie/settings.h"

namespace tandem::agent::mindie {

std::unique_ptr<ServerCheck> MakeCheck(const Endpoint& server);

}  // namespace tandem::agent::mindie
