#pragma once

#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "agent/exchange/fan_in.h"

namespace tandem::exchange {

// More values than a link's ring holds.
inline constexpr size_t kLarge = 40'000;

// A group over real links. Each rank maps them anew, as a process of its own would.
class Group {
 public:
  // Not zero, so that a place is never mistaken for a rank.
  static constexpr uint32_t kFirstRank = 10;

  explicit Group(uint32_t size, Duration timeout = std::chrono::seconds(40)) {
    for (uint32_t place = 1; place < size; ++place) {
      links_.push_back(*shm::Link::Create());
    }
    for (uint32_t place = 0; place < size; ++place) {
      std::vector<shm::Link> own;
      for (uint32_t member = 1; member < size; ++member) {
        if (place == 0 || place == member) {
          own.push_back(*shm::Link::Attach(UniqueFd(dup(link(member).fd()))));
        }
      }
      const FanIn::Options options{
          .first_rank = kFirstRank, .index = place, .size = size, .timeout = timeout};
      ranks_.push_back(std::make_unique<FanIn>(options, std::move(own)));
    }
  }

  FanIn& operator[](uint32_t place) { return *ranks_[place]; }
  [[nodiscard]] const shm::Link& link(uint32_t place) const { return links_[place - 1]; }

  // Runs `work` for every rank, each on its own thread, and waits for all.
  void Run(const std::function<void(FanIn&)>& work) {
    std::vector<std::jthread> threads;
    threads.reserve(ranks_.size());
    for (const std::unique_ptr<FanIn>& rank : ranks_) {
      threads.emplace_back(work, std::ref(*rank));
    }
  }

 private:
  std::vector<shm::Link> links_;
  std::vector<std::unique_ptr<FanIn>> ranks_;
};

}  // namespace tandem::exchange
