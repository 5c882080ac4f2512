#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "proto/rank.pb.h"

namespace tandem::agent {

// Each pod fetches or mounts the model for itself, and the file can change between two starts. This
// holds every rank to the weights that rank 0 first loaded. Any thread may use it.
class WeightsCheck {
 public:
  // The ranks that have other weights. Groups that load before rank 0 are judged when it does.
  std::vector<uint32_t> Add(uint32_t first_rank, std::span<const v1::ModelShare> shares) {
    const std::lock_guard lock(mutex_);
    if (first_rank == 0 && !reference_) {
      reference_ = shares.front().fingerprint();
    }
    for (uint32_t rank = first_rank; const v1::ModelShare& share : shares) {
      unjudged_[rank++] = share.fingerprint();
    }
    std::vector<uint32_t> others;
    if (reference_) {
      for (const auto& [rank, fingerprint] : std::exchange(unjudged_, {})) {
        if (fingerprint != *reference_) {
          others.push_back(rank);
        }
      }
    }
    return others;
  }

 private:
  std::mutex mutex_;
  std::optional<std::string> reference_;
  // By rank.
  std::map<uint32_t, std::string> unjudged_;
};

}  // namespace tandem::agent
