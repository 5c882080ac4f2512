#include "agent/shm/ring.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace tandem::shm {
namespace {

static_assert(std::endian::native == std::endian::little, "lengths are little-endian");

// Longer than a round trip between two sleepers, which thus both come to stay awake. Far shorter
// than a step.
constexpr Duration kBriefWait = std::chrono::microseconds(200);

Error Closed() {
  return {Code::kUnavailable, "the ring is closed"};
}

Error ImpossiblePosition() {
  return {Code::kDataLoss, "the peer stored an impossible position"};
}

Error TooLarge(Code code, size_t size) {
  return {code, fmt::format("a message of {} bytes is over the limit of {}", size,
                            Ring::kMaxMessageBytes)};
}

}  // namespace

template <typename Condition>
bool Ring::Wait(Doorbell& doorbell, TimePoint deadline, const Condition& condition) {
  if (condition() || (last_wait_was_brief_ && spinner_.Poll(condition))) {
    return true;
  }
  const TimePoint start = Now();
  if (start >= deadline) {
    return false;
  }
  const Duration spin = last_wait_was_brief_ ? std::max(waiting_.spin, kBriefWait) : waiting_.spin;
  spinner_.SpinUntil(std::min(deadline, start + spin), condition);
  const bool holds = doorbell.WaitUntil(deadline, condition);
  last_wait_was_brief_ = Now() - start < kBriefWait;
  return holds;
}

Status Ring::Write(std::string_view message, TimePoint deadline) {
  return WriteParts({message}, deadline);
}

Status Ring::WriteParts(std::initializer_list<std::string_view> parts, TimePoint deadline) {
  size_t total = 0;
  for (const std::string_view part : parts) {
    total += part.size();
  }
  if (total > kMaxMessageBytes) {
    return TooLarge(Code::kOutOfRange, total);
  }
  const auto size = static_cast<uint32_t>(total);
  // Relaxed: only this side stores it.
  uint64_t position = state_->written.load(std::memory_order_relaxed);
  Status status = Put({reinterpret_cast<const char*>(&size), sizeof size}, position, deadline);
  for (const std::string_view part : parts) {
    if (status.ok()) {
      status = Put(part, position, deadline);
    }
  }
  if (status.ok()) {
    PublishWritten(position);
  } else {
    Close();
  }
  return status;
}

bool Ring::HasRoomFor(size_t message_bytes) const {
  const uint64_t position = state_->written.load(std::memory_order_relaxed);
  if (position < free_until_ && sizeof(uint32_t) + message_bytes <= free_until_ - position) {
    return true;
  }
  const uint64_t used = position - state_->consumed.load();
  if (closed() || used > data_.size()) {
    return true;
  }
  const size_t room = data_.size() - used;
  return room >= sizeof(uint32_t) && message_bytes <= room - sizeof(uint32_t);
}

bool Ring::AwaitReadable(TimePoint deadline) {
  return Wait(state_->has_data, deadline, [this] { return HasData() || closed(); });
}

Status Ring::Read(std::string& message, TimePoint deadline) {
  TANDEM_RETURN_IF_ERROR(AwaitData(deadline));
  Status status = ReadBegunMessage(message, deadline);
  if (!status.ok()) {
    Close();
    message.clear();
    return Error{Code::kDataLoss, "a message broke off: " + status.error().message};
  }
  return {};
}

Status Ring::Await(std::string& message) {
  constexpr auto kIdleWait = std::chrono::minutes(1);
  while (!AwaitReadable(After(kIdleWait))) {
  }
  return Read(message, TimePoint());
}

void Ring::Close() {
  state_->closed.store(1);
  state_->has_data.Ring();
  state_->has_space.Ring();
}

Status Ring::ReadBegunMessage(std::string& message, TimePoint deadline) {
  uint64_t position = state_->consumed.load(std::memory_order_relaxed);
  RestDeadline rest{.asked = deadline};
  uint32_t size = 0;
  TANDEM_RETURN_IF_ERROR(Take({reinterpret_cast<char*>(&size), sizeof size}, position, rest));
  if (size > kMaxMessageBytes) {
    return TooLarge(Code::kDataLoss, size);
  }
  message.resize(size);
  TANDEM_RETURN_IF_ERROR(Take(message, position, rest));
  PublishConsumed(position);
  return {};
}

Status Ring::Put(std::string_view bytes, uint64_t& position, TimePoint deadline) {
  while (!bytes.empty()) {
    if (closed()) {
      return Closed();
    }
    if (position >= free_until_) {
      TANDEM_RETURN_IF_ERROR(AwaitRoom(position, deadline));
      continue;
    }
    const size_t offset = position % data_.size();
    const size_t count = std::min({bytes.size(), free_until_ - position, data_.size() - offset});
    std::memcpy(&data_[offset], bytes.data(), count);
    bytes.remove_prefix(count);
    position += count;
  }
  return {};
}

Status Ring::Take(std::span<char> bytes, uint64_t& position, RestDeadline& deadline) {
  while (!bytes.empty()) {
    // Pairs with PublishWritten: the bytes before this position are visible.
    const uint64_t available = state_->written.load() - position;
    if (available > data_.size()) {
      return ImpossiblePosition();
    }
    if (available == 0) {
      PublishConsumed(position);
      TANDEM_RETURN_IF_ERROR(AwaitRest(deadline));
      continue;
    }
    const size_t offset = position % data_.size();
    const size_t count = std::min({bytes.size(), available, data_.size() - offset});
    std::memcpy(bytes.data(), &data_[offset], count);
    bytes = bytes.subspan(count);
    position += count;
  }
  return {};
}

Status Ring::AwaitData(TimePoint deadline) {
  if (!AwaitReadable(deadline)) {
    return Error{Code::kDeadlineExceeded, "the peer did not write in time"};
  }
  return HasData() ? Status() : Closed();
}

Status Ring::AwaitRest(RestDeadline& deadline) {
  if (!deadline.end) {
    const TimePoint now = Now();
    deadline.end = std::min(std::max(deadline.asked, now + waiting_.grace), now + waiting_.limit);
  }
  return AwaitData(*deadline.end);
}

// It may return with no room yet, and is then asked again.
Status Ring::AwaitRoom(uint64_t position, TimePoint deadline) {
  // Pairs with PublishConsumed: the reader has finished with the bytes that we will overwrite.
  const uint64_t consumed = state_->consumed.load();
  if (position - consumed > data_.size()) {
    return ImpossiblePosition();
  }
  free_until_ = consumed + data_.size();
  if (free_until_ > position) {
    return {};
  }
  PublishWritten(position);
  const auto can_go_on = [&] { return closed() || state_->consumed.load() != consumed; };
  if (!Wait(state_->has_space, deadline, can_go_on)) {
    return Error{Code::kDeadlineExceeded, "the peer did not read in time"};
  }
  return {};
}

bool Ring::HasData() const {
  return state_->written.load() != state_->consumed.load(std::memory_order_relaxed);
}

// Release would cover the data; Doorbell needs these two stores sequentially consistent.
void Ring::PublishWritten(uint64_t position) {
  state_->written.store(position);
  state_->has_data.Ring();
}

void Ring::PublishConsumed(uint64_t position) {
  state_->consumed.store(position);
  state_->has_space.Ring();
}

}  // namespace tandem::shm
