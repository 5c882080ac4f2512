#include "agent/engine/native/admission.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tandem::agent {
namespace {

// By which a preferred group may be busier than the emptiest.
constexpr size_t kMostExtraSequences = 2;

}  // namespace

Admission::Admission(const AdmissionLimits& limits) : limits_(limits) {
  Group empty{.free_tokens = limits.kv_tokens};
  for (uint32_t slot = 0; slot < limits.slots; ++slot) {
    empty.free_slots.insert(slot);
  }
  groups_.assign(limits.groups, empty);
}

Status Admission::Add(SequenceId id, uint32_t kv_tokens, std::optional<uint32_t> preferred) {
  if (kv_tokens > limits_.kv_tokens) {
    return Error{Code::kOutOfRange, fmt::format("the request needs KV for {} tokens, and the "
                                                "instance has room for {}",
                                                kv_tokens, limits_.kv_tokens)};
  }
  if (queue_.empty() && TrySeat({id, kv_tokens, preferred})) {
    return {};
  }
  if (queue_.size() >= limits_.max_queue_size) {
    return Error{Code::kResourceExhausted,
                 fmt::format("the instance is full, with {} requests running and {} waiting",
                             seated_.size(), queue_.size())};
  }
  queue_.push_back({id, kv_tokens, preferred});
  return {};
}

std::vector<SequenceId> Admission::Remove(SequenceId id) {
  if (const auto held = seated_.extract(id); held.empty()) {
    std::erase_if(queue_, [id](const Claim& claim) { return claim.id == id; });
  } else {
    const Claim& claim = held.mapped();
    groups_[claim.seat.group].free_slots.insert(claim.seat.slot);
    groups_[claim.seat.group].free_tokens += claim.kv_tokens;
  }
  return SeatFromQueue();
}

std::vector<SequenceId> Admission::Open(uint32_t group) {
  groups_[group].open = true;
  return SeatFromQueue();
}

std::optional<std::vector<SequenceId>> Admission::Resize(SequenceId id, uint32_t kv_tokens) {
  Claim& claim = seated_.at(id);
  Group& group = groups_[claim.seat.group];
  const uint64_t available = group.free_tokens + claim.kv_tokens;
  if (kv_tokens > available) {
    return std::nullopt;
  }
  group.free_tokens = available - kv_tokens;
  claim.kv_tokens = kv_tokens;
  return SeatFromQueue();
}

std::optional<Seat> Admission::SeatOf(SequenceId id) const {
  const auto found = seated_.find(id);
  return found != seated_.end() ? std::optional(found->second.seat) : std::nullopt;
}

uint64_t Admission::reserved_tokens() const {
  uint64_t reserved = 0;
  for (const Group& group : groups_) {
    reserved += limits_.kv_tokens - group.free_tokens;
  }
  return reserved;
}

bool Admission::TrySeat(Claim claim) {
  const auto room = [this](uint32_t group) {
    return std::pair(groups_[group].free_slots.size(), groups_[group].free_tokens);
  };
  const auto fits = [&](uint32_t group) {
    const auto [slots, tokens] = room(group);
    return groups_[group].open && slots > 0 && tokens >= claim.kv_tokens;
  };
  std::optional<uint32_t> emptiest;
  for (uint32_t turn = 0; turn < limits_.groups; ++turn) {
    const uint32_t group = (next_group_ + turn) % limits_.groups;
    if (fits(group) && (!emptiest || room(group) > room(*emptiest))) {
      emptiest = group;
    }
  }
  if (!emptiest) {
    return false;
  }
  const bool gets_wish =
      claim.preferred && fits(*claim.preferred) &&
      room(*claim.preferred).first + kMostExtraSequences >= room(*emptiest).first;
  const uint32_t chosen = gets_wish ? *claim.preferred : *emptiest;
  Group& group = groups_[chosen];
  claim.seat = {chosen, group.free_slots.extract(group.free_slots.begin()).value()};
  group.free_tokens -= claim.kv_tokens;
  seated_[claim.id] = claim;
  next_group_ = chosen + 1;
  return true;
}

std::vector<SequenceId> Admission::SeatFromQueue() {
  std::vector<SequenceId> seated;
  while (!queue_.empty() && TrySeat(queue_.front())) {
    seated.push_back(queue_.front().id);
    queue_.pop_front();
  }
  return seated;
}

}  // namespace tandem::agent
