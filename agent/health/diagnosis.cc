#include "agent/health/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "agent/executor/rank_host.h"

namespace tandem::agent {
namespace {

using std::chrono::milliseconds;

// Pods report at different moments. A rank that holds the others up must be found before they all
// seem to wait for each other.
constexpr auto kDeadlockMargin = milliseconds(500);

Duration Stalled(const v1::RankVitals& vitals) {
  return milliseconds(vitals.stalled_milliseconds());
}

bool IsStuck(const v1::RankVitals& vitals, Duration timeout) {
  return Stalled(vitals) >= timeout && !vitals.has_awaited_rank();
}

// Its progress may have stopped a moment before its heartbeat did.
bool IsFrozen(const v1::RankVitals& vitals, Duration timeout) {
  const milliseconds silent(vitals.silent_milliseconds());
  return silent >= timeout || (IsStuck(vitals, timeout) && silent >= timeout / 2);
}

template <typename Symptom>
std::vector<uint32_t> RanksWith(const Symptom& symptom, std::span<const v1::RankVitals> group,
                                Duration timeout) {
  std::vector<uint32_t> ranks;
  for (const v1::RankVitals& vitals : group) {
    if (symptom(vitals, timeout)) {
      ranks.push_back(vitals.rank());
    }
  }
  return ranks;
}

// A message between ranks is missing. The root waits for members in turn, so it knows whose.
std::optional<v1::Fault> FindDeadlock(std::span<const v1::RankVitals> group, Duration timeout) {
  const auto owes = [](const v1::RankVitals& vitals) { return vitals.has_stalled_milliseconds(); };
  const auto may_move = [&](const v1::RankVitals& vitals) {
    return owes(vitals) && Stalled(vitals) < timeout + kDeadlockMargin;
  };
  const auto waiter = std::ranges::find_if(group, owes);
  if (waiter == group.end() || std::ranges::any_of(group, may_move)) {
    return std::nullopt;
  }
  return MakeFault(
      v1::Fault::CAUSE_UNREACHABLE, std::array{waiter->awaited_rank()},
      fmt::format("nothing from rank {} reached rank {} for {:g} s in step {}",
                  waiter->awaited_rank(), waiter->rank(), ToSeconds(timeout), waiter->step()));
}

}  // namespace

std::optional<v1::Fault> Diagnose(std::span<const v1::RankVitals> group, Duration hang_timeout) {
  const double seconds = ToSeconds(hang_timeout);
  if (const auto frozen = RanksWith(IsFrozen, group, hang_timeout); !frozen.empty()) {
    return MakeFault(v1::Fault::CAUSE_FROZEN, frozen,
                     fmt::format("{} had no heartbeat for {:g} s", NameRanks(frozen), seconds));
  }
  if (const auto stuck = RanksWith(IsStuck, group, hang_timeout); !stuck.empty()) {
    const uint64_t step = std::ranges::find(group, stuck.front(), &v1::RankVitals::rank)->step();
    const std::string place = step > 0 ? fmt::format("in step {}", step) : "between steps";
    v1::Fault fault = MakeFault(
        v1::Fault::CAUSE_STUCK, stuck,
        fmt::format("{} made no progress for {:g} s {}", NameRanks(stuck), seconds, place));
    fault.set_step(step);
    return fault;
  }
  return FindDeadlock(group, hang_timeout);
}

v1::Fault SpareWaiters(v1::Fault fault, std::span<const v1::RankVitals> group) {
  std::vector<uint32_t> awaited(fault.ranks().begin(), fault.ranks().end());
  for (const v1::RankVitals& vitals : group) {
    if (vitals.has_awaited_rank()) {
      std::erase(awaited, vitals.rank());
    }
  }
  if (fault.cause() == v1::Fault::CAUSE_STUCK && !awaited.empty() &&
      std::cmp_less(awaited.size(), fault.ranks_size())) {
    fault.mutable_ranks()->Assign(awaited.begin(), awaited.end());
    fault.set_message(
        fmt::format("{} held up the others: {}", NameRanks(awaited), fault.message()));
  }
  return fault;
}

}  // namespace tandem::agent
