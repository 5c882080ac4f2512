#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "agent/engine/engine.h"
#include "agent/engine/native/admission.h"
#include "agent/engine/native/metrics.h"

namespace tandem::agent {

// Where calls wait for Admission to seat them. Any thread may use it.
class Lobby {
 public:
  // A sequence's seat and KV, for the thread that serves its call. Destroying it frees them.
  class Reservation {
   public:
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation();

    [[nodiscard]] SequenceId id() const { return id_; }
    [[nodiscard]] Seat seat() const { return seat_; }

    // For when the sequence's length has become known. False if there is no room for more.
    [[nodiscard]] bool Resize(uint32_t kv_tokens);

   private:
    friend class Lobby;

    explicit Reservation(Lobby& lobby) : lobby_(lobby) {}

    Lobby& lobby_;
    SequenceId id_ = 0;
    Seat seat_;
    std::condition_variable seated_;
  };

  // The metrics must outlive this.
  Lobby(const AdmissionLimits& limits, const NativeMetrics& metrics);

  // Waits for a seat on behalf of `call`.
  Result<std::unique_ptr<Reservation>> Enter(const Call& call, uint32_t kv_tokens);

  // Fails every Enter, waiting or yet to come. The first reason stays.
  void Close(const Error& reason);

 private:
  // Needs `mutex_` held.
  void Announce(const std::vector<SequenceId>& seated);

  const NativeMetrics& metrics_;

  std::mutex mutex_;
  Admission admission_;
  // The sequences that `admission_` knows.
  std::unordered_map<SequenceId, Reservation*> reservations_;
  SequenceId last_id_ = 0;
  std::optional<Error> closed_;
};

}  // namespace tandem::agent
