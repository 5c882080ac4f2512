#include "agent/worker/sampler.h"

#include <algorithm>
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

}  // namespace

Result<v1::Token> Sampler::Sample(std::span<const float> logits, const v1::Sampling& sampling,
                                  uint32_t position) {
  const auto likeliest = std::ranges::max_element(logits);
  const auto is_nan = [](float logit) { return std::isnan(logit); };
  if (logits.empty() || !std::isfinite(*likeliest) || std::ranges::any_of(logits, is_nan)) {
    return Error{Code::kDataLoss,
                 "the model's output is not finite; its weights or adapters may be corrupt"};
  }
  v1::Token token;
  token.set_id(sampling.temperature() > 0 ? Draw(logits, *likeliest, sampling, position)
                                          : likeliest - logits.begin());
  if (sampling.has_top_logprobs()) {
    AddLogprobs(logits, *likeliest, sampling.top_logprobs(), token);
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
