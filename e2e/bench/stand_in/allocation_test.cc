#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>

#include "e2e/bench/stand_in/running_batch.h"

namespace {

std::atomic<uint64_t> allocations = 0;

}  // namespace

void* operator new(size_t size) {
  ++allocations;
  return std::malloc(size);
}

void operator delete(void* memory) noexcept {
  std::free(memory);
}

void operator delete(void* memory, size_t /*size*/) noexcept {
  std::free(memory);
}

namespace tandem::bench {
namespace {

// Buffers grow at first, and a rank's heartbeat allocates now and then. What a step allocated, even
// once in many, would show in every stretch.
TEST(SteadyStep, AllocatesNothingInTheAgentOrTheRank) {
  constexpr int kStepsInStretch = 128;
  constexpr int kMostStretches = 300;
  RunningBatch batch(16, {.step = std::chrono::microseconds(100)});
  ASSERT_GT(allocations, 0);
  uint64_t fewest = UINT64_MAX;
  for (int stretch = 0; stretch < kMostStretches && fewest > 0; ++stretch) {
    const uint64_t before = allocations;
    for (int steps = 0; steps < kStepsInStretch;) {
      steps += batch.TakeTokens();
    }
    fewest = std::min(fewest, allocations - before);
  }
  EXPECT_EQ(fewest, 0);
}

}  // namespace
}  // namespace tandem::bench
