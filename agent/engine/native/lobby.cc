#include "agent/engine/native/lobby.h"

#include <algorithm>

#include "agent/engine/call_wait.h"

namespace tandem::agent {

Lobby::Reservation::~Reservation() {
  const std::lock_guard lock(lobby_.mutex_);
  lobby_.reservations_.erase(id_);
  lobby_.Announce(lobby_.admission_.Remove(id_));
}

bool Lobby::Reservation::Resize(uint32_t kv_tokens) {
  const std::lock_guard lock(lobby_.mutex_);
  const auto now = lobby_.open_.find(seat_.group);
  if (now == lobby_.open_.end() || now->second != group_) {
    return false;
  }
  const auto seated = lobby_.admission_.Resize(id_, kv_tokens);
  if (seated) {
    lobby_.Announce(*seated);
  }
  return seated.has_value();
}

Lobby::Lobby(const AdmissionLimits& limits, const NativeMetrics& metrics, Error closed)
    : metrics_(metrics), admission_(limits), closed_(std::move(closed)) {
  for (uint32_t group = 0; group < limits.groups; ++group) {
    admission_.Close(group);
  }
}

Result<std::unique_ptr<Lobby::Reservation>> Lobby::Enter(const Call& call, uint32_t kv_tokens,
                                                         std::optional<uint32_t> preferred_group) {
  // Made before the lock, because its destructor takes that too.
  std::unique_ptr<Reservation> reservation(new Reservation(*this));
  std::unique_lock lock(mutex_);
  if (open_.empty()) {
    return closed_;
  }
  const SequenceId id = reservation->id_ = ++last_id_;
  TANDEM_RETURN_IF_ERROR(admission_.Add(id, kv_tokens, preferred_group));
  reservations_[id] = reservation.get();
  Announce({});
  const auto decided = [&] { return admission_.SeatOf(id) || open_.empty(); };
  TANDEM_RETURN_IF_ERROR(
      WaitOnBehalfOf(call, "a free slot", kQueueTimeout, reservation->seated_, lock, decided));
  const std::optional<Seat> seat = admission_.SeatOf(id);
  if (!seat || !open_.contains(seat->group)) {
    return closed_;
  }
  reservation->seat_ = *seat;
  reservation->group_ = open_.at(seat->group);
  metrics_.group_requests[seat->group]->Increment();
  return reservation;
}

std::optional<uint32_t> Lobby::BestGroupFor(const PromptWork& work) {
  std::unique_lock lock(mutex_);
  const auto groups = open_;
  lock.unlock();
  if (groups.size() < 2) {
    return std::nullopt;
  }
  std::vector<std::pair<uint32_t, uint32_t>> cached_and_number;
  cached_and_number.reserve(groups.size());
  for (const auto& [number, group] : groups) {
    cached_and_number.emplace_back(group->loop().CachedTokens(work), number);
  }
  std::ranges::sort(cached_and_number, std::greater());
  const auto [most, best] = cached_and_number[0];
  return most >= cached_and_number[1].first + PrefixCache::kMinTokens ? std::optional(best)
                                                                      : std::nullopt;
}

void Lobby::Open(uint32_t number, const std::shared_ptr<RankGroup>& group) {
  const std::lock_guard lock(mutex_);
  open_[number] = group;
  Announce(admission_.Open(number));
}

void Lobby::Close(uint32_t number, const Error& reason) {
  const std::lock_guard lock(mutex_);
  open_.erase(number);
  admission_.Close(number);
  closed_ = reason;
  for (const auto& [id, reservation] : reservations_) {
    reservation->seated_.notify_one();
  }
}

Result<std::shared_ptr<RankGroup>> Lobby::AnyGroup() {
  const std::lock_guard lock(mutex_);
  if (open_.empty()) {
    return closed_;
  }
  return open_.begin()->second;
}

bool Lobby::IsVacant(uint32_t number) {
  const std::lock_guard lock(mutex_);
  return admission_.IsVacant(number);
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
