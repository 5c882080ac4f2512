#include "operator/api/native_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <tuple>
#include <vector>

namespace tandem::api {
namespace {

// The agent's limits. That on a pod's ranks is kRanksPerPodRange.
constexpr int kMaxTp = 16;
constexpr int kMaxRanks = 1024;

// Ascending.
std::vector<int> Divisors(int number) {
  std::vector<int> divisors;
  for (int candidate = 1; candidate <= number; ++candidate) {
    if (number % candidate == 0) {
      divisors.push_back(candidate);
    }
  }
  return divisors;
}

void FailDegree(const LayoutTask& task, std::string_view key, const std::string& message) {
  task.fields.Object("parallelism").Fail(key, task.Origin() + message);
}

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

// `dp: auto` fills the pods.
int CountGroups(const LayoutTask& task) {
  const int pods = task.request.pods.value_or(task.defaults.pods.value_or(1));
  const int ranks_per_pod = task.request.ranks_per_pod.value_or(task.DefaultRanksPerPod());
  return task.degrees.dp.value_or(std::max(pods * ranks_per_pod / task.degrees.tp, 1));
}

// The fullest equal pods. A group that fits in one is kept there, where its exchange is fastest.
int ChooseRanksPerPod(const LayoutTask& task, int ranks, int tp) {
  const int per_node = task.context.scene.devices.per_node;
  const int most =
      task.defaults.ranks_per_pod.value_or(per_node > 0 ? per_node : kRanksPerPodRange.max);
  int chosen = 1;
  for (const int size : Divisors(ranks)) {
    if (size <= most && (tp > most || size % tp == 0)) {
      chosen = size;
    }
  }
  return chosen;
}

std::string ShowRanks(const Parallelism& degrees) {
  const int ranks = degrees.dp * degrees.tp;
  return fmt::format("dp {} x tp {} = {} rank{}", degrees.dp, degrees.tp, ranks,
                     ranks == 1 ? "" : "s");
}

void FailMismatch(const LayoutTask& task, const Parallelism& degrees) {
  const LayoutRequest& request = task.request;
  const std::string ranks = task.Origin() + ShowRanks(degrees);
  if (request.pods && request.ranks_per_pod) {
    task.fields.Fail(
        request.degrees ? "parallelism" : "podsPerReplica",
        fmt::format("{0}, but podsPerReplica {1} x ranksPerPod {2} = {3}; remove those "
                    "two, or give a parallelism whose dp x tp is {3}",
                    ranks, *request.pods, *request.ranks_per_pod,
                    *request.pods * *request.ranks_per_pod));
    return;
  }
  const int count = request.pods.value_or(request.ranks_per_pod.value_or(1));
  task.fields.Fail(
      request.pods ? "podsPerReplica" : "ranksPerPod",
      fmt::format("{0}, which {1} does not divide; set it to {2}, or give a parallelism "
                  "whose dp x tp is a multiple of {1}",
                  ranks, count, fmt::join(Divisors(degrees.dp * degrees.tp), " or ")));
}

// Either count follows from the other.
Layout PlaceRanks(const LayoutTask& task, const Parallelism& degrees) {
  const LayoutRequest& request = task.request;
  const int ranks = degrees.dp * degrees.tp;
  const int ranks_per_pod =
      request.ranks_per_pod.value_or(request.pods ? std::max(ranks / *request.pods, 1)
                                                  : ChooseRanksPerPod(task, ranks, degrees.tp));
  const Layout layout = {request.pods.value_or(ranks / ranks_per_pod), ranks_per_pod, degrees};
  if (layout.WorldSize() != ranks) {
    FailMismatch(task, degrees);
    return {};
  }
  if (layout.pods > kPodsPerReplicaRange.max || ranks_per_pod > kRanksPerPodRange.max) {
    task.fields.Fail("parallelism",
                     fmt::format("{}{} make podsPerReplica {} x ranksPerPod {}, and the limits are "
                                 "{} x {}; change those, or lower dp and raise replicas",
                                 task.Origin(), ShowRanks(degrees), layout.pods, ranks_per_pod,
                                 kPodsPerReplicaRange.max, kRanksPerPodRange.max));
    return {};
  }
  task.CheckPods(layout);
  return layout;
}

}  // namespace

Layout CompleteNativeLayout(const LayoutTask& task) {
  const auto ep = HasOnlySupportedDegrees(task) ? CountExpertParts(task) : std::nullopt;
  if (!ep) {
    return {};
  }
  const int tp = task.degrees.tp;
  const Parallelism degrees = {.dp = CountGroups(task), .tp = tp, .ep = *ep, .moe_tp = tp / *ep};
  if (degrees.dp * tp > kMaxRanks) {
    task.fields.Fail(
        "parallelism",
        fmt::format("{}{}, and an instance has at most {}; lower dp and raise replicas",
                    task.Origin(), ShowRanks(degrees), kMaxRanks));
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
