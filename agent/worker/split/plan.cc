#include "agent/worker/split/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "agent/worker/split/tensor_axes.h"

namespace tandem::worker::split {
namespace {

// Kernels work through a row in steps of up to this many columns, and are slow on what is left.
constexpr uint64_t kFastColumns = 32;

// The blocks, in columns, that cuts must not go through.
struct Blocks {
  uint64_t attention = 1;
  uint64_t feed_forward = 1;
};

Error Refusal(std::string reason) {
  return {Code::kInvalidArgument, std::move(reason)};
}

RankShare Everything(const ModelShape& model) {
  return {.kv_heads = {0, model.kv_heads},
          .heads = {0, model.heads},
          .feed_forward = {0, model.feed_forward},
          .experts = {0, model.experts}};
}

Range RangeOn(Axis axis, const RankShare& share, uint64_t head_size, uint64_t whole_size) {
  switch (axis) {
    case Axis::kHeads:
      return {share.heads.first * head_size, share.heads.count * head_size};
    case Axis::kKvHeads:
      return {share.kv_heads.first * head_size, share.kv_heads.count * head_size};
    case Axis::kFeedForward:
      return share.feed_forward;
    case Axis::kExperts:
      return share.experts;
    case Axis::kWhole:
      break;
  }
  return {0, whole_size};
}

Result<TensorCut> Cut(const TensorShape& tensor, const RankShare& share, uint64_t head_size) {
  const std::optional<Axes> axes = AxesOf(tensor.name);
  if (!axes) {
    return Refusal(
        fmt::format("there is no rule to split its tensor {}; set tp to 1", tensor.name));
  }
  TensorCut cut = {.whole = tensor};
  for (size_t index = 0; index < cut.kept.size(); ++index) {
    cut.kept[index] = RangeOn((*axes)[index], share, head_size, tensor.size[index]);
  }
  return cut;
}

// llama.cpp sees only the cut tensors, so it cannot notice that a whole one has the wrong size.
Status CheckSizes(const ModelShape& model) {
  if (model.head_size == 0 || model.feed_forward == 0 || model.kv_heads == 0 || model.heads == 0 ||
      model.heads % model.kv_heads != 0) {
    return Refusal(fmt::format(
        "{} heads of size {}, {} KV heads and {} feed-forward columns do not make a model",
        model.heads, model.head_size, model.kv_heads, model.feed_forward));
  }
  if (model.experts_used > model.experts || (model.experts_used == 0 && model.experts > 0)) {
    return Refusal(fmt::format("it uses {} of {} experts", model.experts_used, model.experts));
  }
  for (const TensorShape& tensor : model.tensors) {
    TANDEM_ASSIGN_OR_RETURN(const TensorCut cut, Cut(tensor, Everything(model), model.head_size));
    const std::array expected = {cut.kept[0].count, cut.kept[1].count, cut.kept[2].count};
    if (tensor.size != expected) {
      return Refusal(fmt::format("its tensor {} is {}, but its metadata makes that {}", tensor.name,
                                 fmt::join(tensor.size, " x "), fmt::join(expected, " x ")));
    }
  }
  return {};
}

Blocks BlocksOf(const ModelShape& model) {
  Blocks blocks;
  for (const TensorShape& tensor : model.tensors) {
    const Axis columns = AxesOf(tensor.name).value_or(Axes{})[0];
    if (columns == Axis::kHeads || columns == Axis::kKvHeads) {
      blocks.attention = std::lcm(blocks.attention, tensor.block_columns);
    } else if (columns == Axis::kFeedForward) {
      blocks.feed_forward = std::lcm(blocks.feed_forward, tensor.block_columns);
    }
  }
  return blocks;
}

// How finely a model can be divided, and the layouts that follow from it.
class Limits {
 public:
  explicit Limits(const ModelShape& model)
      : model_(model),
        blocks_(BlocksOf(model)),
        columns_per_kv_head_(uint64_t{model.heads} / model.kv_heads * model.head_size) {}

  // The fewest KV heads whose columns of attn_output are whole blocks.
  [[nodiscard]] uint64_t kv_head_grain() const {
    return blocks_.attention / std::gcd(blocks_.attention, columns_per_kv_head_);
  }

  [[nodiscard]] uint64_t feed_forward_grain(uint64_t parts) const {
    const uint64_t fast = std::lcm(blocks_.feed_forward, kFastColumns);
    const bool fast_fits = model_.feed_forward % fast == 0 && model_.feed_forward / fast >= parts;
    return fast_fits ? fast : blocks_.feed_forward;
  }

