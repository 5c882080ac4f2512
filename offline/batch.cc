#include "offline/batch.h"

namespace tandem::offline {
namespace {

// How far the work may run ahead of one long completion, or of a slow reader.
constexpr size_t kMaxLead = 1 << 15;

}  // namespace

Batch::Batch(const std::vector<Line>& lines, Work work, std::function<void()> wake)
    : lines_(lines), work_(std::move(work)), wake_(std::move(wake)) {}

void Batch::Start(size_t threads) {
  while (threads_.size() < std::min(threads, lines_.size())) {
    threads_.emplace_back([this](const std::stop_token& stop) { Run(stop); });
  }
}

std::vector<Batch::Done> Batch::Take() {
  std::vector<Done> done;
  const std::lock_guard lock(mutex_);
  while (auto next = waiting_.extract(taken_)) {
    done.push_back(std::move(next.mapped()));
    ++taken_;
  }
  room_.notify_all();
  return done;
}

std::vector<Batch::Done> Batch::Stop() {
  for (std::jthread& thread : threads_) {
    thread.request_stop();
  }
  threads_.clear();
  std::vector<Done> done;
  const std::lock_guard lock(mutex_);
  for (auto& [index, entry] : std::exchange(waiting_, {})) {
    done.push_back(std::move(entry));
  }
  return done;
}

size_t Batch::completed() const {
  const std::lock_guard lock(mutex_);
  return taken_ + waiting_.size();
}

std::optional<Error> Batch::error() const {
  const std::lock_guard lock(mutex_);
  return error_;
}

void Batch::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (room_.wait(lock, stop, [&] { return begun_ < taken_ + kMaxLead; }) &&
         begun_ < lines_.size() && !error_ && !stop.stop_requested()) {
    const size_t index = begun_++;
    lock.unlock();
    Result<Completion> completion = work_(lines_[index], stop);
    lock.lock();
    if (completion.ok()) {
      waiting_[index] = {lines_[index].number, *std::move(completion)};
    } else {
      error_ = error_.value_or(completion.error());
    }
    wake_();
  }
}

}  // namespace tandem::offline
