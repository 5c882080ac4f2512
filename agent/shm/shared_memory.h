#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "common/result.h"
#include "common/unique_fd.h"

namespace tandem::shm {

// Of the layouts in docs/worker-protocol.md.
inline constexpr uint32_t kLayoutVersion = 3;

// Starts every layout, and is the same in every version, so that each can name the other.
struct Preamble {
  std::array<char, 8> magic;
  uint32_t version;
};

// A mapped, sealed memfd, which has no name to leak and cannot shrink under either side.
class SharedMemory {
 public:
  struct Kind {
    std::array<char, 8> magic;
    size_t bytes;
    // For /proc.
    const char* label;
    // For errors.
    const char* description;
  };

  // All zeros after the preamble. Touches every page, so that a lack of memory shows now and not
  // under load.
  static Result<SharedMemory> Create(const Kind& kind);
  // Sets close-on-exec, so that the caller's children inherit nothing.
  static Result<SharedMemory> Attach(const Kind& kind, UniqueFd fd);

  [[nodiscard]] int fd() const { return fd_.get(); }
  // Does not change when this is moved.
  [[nodiscard]] void* address() const { return mapping_.get(); }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(void* address) const;
  };

  SharedMemory(UniqueFd fd, void* address, size_t bytes)
      : fd_(std::move(fd)), mapping_(address, Unmap{bytes}) {}

  static Result<SharedMemory> Map(const Kind& kind, UniqueFd fd);

  UniqueFd fd_;
  std::unique_ptr<void, Unmap> mapping_;
};

}  // namespace tandem::shm
