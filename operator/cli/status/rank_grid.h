#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "operator/api/agent_status.h"

namespace tandem::cli {

inline constexpr std::string_view kGridLegend =
    "Ranks, by pod: . ready  X failed  - stopped or not yet started  L loading";

// A character for each rank, with a space between pods.
struct RankGrid {
  // For the instance's own line: the whole of a small grid, or a word for a large, uniform one.
  std::string summary;
  // Otherwise lines of at most 64 ranks, each after their numbers. Lines of ranks that all have one
  // state are folded into one.
  std::vector<std::string> lines;
};

RankGrid DrawRanks(const std::vector<api::RankStatus>& ranks);

}  // namespace tandem::cli
