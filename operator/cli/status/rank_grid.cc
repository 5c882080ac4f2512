#include "operator/cli/status/rank_grid.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "operator/cli/status/table.h"

namespace tandem::cli {
namespace {

using api::RankState;
using Ranks = std::span<const api::RankStatus>;

constexpr std::size_t kMaxSummaryWidth = 24;
constexpr std::size_t kMaxRanksPerLine = 64;
constexpr std::size_t kMaxPodsPerLine = 16;

char Cell(RankState state) {
  switch (state) {
    case RankState::kReady:
      return '.';
    case RankState::kFailed:
      return 'X';
    case RankState::kStopped:
      return '-';
    case RankState::kLoading:
      return 'L';
    case RankState::kUnknown:
      break;
  }
  return '?';
}

std::string Cells(Ranks ranks) {
  std::string cells;
  for (std::size_t index = 0; index < ranks.size(); ++index) {
    if (index > 0 && ranks[index].pod != ranks[index - 1].pod) {
      cells += ' ';
    }
    cells += Cell(ranks[index].state);
  }
  return cells;
}

bool IsUniform(Ranks ranks) {
  return std::ranges::count(ranks, ranks.front().state, &api::RankStatus::state) ==
         std::ssize(ranks);
}

std::string Folded(Ranks ranks) {
  return fmt::format("all {}", api::StateName(ranks.front().state));
}

// Whole pods, unless one is longer than a line.
std::size_t RanksPerLine(Ranks ranks) {
  const std::size_t per_pod = std::ranges::count(ranks, ranks.front().pod, &api::RankStatus::pod);
  return per_pod > kMaxRanksPerLine
             ? kMaxRanksPerLine
             : per_pod * std::min(kMaxRanksPerLine / per_pod, kMaxPodsPerLine);
}

}  // namespace

RankGrid DrawRanks(const std::vector<api::RankStatus>& ranks) {
  if (std::string cells = Cells(ranks); cells.size() <= kMaxSummaryWidth) {
    return {.summary = cells};
  }
  if (IsUniform(ranks)) {
    return {.summary = Folded(ranks)};
  }
  const std::size_t per_line = RanksPerLine(ranks);
  std::vector<Row> rows;
  for (Ranks rest = ranks; !rest.empty();) {
    Ranks line = rest.first(std::min(per_line, rest.size()));
    while (line.size() < rest.size()) {
      const Ranks longer = rest.first(std::min(line.size() + per_line, rest.size()));
      if (!IsUniform(longer)) {
        break;
      }
      line = longer;
    }
    rows.push_back({fmt::format("{}-{}", line.front().rank, line.back().rank),
                    line.size() > per_line ? Folded(line) : Cells(line)});
    rest = rest.subspan(line.size());
  }
  return {.lines = AlignColumns(rows)};
}

}  // namespace tandem::cli
