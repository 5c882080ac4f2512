#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/result.h"
#include "proto/generation.pb.h"

namespace tandem::worker {

// Picks tokens. The choice depends only on the arguments, so a sequence can move between ranks, or
// be batched with any other, and go on as it would have.
class Sampler {
 public:
  // Applies temperature, then top-k, then top-p.
  Result<int32_t> Pick(std::span<const float> logits, const v1::Sampling& sampling,
                       uint32_t position);

  // A picked token, with the log-probabilities that are asked for. It fills in no text.
  v1::Token Describe(int32_t id, std::span<const float> logits, const v1::Sampling& sampling);

 private:
  struct Candidate {
    int32_t token;
    // The logit, until Draw turns it into an unnormalised probability.
    float score;
  };

  int32_t Draw(std::span<const float> logits, float highest, const v1::Sampling& sampling,
               uint32_t position);
  void AddLogprobs(std::span<const float> logits, float highest, size_t candidate_count,
                   v1::Token& token);
  void Fill(std::span<const float> logits);
  // Given that the first `sorted` are in place, puts the first `count` in place, likeliest first.
  void SortFront(size_t sorted, size_t count);
  // Keeps the fewest candidates whose scores reach `mass`, and returns their sum.
  double KeepNucleus(double mass);

  // Scratch space, kept between calls.
  std::vector<Candidate> candidates_;
};

}  // namespace tandem::worker
