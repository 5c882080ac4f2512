#include "operator/api/mindie_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>

#include "operator/api/world_size.h"

namespace tandem::api::mindie {
namespace {

class Resolver {
 public:
  explicit Resolver(const LayoutTask& task)
      : task_(task),
        request_(task.request),
        defaults_(task.defaults),
        degrees_(task.degrees),
        fields_(task.fields) {}

  Layout Resolve() {
    if (!IsOfSaneSize()) {
      return {};
    }
    Layout layout = CountPods();
    layout.parallelism = Divide(layout);
    task_.CheckPods(layout);
    CheckWorldSize(layout);
    for (const BrokenRule& rule : BrokenRules(layout, task_.context.role)) {
      fields_.Object("parallelism").Fail(rule.key, task_.Origin() + rule.message);
    }
    return layout;
  }

 private:
  // The ranks of one data-parallel group.
  [[nodiscard]] int GroupSize() const { return degrees_.cp * degrees_.tp * degrees_.pp; }

  bool IsOfSaneSize() {
    const std::int64_t needed = std::int64_t{degrees_.dp.value_or(1)} * GroupSize();
    if (needed > kDegreeRange.max) {
      fields_.Fail("parallelism",
                   fmt::format("dp {} x cp {} x tp {} x pp {} = {} ranks, and an instance has at "
                               "most {}; lower them and raise replicas",
                               degrees_.dp.value_or(1), degrees_.cp, degrees_.tp, degrees_.pp,
                               needed, kDegreeRange.max));
    }
    return needed <= kDegreeRange.max;
  }

  // Pods take whole nodes, unless the instance is smaller than one.
  [[nodiscard]] Layout CountPods() const {
    Layout layout = {.ranks_per_pod = request_.ranks_per_pod.value_or(task_.DefaultRanksPerPod())};
    if (!degrees_.dp) {
      layout.pods = request_.pods.value_or(defaults_.pods.value_or(1));
      return layout;
    }
    const int needed = *degrees_.dp * GroupSize();
    layout.pods = request_.pods.value_or((needed - 1) / layout.ranks_per_pod + 1);
    if (layout.pods == 1 && !request_.ranks_per_pod) {
      layout.ranks_per_pod = std::min(layout.ranks_per_pod, needed);
    }
    return layout;
  }

  [[nodiscard]] Parallelism Divide(const Layout& layout) const {
    const int dp = degrees_.dp.value_or(std::max(layout.WorldSize() / GroupSize(), 1));
    const int stage = dp * degrees_.cp * degrees_.tp;
    // A family whose own layout spreads its experts goes on doing so in the user's.
    const bool spread = degrees_.moe_tp || defaults_.degrees.value_or(Degrees()).spreads_experts;
    const int ep =
        degrees_.ep.value_or(spread ? std::max(stage / degrees_.moe_tp.value_or(1), 1) : 1);
    const int moe_tp = degrees_.moe_tp.value_or(std::max(stage / ep, 1));
    return {dp, degrees_.tp, degrees_.cp, degrees_.sp, degrees_.pp, ep, moe_tp};
  }

  void CheckWorldSize(const Layout& layout) {
    const int needed = RanksNeeded(layout.parallelism);
    if (needed == layout.WorldSize()) {
      return;
    }
    std::string resize;
    if (needed % layout.ranks_per_pod == 0) {
      resize = fmt::format("podsPerReplica to {}, or ", needed / layout.ranks_per_pod);
    } else if (needed % layout.pods == 0 && needed < layout.WorldSize()) {
      resize = fmt::format("ranksPerPod to {}, or ", needed / layout.pods);
    }
    const std::string_view count = request_.pods ? "podsPerReplica" : "ranksPerPod";
    fields_.Fail(request_.degrees ? "parallelism" : count,
                 fmt::format("{}{} ranks, but podsPerReplica {} x ranksPerPod {} = {}; set "
                             "{}parallelism to {}",
                             task_.Origin(), ShowRanksNeeded(layout.parallelism), layout.pods,
                             layout.ranks_per_pod, layout.WorldSize(), resize,
                             NearestParallelism(layout, task_.context.role)));
  }

  const LayoutTask& task_;
  const LayoutRequest& request_;
  const LayoutRequest& defaults_;
  const Degrees& degrees_;
  Fields& fields_;
};

}  // namespace

Layout CompleteLayout(const LayoutTask& task) {
  return Resolver(task).Resolve();
}

}  // namespace tandem::api::mindie
