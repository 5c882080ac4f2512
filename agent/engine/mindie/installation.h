#pragma once

#include <string>
#include <string_view>

#include "agent/engine/external/driver.h"
#include "agent/executor/placement.h"

namespace tandem::agent::mindie {

// MindIE as the pod's image has it.
struct Installation {
  // By the variables that the scene sets, for either of the layouts that MindIE has had.
  static Result<Installation> Find(const Environment& environment);

  // All of a server's command but its config file.
  ServerCommand command;
};

// A server refuses a link, another's file, and one that others may read. The folder must be
// private.
Status WritePrivateFile(const std::string& path, std::string_view content);

}  // namespace tandem::agent::mindie
