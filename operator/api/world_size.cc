#include "operator/api/world_size.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace tandem::api {
namespace {

// A tensor-parallel group stays inside a pod or is the whole instance. Nearest to `wanted` first.
std::vector<int> GroupSizes(int world, int ranks_per_pod, int wanted) {
  std::vector<int> sizes;
  for (int size = 1; size <= world; ++size) {
    if (world % size == 0 && (size <= ranks_per_pod || size == world)) {
      sizes.push_back(size);
    }
  }
  std::ranges::stable_sort(sizes, {}, [&](int size) { return std::abs(size - wanted); });
  return sizes;
}

// Such as "tp 8 with dp 4, or tp 4 with dp 8".
std::string NearestPairs(std::string_view group, std::string_view count, int world,
                         int ranks_per_pod, int wanted) {
  std::vector<std::string> pairs;
  for (const int size : GroupSizes(world, ranks_per_pod, wanted)) {
    if (pairs.size() < 2) {
      pairs.push_back(fmt::format("{} {} with {} {}", group, size, count, world / size));
    }
  }
  return fmt::format("{}", fmt::join(pairs, ", or "));
}

void CheckGroup(std::string_view group, std::string_view count, int size, const Layout& layout,
                std::vector<BrokenRule>& broken) {
  const int world = RanksNeeded(layout.parallelism);
  if (size > layout.ranks_per_pod && size != world) {
    broken.push_back(
        {std::string(group),
         fmt::format("{} {} is more than a pod's {} ranks, yet not all {} of the instance; use {}",
                     group, size, layout.ranks_per_pod, world,
                     NearestPairs(group, count, world, layout.ranks_per_pod, size))});
  }
}

void CheckExperts(const Layout& layout, std::vector<BrokenRule>& broken) {
  const Parallelism& degrees = layout.parallelism;
  const int world = RanksNeeded(degrees);
  const int product = degrees.ep * degrees.moe_tp;
  if (product == world) {
    CheckGroup("moeTp", "ep", degrees.moe_tp, layout, broken);
  } else if (product != layout.WorldSize()) {
    // Where moeTp was left out, it is the rounded quotient, which the user never wrote.
    const std::string fault =
        degrees.ep > 0 && degrees.moe_tp == world / degrees.ep
            ? fmt::format("ep {} does not divide", degrees.ep)
            : fmt::format("ep {} x moeTp {} = {}, but", degrees.ep, degrees.moe_tp, product);
    broken.push_back({"ep", fmt::format("{} {} ranks; use {}", fault, ShowRanksNeeded(degrees),
                                        NearestPairs("moeTp", "ep", world, layout.ranks_per_pod,
                                                     degrees.moe_tp))});
  }
}

void CheckContext(const Parallelism& degrees, Role role, std::vector<BrokenRule>& broken) {
  const int both = degrees.dp * degrees.cp;
  const std::string without = fmt::format("cp 1 with dp {}", both);
  if (role == Role::kDecode) {
    broken.push_back({"cp", fmt::format("cp {} splits a prompt, which only prefill reads; use {}",
                                        degrees.cp, without)});
    return;
  }
  if (degrees.dp > 1) {
    broken.push_back({"cp", fmt::format("cp {} needs dp 1, not dp {}; use cp {} with dp 1, or {}",
                                        degrees.cp, degrees.dp, both, without)});
  }
  if (degrees.sp == 1) {
    const std::string with = degrees.tp > 1 ? fmt::format("sp {}, or ", degrees.tp) : "";
    broken.push_back({"sp", fmt::format("cp {} needs sp = tp > 1, not sp 1 and tp {}; use {}{}",
                                        degrees.cp, degrees.tp, with, without)});
  }
}

double Distance(const Parallelism& left, const Parallelism& right) {
  const auto apart = [](double one, double other) { return std::abs(std::log(one / other)); };
  // A model's memory decides tp, so it is the last thing to change.
  return 2 * apart(left.tp, right.tp) + apart(left.dp, right.dp) + apart(left.cp, right.cp);
}

}  // namespace

int RanksNeeded(const Parallelism& parallelism) {
  return parallelism.dp * parallelism.cp * parallelism.tp * parallelism.pp;
}

std::string ShowRanksNeeded(const Parallelism& parallelism) {
  const std::string stages = parallelism.pp > 1 ? fmt::format(" x pp {}", parallelism.pp) : "";
  return fmt::format("dp {} x cp {} x tp {}{} = {}", parallelism.dp, parallelism.cp, parallelism.tp,
                     stages, RanksNeeded(parallelism));
}

std::vector<BrokenRule> BrokenRules(const Layout& layout, Role role) {
  const Parallelism& degrees = layout.parallelism;
  std::vector<BrokenRule> broken;
  if (degrees.pp == 1) {
    CheckGroup("tp", "dp", degrees.tp, layout, broken);
    CheckExperts(layout, broken);
  } else if (degrees.dp > 1 || degrees.cp > 1) {
    const int world = RanksNeeded(degrees);
    broken.push_back(
        {"pp", fmt::format("pp {} needs tp x pp to be all ranks, but {}; use dp 1 and cp 1 with "
                           "pp {}, or pp 1 with dp {}",
                           degrees.pp, ShowRanksNeeded(degrees), world / degrees.tp,
                           degrees.dp * degrees.pp)});
  }
  if (degrees.cp > 1) {
    CheckContext(degrees, role, broken);
  }
  if (degrees.sp > 1 && degrees.sp != degrees.tp) {
    broken.push_back({"sp", fmt::format("sp {0} must equal tp {1}; use sp {1}{2}", degrees.sp,
                                        degrees.tp, degrees.tp > 1 ? ", or sp 1" : "")});
  }
  return broken;
}

std::string NearestParallelism(const Layout& layout, Role role) {
  const int world = layout.WorldSize();
  const Parallelism& wanted = layout.parallelism;
  const int moe_tp =
      wanted.ep == 1 ? world : GroupSizes(world, layout.ranks_per_pod, wanted.moe_tp).front();
  Parallelism best;
  double best_distance = std::numeric_limits<double>::max();
  for (const int tp : GroupSizes(world, layout.ranks_per_pod, wanted.tp)) {
    const int sp = wanted.sp > 1 ? tp : 1;
    for (const int cp : {1, world / tp}) {
      const Parallelism candidate = {world / tp / cp, tp, cp, sp, 1, world / moe_tp, moe_tp};
      const double distance = Distance(candidate, wanted);
      if (distance < best_distance &&
          BrokenRules({layout.pods, layout.ranks_per_pod, candidate}, role).empty()) {
        best = candidate;
        best_distance = distance;
      }
    }
  }
  return fmt::format("{{dp: {}, cp: {}, tp: {}, sp: {}, ep: {}, moeTp: {}}}", best.dp, best.cp,
                     best.tp, best.sp, best.ep, best.moe_tp);
}

}  // namespace tandem::api
