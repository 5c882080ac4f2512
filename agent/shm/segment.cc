#include "agent/shm/segment.h"

#include <algorithm>
#include <array>

namespace tandem::shm {
namespace {

// The execute, control and KV channels. A ring holds two of the largest steps, or a KV chunk,
// without making the writer wait.
constexpr size_t kLargeRings = 6;
constexpr size_t kLargeRingBytes = 512 * 1024;
// The recovery and error channels, whose messages are a few lines of text.
constexpr size_t kSmallRings = 4;
constexpr size_t kSmallRingBytes = 32 * 1024;
constexpr float kProgressScale = 1000;
constexpr float kUsageScale = 1e6;

struct SharedVitals {
  std::atomic<uint32_t> heartbeat;
  std::atomic<uint32_t> progress;
  std::atomic<uint64_t> step;
  // Zero for nobody.
  std::atomic<uint32_t> awaited_rank_plus_one;
};

static_assert(offsetof(SharedVitals, progress) == 4 && offsetof(SharedVitals, step) == 8 &&
              offsetof(SharedVitals, awaited_rank_plus_one) == 16);

struct SharedWork {
  std::atomic<uint64_t> steps;
  std::atomic<uint64_t> step_nanoseconds;
  std::atomic<uint64_t> wait_nanoseconds;
  std::atomic<uint64_t> batched_sequences;
  std::atomic<uint32_t> sequences;
  std::atomic<uint32_t> kv_millionths;
};

static_assert(offsetof(SharedWork, sequences) == 32 && sizeof(SharedWork) == 40);

struct Layout {
  Preamble preamble;
  std::atomic<uint32_t> load_progress;
  RankIdentity identity;
  alignas(64) std::array<RingState, kLargeRings + kSmallRings> states;
  // Written all through a step, so it shares no cache line, even one of 128 bytes, with a ring.
  alignas(128) SharedVitals vitals;
  SharedWork work;
  alignas(4096) std::array<std::array<char, kLargeRingBytes>, kLargeRings> large_data;
  std::array<std::array<char, kSmallRingBytes>, kSmallRings> small_data;
};

static_assert(offsetof(Layout, load_progress) == 12 && offsetof(Layout, identity) == 16 &&
              offsetof(Layout, states) == 64 && offsetof(Layout, vitals) == 2048 &&
              offsetof(Layout, work) == 2072 && offsetof(Layout, large_data) == 4096 &&
              offsetof(Layout, small_data) == 3149824);

constexpr SharedMemory::Kind kKind = {.magic = {'T', 'A', 'N', 'D', 'E', 'M', 'S', 'H'},
                                      .bytes = sizeof(Layout),
                                      .label = "tandem-rank",
                                      .description = "an agent's shared memory"};

Layout& LayoutOf(const SharedMemory& memory) {
  return *static_cast<Layout*>(memory.address());
}

Ring RingAt(Layout& layout, size_t index) {
  if (index < kLargeRings) {
    return {layout.states[index], layout.large_data[index]};
  }
  return {layout.states[index], layout.small_data[index - kLargeRings]};
}

}  // namespace

Result<Segment> Segment::Create(RankIdentity identity) {
  TANDEM_ASSIGN_OR_RETURN(SharedMemory memory, SharedMemory::Create(kKind));
  LayoutOf(memory).identity = identity;
  return Segment(std::move(memory));
}

Result<Segment> Segment::Attach(UniqueFd fd) {
  TANDEM_ASSIGN_OR_RETURN(SharedMemory memory, SharedMemory::Attach(kKind, std::move(fd)));
  return Segment(std::move(memory));
}

size_t Segment::bytes() {
  return sizeof(Layout);
}

RankIdentity Segment::identity() const {
  return LayoutOf(memory_).identity;
}

Ring Segment::ToRank(Channel channel) const {
  return RingAt(LayoutOf(memory_), 2 * static_cast<size_t>(channel));
}

Ring Segment::ToAgent(Channel channel) const {
  return RingAt(LayoutOf(memory_), 2 * static_cast<size_t>(channel) + 1);
}

void Segment::CloseRings() const {
  for (size_t index = 0; index < kLargeRings + kSmallRings; ++index) {
    RingAt(LayoutOf(memory_), index).Close();
  }
}

// Relaxed, here and below: the number is only shown to people.
float Segment::load_progress() const {
  const uint32_t stored = LayoutOf(memory_).load_progress.load(std::memory_order_relaxed);
  return std::min(1.0F, stored / kProgressScale);
}

void Segment::set_load_progress(float fraction) const {
  LayoutOf(memory_).load_progress.store(fraction * kProgressScale, std::memory_order_relaxed);
}

// Relaxed, here and below: no other memory is read on the strength of these, and the agent judges
// by how they change over seconds.
Vitals Segment::vitals() const {
  const SharedVitals& shared = LayoutOf(memory_).vitals;
  Vitals vitals{.heartbeat = shared.heartbeat.load(std::memory_order_relaxed),
                .progress = shared.progress.load(std::memory_order_relaxed),
                .step = shared.step.load(std::memory_order_relaxed)};
  if (const uint32_t stored = shared.awaited_rank_plus_one.load(std::memory_order_relaxed)) {
    vitals.awaited_rank = stored - 1;
  }
  return vitals;
}

void Segment::Beat(std::optional<uint32_t> awaited_rank) const {
  SharedVitals& shared = LayoutOf(memory_).vitals;
  shared.awaited_rank_plus_one.store(awaited_rank ? *awaited_rank + 1 : 0,
                                     std::memory_order_relaxed);
  shared.heartbeat.fetch_add(1, std::memory_order_relaxed);
}

void Segment::NoteProgress() const {
  LayoutOf(memory_).vitals.progress.fetch_add(1, std::memory_order_relaxed);
}

void Segment::SetStep(uint64_t step) const {
  LayoutOf(memory_).vitals.step.store(step, std::memory_order_relaxed);
  NoteProgress();
}

Work Segment::work() const {
  const SharedWork& shared = LayoutOf(memory_).work;
  using std::chrono::nanoseconds;
  constexpr auto kRelaxed = std::memory_order_relaxed;
  return {.steps = shared.steps.load(kRelaxed),
          .step_time = nanoseconds(shared.step_nanoseconds.load(kRelaxed)),
          .wait_time = nanoseconds(shared.wait_nanoseconds.load(kRelaxed)),
          .batched_sequences = shared.batched_sequences.load(kRelaxed),
          .sequences = shared.sequences.load(kRelaxed),
          .kv_usage = std::min(1.0F, shared.kv_millionths.load(kRelaxed) / kUsageScale)};
}

void Segment::AddWork(const Work& work) const {
  SharedWork& shared = LayoutOf(memory_).work;
  constexpr auto kRelaxed = std::memory_order_relaxed;
  shared.steps.fetch_add(work.steps, kRelaxed);
  shared.step_nanoseconds.fetch_add(work.step_time.count(), kRelaxed);
  shared.wait_nanoseconds.fetch_add(work.wait_time.count(), kRelaxed);
  shared.batched_sequences.fetch_add(work.batched_sequences, kRelaxed);
  shared.sequences.store(work.sequences, kRelaxed);
  shared.kv_millionths.store(work.kv_usage * kUsageScale, kRelaxed);
}

}  // namespace tandem::shm
