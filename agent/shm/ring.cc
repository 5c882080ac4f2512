#include "agent/shm/ring.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace tandem::shm {
namespace {

static_assert(std::endian::native == std::endian::little, "lengths are little-endian");

// The rest of a message follows its start at the speed of a memory copy. Without this allowance, a
// reader whose deadline falls just after the start would break the ring.
constexpr auto kRestOfMessageTimeout = std::chrono::seconds(10);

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

Status Ring::Write(std::string_view message, TimePoint deadline) {
  if (message.size() > kMaxMessageBytes) {
    return TooLarge(Code::kOutOfRange, message.size());
  }
  const auto size = static_cast<uint32_t>(message.size());
  // Relaxed: only this side stores it.
  uint64_t position = state_->written.load(std::memory_order_relaxed);
  Status status = Put({reinterpret_cast<const char*>(&size), sizeof size}, position, deadline);
  if (status.ok()) {
    status = Put(message, position, deadline);
  }
  if (status.ok()) {
    PublishWritten(position);
  } else {
    Close();
  }
  return status;
}

Status Ring::Read(std::string& message, TimePoint deadline) {
  TANDEM_RETURN_IF_ERROR(AwaitData(state_->consumed.load(std::memory_order_relaxed), deadline));
  Status status = ReadBegunMessage(message, std::max(deadline, After(kRestOfMessageTimeout)));
  if (!status.ok()) {
    Close();
    message.clear();
    return Error{Code::kDataLoss, "a message broke off: " + status.error().message};
  }
  return {};
}

void Ring::Close() {
  state_->closed.store(1);
  state_->has_data.Ring();
  state_->has_space.Ring();
}

Status Ring::ReadBegunMessage(std::string& message, TimePoint deadline) {
  uint64_t position = state_->consumed.load(std::memory_order_relaxed);
  uint32_t size = 0;
  TANDEM_RETURN_IF_ERROR(Take({reinterpret_cast<char*>(&size), sizeof size}, position, deadline));
  if (size > kMaxMessageBytes) {
    return TooLarge(Code::kDataLoss, size);
  }
  message.resize(size);
  TANDEM_RETURN_IF_ERROR(Take(message, position, deadline));
  PublishConsumed(position);
  return {};
}

Status Ring::Put(std::string_view bytes, uint64_t& position, TimePoint deadline) {
  const auto can_go_on = [&] {
    return state_->closed.load() != 0 || position - state_->consumed.load() != data_.size();
  };
  while (!bytes.empty()) {
    if (state_->closed.load() != 0) {
      return Closed();
    }
    // Pairs with PublishConsumed: the reader has finished with the bytes that we now overwrite.
    const uint64_t used = position - state_->consumed.load();
    if (used > data_.size()) {
      return ImpossiblePosition();
    }
    if (used == data_.size()) {
      PublishWritten(position);
      if (!state_->has_space.WaitUntil(deadline, can_go_on)) {
        return Error{Code::kDeadlineExceeded, "the peer did not read in time"};
      }
      continue;
    }
    const size_t offset = position % data_.size();
    const size_t count = std::min({bytes.size(), data_.size() - used, data_.size() - offset});
    std::memcpy(&data_[offset], bytes.data(), count);
    bytes.remove_prefix(count);
    position += count;
  }
  return {};
}

Status Ring::Take(std::span<char> bytes, uint64_t& position, TimePoint deadline) {
  while (!bytes.empty()) {
    // Pairs with PublishWritten: the bytes before this position are visible.
    const uint64_t available = state_->written.load() - position;
    if (available > data_.size()) {
      return ImpossiblePosition();
    }
    if (available == 0) {
      PublishConsumed(position);
      TANDEM_RETURN_IF_ERROR(AwaitData(position, deadline));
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

Status Ring::AwaitData(uint64_t position, TimePoint deadline) {
  const auto has_data = [&] { return state_->written.load() != position; };
  if (!state_->has_data.WaitUntil(deadline,
                                  [&] { return has_data() || state_->closed.load() != 0; })) {
    return Error{Code::kDeadlineExceeded, "the peer did not write in time"};
  }
  return has_data() ? Status() : Closed();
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
