#include "operator/api/vllm_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "operator/api/group_layout.h"

namespace tandem::api::vllm {
namespace {

bool HasOnlySupportedDegrees(const LayoutTask& task) {
  bool supported = true;
  for (const auto& degree : {std::pair("cp", task.degrees.cp), std::pair("sp", task.degrees.sp),
                             std::pair("pp", task.degrees.pp)}) {
    if (degree.second > 1) {
      FailDegree(task, degree.first,
                 fmt::format("is {}, but Tandem runs vLLM with dp, tp and ep only; remove it, and "
                             "raise tp or dp",
                             degree.second));
      supported = false;
    }
  }
  return supported;
}

// vLLM has a switch, not a degree: either each rank has whole experts, or each has a part of all.
std::optional<int> CountExpertParts(const LayoutTask& task, int dp) {
  const Degrees& degrees = task.degrees;
  const int ranks = dp * degrees.tp;
  for (const auto& degree : {std::pair("ep", degrees.ep), std::pair("moeTp", degrees.moe_tp)}) {
    if (const int value = degree.second.value_or(1); value != 1 && value != ranks) {
      FailDegree(task, degree.first,
                 fmt::format("is {0}, but vLLM spreads experts over all dp {1} x tp {2} = {3} "
                             "ranks or not at all; use {4} {3} or {4} 1",
                             value, dp, degrees.tp, ranks, degree.first));
      return std::nullopt;
    }
  }
  if (degrees.moe_tp) {
    const int ep = ranks / *degrees.moe_tp;
    if (degrees.ep.value_or(ep) == ep) {
      return ep;
    }
    FailDegree(task, "moeTp",
               fmt::format("ep {} x moeTp {} = {}, but dp {} x tp {} = {}; remove it", *degrees.ep,
                           *degrees.moe_tp, *degrees.ep * *degrees.moe_tp, dp, degrees.tp, ranks));
    return std::nullopt;
  }
  // A family whose own layout spreads its experts goes on doing so in the user's.
  const bool spread = task.defaults.degrees.value_or(Degrees()).spreads_experts;
  return degrees.ep.value_or(spread ? ranks : 1);
}

void CheckGroupsFitPods(const LayoutTask& task, const Layout& layout) {
  const int tp = layout.parallelism.tp;
  const auto suits = [tp](int size) { return size % tp == 0 || tp % size == 0; };
  if (suits(layout.ranks_per_pod)) {
    return;
  }
  const int per_node = task.context.scene.devices.per_node;
  std::vector<int> sizes = Divisors(layout.WorldSize());
  std::erase_if(sizes, [&](int size) { return !suits(size) || (per_node > 0 && size > per_node); });
  task.fields.Fail("ranksPerPod",
                   fmt::format("{}neither of tp {} and a pod's {} ranks divides the other, and "
                               "vLLM needs whole groups in a pod or whole pods in a group; set it "
                               "to {}",
                               task.Origin(), tp, layout.ranks_per_pod, fmt::join(sizes, " or ")));
}

}  // namespace

Layout CompleteLayout(const LayoutTask& task) {
  Parallelism degrees = {.dp = CountGroups(task), .tp = task.degrees.tp};
  if (!HasOnlySupportedDegrees(task) || !FitsAnInstance(task, degrees, kDegreeRange.max)) {
    return {};
  }
  const std::optional<int> ep = CountExpertParts(task, degrees.dp);
  if (!ep) {
    return {};
  }
  degrees.ep = *ep;
  degrees.moe_tp = degrees.dp * degrees.tp / *ep;
  const Layout layout = PlaceRanks(task, degrees);
  CheckGroupsFitPods(task, layout);
  return layout;
}

}  // namespace tandem::api::vllm
