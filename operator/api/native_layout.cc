#include "operator/api/native_layout.h"

#include <fmt/format.h>

#include <optional>
#include <tuple>

#include "operator/api/group_layout.h"

namespace tandem::api {
namespace {

// The agent's limits. That on a pod's ranks is kRanksPerPodRange.
constexpr int kMaxTp = 16;
constexpr int kMaxRanks = 1024;

bool HasOnlySupportedDegrees(const LayoutTask& task) {
  const Degrees& degrees = task.degrees;
  bool supported = true;
  for (const auto& [key, degree, reason, alternative] :
       {std::tuple("cp", degrees.cp, "does not split a prompt among ranks", "read prompts faster"),
        std::tuple("sp", degrees.sp, "keeps a sequence whole on each rank", "divide the KV cache"),
        std::tuple("pp", degrees.pp, "runs every layer on each rank", "divide the weights")}) {
    if (degree > 1) {
      FailDegree(task, key,
                 fmt::format("is {}, but the native engine {}; remove it, and raise tp to {}",
                             degree, reason, alternative));
      supported = false;
    }
  }
  if (degrees.tp > kMaxTp) {
    FailDegree(task, "tp",
               fmt::format("is {}, but the native engine splits a model among at most {} ranks; "
                           "lower it, and raise dp to use more",
                           degrees.tp, kMaxTp));
    supported = false;
  }
  return supported;
}

// The number of parts that a group divides its experts into.
std::optional<int> CountExpertParts(const LayoutTask& task) {
  const Degrees& degrees = task.degrees;
  const int tp = degrees.tp;
  for (const auto& [key, degree] :
       {std::pair("ep", degrees.ep.value_or(1)), std::pair("moeTp", degrees.moe_tp.value_or(1))}) {
    if (tp % degree == 0) {
      continue;
    }
    const std::string fault = degree > tp
                                  ? fmt::format(
                                        "is more than tp {}, and the native engine does not spread "
                                        "experts across dp ranks; raise tp, or",
                                        tp)
                                  : fmt::format("does not divide tp {};", tp);
    FailDegree(task, key,
               fmt::format("{0} {1} {2} use {0} {3}", key, degree, fault,
                           fmt::join(Divisors(tp), " or ")));
    return std::nullopt;
  }
  const bool spread = degrees.moe_tp || degrees.spreads_experts;
  const int ep = degrees.ep.value_or(spread ? tp / degrees.moe_tp.value_or(1) : 1);
  if (degrees.moe_tp && ep * *degrees.moe_tp != tp) {
    FailDegree(task, "moeTp",
               fmt::format("ep {} x moeTp {} = {}, but the native engine divides experts among a "
                           "group's tp {} ranks; remove it, or use moeTp {}",
                           ep, *degrees.moe_tp, ep * *degrees.moe_tp, tp, tp / ep));
    return std::nullopt;
  }
  return ep;
}

}  // namespace

Layout CompleteNativeLayout(const LayoutTask& task) {
  const auto ep = HasOnlySupportedDegrees(task) ? CountExpertParts(task) : std::nullopt;
  if (!ep) {
    return {};
  }
  const int tp = task.degrees.tp;
  const Parallelism degrees = {.dp = CountGroups(task), .tp = tp, .ep = *ep, .moe_tp = tp / *ep};
  if (!FitsAnInstance(task, degrees, kMaxRanks)) {
    return {};
  }
  if (tp > 1 && !task.request.degrees) {
    task.notes.push_back({task.fields.PathOf("parallelism"),
                          fmt::format("{}tp is {}; for a model that cannot be split, set it to "
                                      "{{tp: 1}}",
                                      task.Origin(), tp)});
  }
  return PlaceRanks(task, degrees);
}

}  // namespace tandem::api
