#pragma once

#include "agent/engine/engine.h"

namespace tandem::agent {

// A call whose caller stays until the test says otherwise.
struct FixedCall final : Call {
  [[nodiscard]] bool cancelled() const override { return gone; }

  bool gone = false;
};

}  // namespace tandem::agent
