#include "agent/engine/native/lobby.h"

#include "agent/engine/native/call_wait.h"

namespace tandem::agent {

Lobby::Reservation::~Reservation() {
  const std::lock_guard lock(lobby_.mutex_);
  lobby_.reservations_.erase(id_);
  lobby_.Announce(lobby_.admission_.Remove(id_));
}

bool Lobby::Reservation::Resize(uint32_t kv_tokens) {
  const std::lock_guard lock(lobby_.mutex_);
  const auto seated = lobby_.admission_.Resize(id_, kv_tokens);
  if (seated) {
    lobby_.Announce(*seated);
  }
  return seated.has_value();
}

Lobby::Lobby(const AdmissionLimits& limits, const NativeMetrics& metrics)
    : metrics_(metrics), admission_(limits) {}

Result<std::unique_ptr<Lobby::Reservation>> Lobby::Enter(const Call& call, uint32_t kv_tokens) {
  // Made before the lock, because its destructor takes that too.
  std::unique_ptr<Reservation> reservation(new Reservation(*this));
  std::unique_lock lock(mutex_);
  if (closed_) {
    return *closed_;
  }
  const SequenceId id = reservation->id_ = ++last_id_;
  TANDEM_RETURN_IF_ERROR(admission_.Add(id, kv_tokens));
  reservations_[id] = reservation.get();
  Announce({});
  const auto decided = [&] { return admission_.SeatOf(id) || closed_; };
  TANDEM_RETURN_IF_ERROR(
      WaitOnBehalfOf(call, "a free slot", kQueueTimeout, reservation->seated_, lock, decided));
  if (closed_) {
    return *closed_;
  }
  reservation->seat_ = *admission_.SeatOf(id);
  metrics_.group_requests[reservation->seat_.group]->Increment();
  return reservation;
}

void Lobby::Close(const Error& reason) {
  const std::lock_guard lock(mutex_);
  closed_ = closed_.value_or(reason);
  for (const auto& [id, reservation] : reservations_) {
    reservation->seated_.notify_one();
  }
}

void Lobby::Announce(const std::vector<SequenceId>& seated) {
  for (const SequenceId id : seated) {
    reservations_.at(id)->seated_.notify_one();
  }
  metrics_.queued_sequences.Set(admission_.queued());
  metrics_.admitted_sequences.Set(admission_.seated());
  metrics_.reserved_tokens.Set(admission_.reserved_tokens());
}

}  // namespace tandem::agent
