#pragma once

#include <string>

namespace tandem::plan {

// A change that deserves an event.
struct Announcement {
  bool warning = false;
  std::string reason;
  std::string message;
};

}  // namespace tandem::plan
