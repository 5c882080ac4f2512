#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "agent/worker/split/model_shape.h"

namespace tandem::worker::split {

// One token's use of one of this rank's experts.
struct Pick {
  uint32_t token = 0;
  // Counted from the rank's first expert.
  uint32_t expert = 0;
  float weight = 0;
};

// Routes as Mixtral does: a token takes the experts with the highest scores, and weighs them by the
// softmax of those scores.
class Routing {
 public:
  Routing(uint32_t experts, uint32_t experts_used, Range own_experts);

  // `scores` has a row of all experts for each token.
  void Route(std::span<const float> scores);

  // Both are in the order of the tokens, and valid until the next Route.
  [[nodiscard]] std::span<const Pick> picks() const { return picks_; }
  [[nodiscard]] std::span<const uint32_t> touched_tokens() const { return touched_tokens_; }

 private:
  void RouteToken(uint32_t token, std::span<const float> scores);

  uint32_t experts_used_;
  Range own_experts_;
  // Every expert once; after RouteToken, the chosen come first.
  std::vector<uint32_t> ranking_;
  std::vector<Pick> picks_;
  std::vector<uint32_t> touched_tokens_;
};

}  // namespace tandem::worker::split