  [[nodiscard]] Status Check(Layout layout) const {
    if (const std::string obstacle = Obstacle(layout); !obstacle.empty()) {
      return Refusal(fmt::format("{}; {}", obstacle, Advice(layout.tp)));
    }
    return {};
  }

 private:
  [[nodiscard]] uint64_t max_attention_parts() const { return model_.kv_heads / kv_head_grain(); }
  [[nodiscard]] uint64_t max_feed_forward_parts() const {
    return model_.feed_forward / blocks_.feed_forward;
  }

  // Empty if there is none.
  [[nodiscard]] std::string Obstacle(Layout layout) const {
    const auto [tp, ep] = layout;
    if (ep == 0 || tp % ep != 0) {
      return fmt::format("ep {} does not divide tp {}", ep, tp);
    }
    if (tp > model_.kv_heads) {
      return fmt::format("tp {} needs a KV head for each rank, and the model has {}", tp,
                         model_.kv_heads);
    }
    if (tp > max_attention_parts()) {
      return fmt::format(
          "tp {0} needs {0} groups of KV heads, and the model has {1} / {2} = {3}, because a KV "
          "head has {4} columns of attn_output, which is quantised in blocks of {5}",
          tp, model_.kv_heads, kv_head_grain(), max_attention_parts(), columns_per_kv_head_,
          blocks_.attention);
    }
    if (ep > std::max(model_.experts, 1U)) {
      return fmt::format("ep {} needs an expert for each part, and the model has {}", ep,
                         model_.experts);
    }
    if (tp / ep > max_feed_forward_parts()) {
      return fmt::format(
          "tp {} / ep {} needs {} blocks of feed-forward columns, and the model has {} / {} = {}",
          tp, ep, tp / ep, model_.feed_forward, blocks_.feed_forward, max_feed_forward_parts());
    }
    return "";
  }

  [[nodiscard]] std::string Advice(uint32_t tp) const {
    std::vector<uint32_t> working;
    for (uint32_t ep = 1; ep <= tp; ++ep) {
      if (Obstacle({tp, ep}).empty()) {
        working.push_back(ep);
      }
    }
    if (!working.empty()) {
      return fmt::format("set ep to {}", fmt::join(working, " or "));
    }
    return fmt::format("set tp to at most {}",
                       std::min(max_attention_parts(), max_feed_forward_parts()));
  }

  const ModelShape& model_;
  Blocks blocks_;
  uint64_t columns_per_kv_head_;
};

// Part `index` of `parts`, in multiples of `grain`. The root, which also has the output head, gets
// a smallest part.
Range Divide(uint64_t total, uint64_t grain, uint64_t parts, uint64_t index) {
  const uint64_t small_size = total / grain / parts;
  const uint64_t small_parts = parts - total / grain % parts;
  const uint64_t large_before = index - std::min(index, small_parts);
  return {.first = (index * small_size + large_before) * grain,
          .count = (index < small_parts ? small_size : small_size + 1) * grain};
}

}  // namespace

Result<RankShare> PlanShare(const ModelShape& model, Layout layout, uint32_t place) {
  TANDEM_RETURN_IF_ERROR(CheckSizes(model));
  const Limits limits(model);
  TANDEM_RETURN_IF_ERROR(limits.Check(layout));

  const uint32_t moe_tp = layout.tp / layout.ep;
  const uint32_t heads_per_kv_head = model.heads / model.kv_heads;
  RankShare share;
  share.kv_heads = Divide(model.kv_heads, limits.kv_head_grain(), layout.tp, place);
  share.heads = {share.kv_heads.first * heads_per_kv_head,
                 share.kv_heads.count * heads_per_kv_head};
  share.feed_forward =
      Divide(model.feed_forward, limits.feed_forward_grain(moe_tp), moe_tp, place % moe_tp);
  share.experts = Divide(model.experts, 1, layout.ep, place / moe_tp);
  for (const TensorShape& tensor : model.tensors) {
    if (place == 0 || tensor.name != "output.weight") {
      TANDEM_ASSIGN_OR_RETURN(TensorCut cut, Cut(tensor, share, model.head_size));
      share.tensors.push_back(std::move(cut));
    }
  }
  return share;
}

}  // namespace tandem::worker::split
