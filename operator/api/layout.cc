#include "operator/api/layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "operator/api/engine.h"
#include "operator/api/world_size.h"

namespace tandem::api {
namespace {

// Keeps INDEX-MEMBER, at the end of a pod's name, to five characters.
constexpr int kMaxPodsInRole = 1000;

// The user's parallelism replaces the profile's whole.
class Resolver {
 public:
  Resolver(const LayoutRequest& request, const LayoutContext& context, Fields& fields)
      : request_(request),
        context_(context),
        defaults_(context.profile.Of(context.role).layout),
        degrees_(request.degrees.value_or(defaults_.degrees.value_or(Degrees()))),
        fields_(fields) {}

  Layout Resolve() {
    if (!request_.degrees && !defaults_.degrees) {
      fields_.Fail("parallelism",
                   fmt::format("is required, since the family {} has no default; for example "
                               "{{tp: {}}}",
                               context_.profile.family, DefaultRanksPerPod()));
      return {};
    }
    if (!SuitsEngine() || !IsOfSaneSize()) {
      return {};
    }
    Layout layout = CountPods();
    layout.parallelism = Divide(layout);
    CheckPods(layout);
    CheckWorldSize(layout);
    for (const BrokenRule& rule : BrokenRules(layout, context_.role)) {
      fields_.Object("parallelism").Fail(rule.key, Origin() + rule.message);
    }
    return layout;
  }

 private:
  [[nodiscard]] int DefaultRanksPerPod() const {
    return defaults_.ranks_per_pod.value_or(std::max(context_.scene.devices.per_node, 1));
  }

  // The ranks of one data-parallel group.
  [[nodiscard]] int GroupSize() const { return degrees_.cp * degrees_.tp * degrees_.pp; }

  // For values that the user did not write.
  [[nodiscard]] std::string Origin() const {
    if (request_.degrees) {
      return "";
    }
    const std::string& tier = context_.profile.tier;
    return tier.empty() ? "in the scene, " : fmt::format("in the {} tier, ", tier);
  }

  bool SuitsEngine() {
    const EngineRules& engine = RulesOf(context_.scene.engine);
    if (engine.spans_ranks) {
      return true;
    }
    bool suits = true;
    const auto check = [&](Fields& parent, std::string_view key, int value) {
      if (value > 1) {
        parent.Fail(key, fmt::format("is {}, but the {} engine runs 1 pod x 1 rank an instance; "
                                     "set it to 1, and raise replicas to use more devices",
                                     value, engine.name));
        suits = false;
      }
    };
    check(fields_, "podsPerReplica", request_.pods.value_or(defaults_.pods.value_or(1)));
    check(fields_, "ranksPerPod",
          request_.ranks_per_pod.value_or(degrees_.dp ? 1 : DefaultRanksPerPod()));
    Fields parallelism = fields_.Object("parallelism");
    for (const auto& [key, value] :
         {std::pair("dp", degrees_.dp.value_or(1)), std::pair("tp", degrees_.tp),
          std::pair("cp", degrees_.cp), std::pair("sp", degrees_.sp), std::pair("pp", degrees_.pp),
          std::pair("ep", degrees_.ep.value_or(1)),
          std::pair("moeTp", degrees_.moe_tp.value_or(1))}) {
      check(parallelism, key, value);
    }
    return suits;
  }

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
    Layout layout = {.ranks_per_pod = request_.ranks_per_pod.value_or(DefaultRanksPerPod())};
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

  void CheckPods(const Layout& layout) {
    const int per_node = context_.scene.devices.per_node;
    if (per_node > 0 && layout.ranks_per_pod > per_node) {
      fields_.Fail("ranksPerPod",
                   fmt::format("{0} ranks need {0} devices, but a node of the scene {1} has {2}; "
                               "set it to {2} and raise podsPerReplica",
                               layout.ranks_per_pod, context_.scene.name, per_node));
    }
    if (context_.replicas * layout.pods > kMaxPodsInRole) {
      fields_.Fail("replicas",
                   fmt::format("replicas {} x podsPerReplica {} = {} pods, and a role has at most "
                               "{}; set it to {} or less",
                               context_.replicas, layout.pods, context_.replicas * layout.pods,
                               kMaxPodsInRole, kMaxPodsInRole / layout.pods));
    }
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
                             Origin(), ShowRanksNeeded(layout.parallelism), layout.pods,
                             layout.ranks_per_pod, layout.WorldSize(), resize,
                             NearestParallelism(layout, context_.role)));
  }

  const LayoutRequest& request_;
  const LayoutContext& context_;
  const LayoutRequest& defaults_;
  const Degrees degrees_;
  Fields& fields_;
};

}  // namespace

Layout ResolveLayout(const LayoutRequest& request, const LayoutContext& context, Fields& fields,
                     FieldErrors& notes) {
  const Layout layout = Resolver(request, context, fields).Resolve();
  const std::vector<int>& usual = context.profile.Of(context.role).usual_pods;
  if (!usual.empty() && std::ranges::find(usual, layout.pods) == usual.end()) {
    notes.push_back({fields.PathOf("podsPerReplica"),
                     fmt::format("the scene's settings are meant for {} pods, not {}; make sure "
                                 "that the model fits",
                                 fmt::join(usual, " or "), layout.pods)});
  }
  return layout;
}

}  // namespace tandem::api
