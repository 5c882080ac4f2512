#include "router/instances/balance.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <tuple>

namespace tandem::router {
namespace {

double LegsOf(const Instance& instance) {
  return static_cast<double>(instance.own_legs) + instance.state.legs_of_other_routers();
}

double SlotsOf(const Instance& instance) {
  return std::max(1U, instance.state.slots());
}

double CapacityOf(const Instance& instance) {
  return instance.state.role() == v1::ROLE_PREFILL ? std::max(1U, instance.state.ranks())
                                                   : SlotsOf(instance);
}

double Sum(const Candidates& instances, double (*measure)(const Instance&)) {
  double sum = 0;
  for (const auto& instance : instances) {
    sum += measure(*instance);
  }
  return sum;
}

uint32_t StrikesOf(const Instance& instance, const Strikes& strikes) {
  const auto struck = strikes.find(instance.address);
  return struck == strikes.end() ? 0 : struck->second;
}

// What speaks against a pool: the strikes of its best pair, and then how crowded it is. All that
// have room count as equal in that.
std::pair<uint32_t, double> Drawbacks(const Pool& pool, const Strikes& strikes) {
  const auto fewest_strikes = [&strikes](const Candidates& role) {
    return StrikesOf(*ChooseInstance(role, strikes), strikes);
  };
  const auto legs_per_slot = [](const Candidates& role) {
    return Sum(role, LegsOf) / Sum(role, SlotsOf);
  };
  const double crowding = std::max(legs_per_slot(pool.prefills), legs_per_slot(pool.decodes));
  return {std::max(fewest_strikes(pool.prefills), fewest_strikes(pool.decodes)),
          crowding < 1 ? 0 : crowding};
}

}  // namespace

const std::shared_ptr<Instance>& ChooseInstance(const Candidates& candidates,
                                                const Strikes& strikes) {
  return *std::ranges::min_element(candidates, {}, [&strikes](const auto& instance) {
    return std::tuple(StrikesOf(*instance, strikes), LegsOf(*instance) / CapacityOf(*instance),
                      instance->last_pick);
  });
}

bool IsWorthKeeping(const Instance& holder, const Instance& best, const Strikes& strikes) {
  constexpr double kMostExtraLegsPerRank = 2;
  return StrikesOf(holder, strikes) <= StrikesOf(best, strikes) &&
         LegsOf(holder) / CapacityOf(holder) <=
             LegsOf(best) / CapacityOf(best) + kMostExtraLegsPerRank;
}

const Pool& RevisionChooser::Choose(const std::vector<Pool>& pools, const Strikes& strikes) {
  if (pools.size() == 1) {
    return pools.front();
  }
  double all_prefill = 0;
  double all_decode = 0;
  std::vector<std::pair<uint32_t, double>> drawbacks;
  for (const Pool& pool : pools) {
    all_prefill += Sum(pool.prefills, CapacityOf);
    all_decode += Sum(pool.decodes, CapacityOf);
    drawbacks.push_back(Drawbacks(pool, strikes));
  }
  const auto least = std::ranges::min(drawbacks);

  std::vector<double> weight_ends;
  double total = 0;
  for (size_t index = 0; index < pools.size(); ++index) {
    if (drawbacks[index] == least) {
      total += std::min(Sum(pools[index].prefills, CapacityOf) / all_prefill,
                        Sum(pools[index].decodes, CapacityOf) / all_decode);
    }
    weight_ends.push_back(total);
  }
  // Steps of the golden ratio spread evenly over any run of turns, whatever the weights are, so
  // nothing need be remembered about a revision.
  position_ = std::fmod(position_ + std::numbers::phi, 1.0);
  return pools[std::ranges::upper_bound(weight_ends, position_ * total) - weight_ends.begin()];
}

}  // namespace tandem::router
