#pragma once

#include <span>
#include <string_view>

#include "agent/worker/backend.h"
#include "e2e/workers/orders.h"

namespace tandem::faulty {

// Where in its life the rank is.
struct Occasion {
  std::string_view moment;
  // Null at the start.
  const worker::RankContext* rank = nullptr;
  bool decodes = false;
  std::span<const worker::BatchToken> batch;
};

// Carries out the occasion's orders, and so may never return. The error is a device's. An order
// that makes no sense aborts the process.
Status Obey(const OrderFolder& folder, const Occasion& occasion);

}  // namespace tandem::faulty
