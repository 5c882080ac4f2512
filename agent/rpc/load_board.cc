#include "agent/rpc/load_board.h"

#include <utility>

namespace tandem::agent {

LoadBoard::Entry::Entry(LoadBoard& board, std::string router_id)
    : board_(board), router_id_(std::move(router_id)) {
  board_.Count(router_id_, 1);
  // It cannot be sealed from here on, as this leg counts.
  const std::lock_guard lock(board_.mutex_);
  too_late_ = board_.sealed_;
}

LoadBoard::Entry::~Entry() {
  board_.Count(router_id_, -1);
}

void LoadBoard::Set(Readiness readiness, const std::optional<Links>& links) {
  const std::lock_guard lock(mutex_);
  if (readiness != readiness_ || links != links_) {
    readiness_ = readiness;
    links_ = links;
    changed_.notify_all();
  }
}

void LoadBoard::SetAdapters(const std::vector<std::string>& names) {
  const std::lock_guard lock(mutex_);
  if (names != *adapters_) {
    adapters_ = std::make_shared<const std::vector<std::string>>(names);
    changed_.notify_all();
  }
}

bool LoadBoard::SealIfIdle() {
  const std::lock_guard lock(mutex_);
  sealed_ = sealed_ || legs_ == 0;
  return sealed_;
}

void LoadBoard::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

uint32_t LoadBoard::legs() const {
  const std::lock_guard lock(mutex_);
  return legs_;
}

std::optional<LoadBoard::View> LoadBoard::Await(const std::string& router_id,
                                                const std::optional<View>& last,
                                                TimePoint deadline) {
  const auto current = [&] {
    const auto own = legs_by_router_.find(router_id);
    return View{readiness_, legs_ - (own == legs_by_router_.end() ? 0 : own->second), links_,
                adapters_};
  };
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline, [&] { return closed_ || current() != last; });
  return closed_ ? std::nullopt : std::optional(current());
}

void LoadBoard::Count(const std::string& router_id, int change) {
  const std::lock_guard lock(mutex_);
  legs_ += change;
  legs_by_router_[router_id] += change;
  if (legs_by_router_[router_id] == 0) {
    legs_by_router_.erase(router_id);
  }
  changed_.notify_all();
}

}  // namespace tandem::agent
