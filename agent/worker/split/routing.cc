#include "agent/worker/split/routing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tandem::worker::split {

Routing::Routing(uint32_t experts, uint32_t experts_used, Range own_experts)
    : experts_used_(experts_used), own_experts_(own_experts), ranking_(experts) {}

void Routing::Route(std::span<const float> scores) {
  picks_.clear();
  touched_tokens_.clear();
  const size_t experts = ranking_.size();
  for (uint32_t token = 0; token < scores.size() / experts; ++token) {
    const size_t picks_before = picks_.size();
    RouteToken(token, scores.subspan(token * experts, experts));
    if (picks_.size() > picks_before) {
      touched_tokens_.push_back(token);
    }
  }
}

void Routing::RouteToken(uint32_t token, std::span<const float> scores) {
  // A NaN ranks first, so that the order is total and the damage reaches the logits.
  const auto sort_key = [&](uint32_t expert) {
    return std::pair(std::isnan(scores[expert]) ? -INFINITY : -scores[expert], expert);
  };
  std::iota(ranking_.begin(), ranking_.end(), 0);
  std::partial_sort(
      ranking_.begin(), ranking_.begin() + experts_used_, ranking_.end(),
      [&](uint32_t left, uint32_t right) { return sort_key(left) < sort_key(right); });
  const std::span<const uint32_t> chosen(ranking_.data(), experts_used_);

  const float highest = scores[chosen.front()];
  float total = 0;
  for (const uint32_t expert : chosen) {
    total += std::exp(scores[expert] - highest);
  }
  for (const uint32_t expert : chosen) {
    if (expert >= own_experts_.first && expert < own_experts_.end()) {
      picks_.push_back({.token = token,
                        .expert = static_cast<uint32_t>(expert - own_experts_.first),
                        .weight = std::exp(scores[expert] - highest) / total});
    }
  }
}

}  // namespace tandem::worker::split
