#pragma once

#include <functional>
#include <memory>

#include "agent/worker/backend.h"
#include "common/clock.h"

namespace tandem::bench {

// One Forward.
struct Pass {
  TimePoint start;
  // Since the end of the one before.
  Duration idle;
  size_t tokens = 0;
};

struct DeviceOptions {
  Duration step{};
  // Whether it holds its core for that time. Otherwise it sleeps, like a host that waits for a
  // chip.
  bool spins = false;
  // The host samples, so each of these costs time between steps. With few, that is as if the device
  // had sampled.
  int32_t vocabulary = 4;
  // A multiple of 8, which is also the largest tp.
  size_t kv_bytes_per_token = 8;
  // Runs as part of the device's time.
  std::function<void(const Pass&)> note = [](const Pass&) {};
};

// A stand-in for a device. It computes nothing: a step takes a set time, and every token is the
// same. Importing KV copies it, as to a device's memory.
std::unique_ptr<worker::Backend> MakeStandIn(const DeviceOptions& options, uint32_t slots,
                                             const exchange::Exchange& group);

worker::BackendLoader StandInLoader(const DeviceOptions& options);

}  // namespace tandem::bench
