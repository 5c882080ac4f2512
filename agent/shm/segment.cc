#include "agent/shm/segment.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

namespace tandem::shm {
namespace {

constexpr std::array<char, 8> kMagic = {'T', 'A', 'N', 'D', 'E', 'M', 'S', 'H'};
constexpr size_t kRingCount = 6;
// Holds two of the largest steps, or a KV chunk, without making the writer wait.
constexpr size_t kRingBytes = 512 * 1024;
constexpr float kProgressScale = 1000;

// The same in every version, so that each can name the other.
struct Preamble {
  std::array<char, 8> magic;
  uint32_t version;
};

}  // namespace

struct Segment::Layout {
  Preamble preamble;
  std::atomic<uint32_t> load_progress;
  alignas(64) std::array<RingState, kRingCount> states;
  alignas(4096) std::array<std::array<char, kRingBytes>, kRingCount> data;
};

void Segment::Unmap::operator()(Layout* layout) const {
  munmap(layout, sizeof(Layout));
}

Result<Segment> Segment::Create() {
  static_assert(offsetof(Layout, load_progress) == 12 && offsetof(Layout, states) == 64 &&
                offsetof(Layout, data) == 4096);
  UniqueFd fd(memfd_create("tandem-rank", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd.valid() || fallocate(fd.get(), 0, 0, sizeof(Layout)) != 0 ||
      fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return ErrnoError("cannot make a rank's shared memory");
  }
  TANDEM_ASSIGN_OR_RETURN(Segment segment, Map(std::move(fd)));
  segment.layout_->preamble = {kMagic, kVersion};
  return segment;
}

Result<Segment> Segment::Attach(UniqueFd fd) {
  Preamble preamble{};
  if (pread(fd.get(), &preamble, sizeof preamble, 0) != sizeof preamble ||
      preamble.magic != kMagic) {
    return Error{Code::kInvalidArgument,
                 fmt::format("descriptor {} is not an agent's shared memory; this program is "
                             "started by tandem-agent",
                             fd.get())};
  }
  if (preamble.version != kVersion) {
    return Error{Code::kFailedPrecondition,
                 fmt::format("the agent's shared memory has version {}, and this rank speaks {}",
                             preamble.version, kVersion)};
  }
  struct stat file {};
  if (fstat(fd.get(), &file) != 0 || file.st_size != sizeof(Layout)) {
    return Error{Code::kDataLoss, fmt::format("the shared memory has {} bytes, not {}",
                                              file.st_size, sizeof(Layout))};
  }
  return Map(std::move(fd));
}

Result<Segment> Segment::Map(UniqueFd fd) {
  void* memory =
      mmap(nullptr, sizeof(Layout), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd.get(), 0);
  if (memory == MAP_FAILED) {
    return ErrnoError("cannot map a rank's shared memory");
  }
  return Segment(std::move(fd), static_cast<Layout*>(memory));
}

Ring Segment::ToRank(Channel channel) const {
  return RingAt(2 * static_cast<size_t>(channel));
}

Ring Segment::ToAgent(Channel channel) const {
  return RingAt(2 * static_cast<size_t>(channel) + 1);
}

void Segment::CloseRings() const {
  for (size_t index = 0; index < kRingCount; ++index) {
    RingAt(index).Close();
  }
}

// Relaxed, here and below: the number is only shown to people.
float Segment::load_progress() const {
  return std::min(1.0F, layout_->load_progress.load(std::memory_order_relaxed) / kProgressScale);
}

void Segment::set_load_progress(float fraction) const {
  layout_->load_progress.store(fraction * kProgressScale, std::memory_order_relaxed);
}

Ring Segment::RingAt(size_t index) const {
  return {layout_->states[index], layout_->data[index]};
}

}  // namespace tandem::shm
