#pragma once

#include <semaphore.h>

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace tandem::bench {

// The baseline: the protocol by which MindIE's server talks to its workers. Each direction is one
// slot, and each worker has two semaphores for it. Nothing spins, and no wait has a deadline; the
// benchmark that starts the processes has one.
class Mailbox {
 public:
  static constexpr size_t kMaxWorkers = 8;
  static constexpr size_t kMaxMessageBytes = 1 << 20;

  // In memory that later children share, for as long as the process lives.
  static Mailbox& Create(size_t workers);

  // The server's side. The reply is that of worker 0, and is valid only during the call.
  void Broadcast(std::string_view request);
  void CollectReply(const std::function<void(std::string_view)>& parse);

  // A worker's side. Only worker 0's reply is written; the others just signal.
  void Fetch(size_t worker, std::string& request);
  void Reply(size_t worker, std::string_view reply);

 private:
  struct Slot {
    void Put(std::string_view message);
    [[nodiscard]] std::string_view message() const { return {bytes.data(), size}; }

    std::array<sem_t, kMaxWorkers> produce;
    std::array<sem_t, kMaxWorkers> consume;
    uint32_t size;
    std::array<char, kMaxMessageBytes> bytes;
  };

  size_t workers_;
  Slot requests_;
  Slot replies_;
};

// Runs `body` in a child process, which ends with the calling thread. Call it before any thread is
// started.
void StartChild(const std::function<void()>& body);

// Keeps the calling thread on that core.
void PinTo(int core);

}  // namespace tandem::bench
