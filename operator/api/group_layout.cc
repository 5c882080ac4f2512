#include "operator/api/group_layout.h"

#include <fmt/format.h>

#include <algorithm>

namespace tandem::api {
namespace {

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

}  // namespace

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

int CountGroups(const LayoutTask& task) {
  const int pods = task.request.pods.value_or(task.defaults.pods.value_or(1));
  const int ranks_per_pod = task.request.ranks_per_pod.value_or(task.DefaultRanksPerPod());
  return task.degrees.dp.value_or(std::max(pods * ranks_per_pod / task.degrees.tp, 1));
}

bool FitsAnInstance(const LayoutTask& task, const Parallelism& degrees, int max_ranks) {
  const bool fits = degrees.dp * degrees.tp <= max_ranks;
  if (!fits) {
    task.fields.Fail(
        "parallelism",
        fmt::format("{}{}, and an instance has at most {}; lower dp and raise replicas",
                    task.Origin(), ShowRanks(degrees), max_ranks));
  }
  return fits;
}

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

}  // namespace tandem::api
