#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "agent/shm/ring.h"
#include "common/result.h"
#include "common/unique_fd.h"

namespace tandem::shm {

// Separate channels keep a tokenizer call or a KV transfer from waiting behind a step.
enum class Channel { kExecute, kControl, kKv };

// The descriptor on which a rank inherits its segment.
inline constexpr int kSegmentFd = 3;

// The memory that an agent shares with one rank: a sealed memfd, which has no name to leak and
// cannot shrink under either side. The layout is in docs/worker-protocol.md.
class Segment {
 public:
  static constexpr uint32_t kVersion = 1;

  // Touches every page, so that a lack of memory shows now and not under load.
  static Result<Segment> Create();
  static Result<Segment> Attach(UniqueFd fd);

  [[nodiscard]] int fd() const { return fd_.get(); }

  // The rings are valid while the segment lives.
  [[nodiscard]] Ring ToRank(Channel channel) const;
  [[nodiscard]] Ring ToAgent(Channel channel) const;
  void CloseRings() const;

  // From 0 to 1. The rank sets it.
  [[nodiscard]] float load_progress() const;
  void set_load_progress(float fraction) const;

 private:
  struct Layout;
  struct Unmap {
    void operator()(Layout* layout) const;
  };

  Segment(UniqueFd fd, Layout* layout) : fd_(std::move(fd)), layout_(layout) {}

  static Result<Segment> Map(UniqueFd fd);
  [[nodiscard]] Ring RingAt(size_t index) const;

  UniqueFd fd_;
  std::unique_ptr<Layout, Unmap> layout_;
};

}  // namespace tandem::shm
