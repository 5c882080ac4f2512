#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "agent/engine/engine.h"
#include "agent/engine/native/admission.h"
#include "agent/engine/native/metrics.h"
#include "agent/engine/native/rank_group.h"

namespace tandem::agent {

// Where calls wait for Admission to seat them, in a group that serves. Any thread may use it.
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
    // The epoch that served when the seat was taken.
    [[nodiscard]] const std::shared_ptr<RankGroup>& group() const { return group_; }

    // For when the sequence's length has become known. False if there is no room for more, or the
    // epoch has ended.
    [[nodiscard]] bool Resize(uint32_t kv_tokens);

   private:
    friend class Lobby;

    explicit Reservation(Lobby& lobby) : lobby_(lobby) {}

    Lobby& lobby_;
    SequenceId id_ = 0;
    Seat seat_;
    std::shared_ptr<RankGroup> group_;
    std::condition_variable seated_;
  };

  // All groups start closed, for the reason `closed`. The metrics must outlive this.
  Lobby(const AdmissionLimits& limits, const NativeMetrics& metrics, Error closed);

  // Waits for a seat on behalf of `call`.
  Result<std::unique_ptr<Reservation>> Enter(const Call& call, uint32_t kv_tokens,
                                             std::optional<uint32_t> preferred_group = {});

  // The open group that has clearly more of the prompt cached than any other.
  [[nodiscard]] std::optional<uint32_t> BestGroupFor(const PromptWork& work);

  void Open(uint32_t number, const std::shared_ptr<RankGroup>& group);
  // While no group is open, every Enter fails with the last reason, so that it is tried elsewhere.
  void Close(uint32_t number, const Error& reason);
  // Any group that is open, or else why none is.
  Result<std::shared_ptr<RankGroup>> AnyGroup();
  // Whether no sequence has a seat in the group.
  [[nodiscard]] bool IsVacant(uint32_t number);

 private:
  // Needs `mutex_` held.
  void Announce(const std::vector<SequenceId>& seated);

  const NativeMetrics& metrics_;

  std::mutex mutex_;
  Admission admission_;
  // The sequences that `admission_` knows.
  std::unordered_map<SequenceId, Reservation*> reservations_;
  SequenceId last_id_ = 0;
  std::map<uint32_t, std::shared_ptr<RankGroup>> open_;
  Error closed_;
};

}  // namespace tandem::agent
