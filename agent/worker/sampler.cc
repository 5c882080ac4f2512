#include "agent/worker/sampler.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace tandem::worker {
namespace {

// The SplitMix64 finaliser.
uint64_t Mix(uint64_t bits) {
  bits += 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

// In [0, 1). The seed is mixed first, so that neighbouring seeds do not give shifted streams.
double UniformAt(uint64_t seed, uint32_t position) {
  return static_cast<double>(Mix(Mix(seed) + position) >> 11) * 0x1.0p-53;
}

// Not finite if there are none, or if any is NaN. The device waits for this pass over the whole
// vocabulary, so it works in lanes that the compiler turns into vector instructions.
float Highest(std::span<const float> logits) {
  constexpr size_t kLanes = 16;
  float highest = -INFINITY;
  bool has_nan = false;
  if (logits.size() >= kLanes) {
    std::array<float, kLanes> lane_highest;
    lane_highest.fill(highest);
    std::array<int32_t, kLanes> lane_has_nan{};
    for (; logits.size() >= kLanes; logits = logits.subspan(kLanes)) {
      for (size_t lane = 0; lane < kLanes; ++lane) {
        lane_highest[lane] = logits[lane] > lane_highest[lane] ? logits[lane] : lane_highest[lane];
        lane_has_nan[lane] |= std::isnan(logits[lane]) ? 1 : 0;
      }
    }
    highest = std::ranges::max(lane_highest);
    has_nan = std::ranges::max(lane_has_nan) != 0;
  }
  for (const float logit : logits) {
    highest = std::max(highest, logit);
    has_nan = has_nan || std::isnan(logit);
  }
  return has_nan ? NAN : highest;
}

}  // namespace

Result<int32_t> Sampler::Pick(std::span<const float> logits, const v1::Sampling& sampling,
                              uint32_t position) {
  const float highest = Highest(logits);
  if (!std::isfinite(highest)) {
    return Error{Code::kDataLoss,
                 "the model's output is not finite; its weights or adapters may be corrupt"};
  }
  if (sampling.temperature() > 0) {
    return Draw(logits, highest, sampling, position);
  }
  return static_cast<int32_t>(std::find(logits.begin(), logits.end(), highest) - logits.begin());
}

v1::Token Sampler::Describe(int32_t id, std::span<const float> logits,
                            const v1::Sampling& sampling) {
  v1::Token token;
  token.set_id(id);
  if (sampling.has_top_logprobs()) {
    AddLogprobs(logits, Highest(logits), sampling.top_logprobs(), token);
  }
  return token;
}

int32_t Sampler::Draw(std::span<const float> logits, float highest, const v1::Sampling& sampling,
                      uint32_t position) {
  Fill(logits);
  if (sampling.top_k() > 0 && sampling.top_k() < candidates_.size()) {
    SortFront(0, sampling.top_k());
    candidates_.resize(sampling.top_k());
  }
  double total = 0;
  for (Candidate& candidate : candidates_) {
    candidate.score = std::exp((candidate.score - highest) / sampling.temperature());
    total += candidate.score;
  }
  if (sampling.top_p() < 1) {
    total = KeepNucleus(total * sampling.top_p());
  }
  // The running sum repeats the additions that made `total`, so it does pass the target.
  const double target = UniformAt(sampling.seed(), position) * total;
  double reached = 0;
  for (const Candidate& candidate : candidates_) {
    reached += candidate.score;
    if (reached > target) {
      return candidate.token;
    }
  }
  return candidates_.front().token;
}

void Sampler::AddLogprobs(std::span<const float> logits, float highest, size_t candidate_count,
                          v1::Token& token) {
  double total = 0;
  for (const float logit : logits) {
    total += std::exp(logit - highest);
  }
  const double normaliser = highest + std::log(total);
  token.set_logprob(logits[token.id()] - normaliser);
  candidate_count = std::min(candidate_count, logits.size());
  Fill(logits);
  SortFront(0, candidate_count);
  for (const Candidate& candidate : std::span(candidates_).first(candidate_count)) {
    v1::Token& entry = *token.add_candidates();
    entry.set_id(candidate.token);
    entry.set_logprob(candidate.score - normaliser);
  }
}

void Sampler::Fill(std::span<const float> logits) {
  candidates_.resize(logits.size());
  for (size_t token = 0; token < logits.size(); ++token) {
    candidates_[token] = {static_cast<int32_t>(token), logits[token]};
  }
}

void Sampler::SortFront(size_t sorted, size_t count) {
  const auto likelier = [](const Candidate& left, const Candidate& right) {
    return left.score != right.score ? left.score > right.score : left.token < right.token;
  };
  std::partial_sort(candidates_.begin() + sorted, candidates_.begin() + count, candidates_.end(),
                    likelier);
}

double Sampler::KeepNucleus(double mass) {
  // The nucleus is usually a few dozen tokens, so sort in growing steps and not the whole lot.
  constexpr size_t kFirstSortSize = 64;
  constexpr size_t kSortGrowth = 8;
  size_t sorted = 0;
  size_t kept = 0;
  double total = 0;
  while (kept < candidates_.size() && (kept == 0 || total < mass)) {
    if (kept == sorted) {
      sorted = std::min(candidates_.size(), std::max(kFirstSortSize, sorted * kSortGrowth));
      SortFront(kept, sorted);
    }
    total += candidates_[kept++].score;
  }
  candidates_.resize(kept);
  return total;
}

}  // namespace tandem::worker
