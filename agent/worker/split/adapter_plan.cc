#include "agent/worker/split/adapter_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>

namespace tandem::worker::split {
namespace {

constexpr std::string_view kEndingOfA = ".lora_a";
constexpr std::string_view kEndingOfB = ".lora_b";
constexpr std::string_view kEmbeddings = "token_embd.weight";

struct Pair {
  const TensorShape* a = nullptr;
  const TensorShape* b = nullptr;
};

Error Misfit(std::string reason) {
  return {Code::kInvalidArgument, std::move(reason)};
}

const TensorShape* FindWeight(const ModelTensors& model, std::string_view name) {
  const auto found = std::ranges::find(model.all, name, &TensorShape::name);
  return found == model.all.end() ? nullptr : &*found;
}

Result<std::map<std::string_view, Pair>> PairUp(std::span<const TensorShape> adapter) {
  std::map<std::string_view, Pair> pairs;
  for (const TensorShape& tensor : adapter) {
    if (const std::string_view target = TargetOf(tensor.name); !target.empty()) {
      (tensor.name.ends_with(kEndingOfA) ? pairs[target].a : pairs[target].b) = &tensor;
    } else if (!tensor.name.ends_with("_norm.weight")) {
      // The converter lets norms through, and llama.cpp passes over them.
      return Misfit(fmt::format("its tensor {} is neither an A nor a B", tensor.name));
    }
  }
  if (pairs.empty()) {
    return Misfit("it has no tensors");
  }
  return pairs;
}

Status CheckSizes(std::string_view target, const Pair& pair, const ModelTensors& model) {
  if (pair.a == nullptr || pair.b == nullptr) {
    return Misfit(fmt::format("it has only one of A and B for {}", target));
  }
  const auto& a = pair.a->size;
  const auto& b = pair.b->size;
  // Embeddings are looked up, not multiplied, so their A has a row for each token.
  const bool is_looked_up = target == kEmbeddings;
  const std::array product =
      is_looked_up ? std::array{b[1], a[1], a[2]} : std::array{a[0], b[1], a[2]};
  if (a[is_looked_up ? 0 : 1] != b[0] || b[0] == 0 || a[2] != b[2]) {
    return Misfit(fmt::format("its A and B for {} are {} and {}, and so have no product", target,
                              fmt::join(a, " x "), fmt::join(b, " x ")));
  }
  const TensorShape* weight = FindWeight(model, target);
  if (weight == nullptr && model.is_complete) {
    return Misfit(fmt::format("it was made for another model: this one has no {}", target));
  }
  if (weight != nullptr && weight->size != product) {
    return Misfit(fmt::format("it was made for another model: its {} is {}, and this one's is {}",
                              target, fmt::join(product, " x "), fmt::join(weight->size, " x ")));
  }
  return {};
}

Status CheckCanApply(std::string_view target, const ModelTensors& model) {
  // Where there is no output head, as on all ranks but the root, llama.cpp multiplies with the
  // embeddings, and would take their A the wrong way round.
  if (target == kEmbeddings && FindWeight(model, "output.weight") == nullptr) {
    return Misfit("it changes the embeddings, which this model also uses as its output head");
  }
  if (target == kEmbeddings && !model.share.empty()) {
    return Misfit("it changes the embeddings, which needs tp 1");
  }
  if (model.divides_experts &&
      (target.ends_with("_exps.weight") || target.ends_with("ffn_gate_inp.weight"))) {
    return Misfit(fmt::format("it changes {}, which needs ep 1", target));
  }
  return {};
}

// Nothing if the rank does not hold the target.
std::optional<TensorCut> CutLikeTarget(const TensorShape& tensor, const ModelTensors& model) {
  TensorCut cut = {.whole = tensor};
  for (size_t axis = 0; axis < cut.kept.size(); ++axis) {
    cut.kept[axis] = {0, tensor.size[axis]};
  }
  if (model.share.empty()) {
    return cut;
  }
  const auto weight = std::ranges::find_if(
      model.share, [&](const TensorCut& one) { return one.whole.name == TargetOf(tensor.name); });
  if (weight == model.share.end()) {
    return std::nullopt;
  }
  const size_t axis = tensor.name.ends_with(kEndingOfA) ? 0 : 1;
  cut.kept[axis] = weight->kept[axis];
  return cut;
}

}  // namespace

std::string_view TargetOf(std::string_view adapter_tensor) {
  const bool is_half = adapter_tensor.ends_with(kEndingOfA) || adapter_tensor.ends_with(kEndingOfB);
  return is_half ? adapter_tensor.substr(0, adapter_tensor.size() - kEndingOfA.size()) : "";
}

Result<std::vector<TensorCut>> PlanAdapter(std::span<const TensorShape> adapter,
                                           const ModelTensors& model) {
  TANDEM_ASSIGN_OR_RETURN(const auto pairs, PairUp(adapter));
  for (const auto& [target, pair] : pairs) {
    TANDEM_RETURN_IF_ERROR(CheckSizes(target, pair, model));
    TANDEM_RETURN_IF_ERROR(CheckCanApply(target, model));
  }
  std::vector<TensorCut> cuts;
  for (const TensorShape& tensor : adapter) {
    std::optional<TensorCut> cut =
        TargetOf(tensor.name).empty() ? std::nullopt : CutLikeTarget(tensor, model);
    if (!cut) {
      continue;
    }
    const Range columns = cut->kept[0];
    if (columns.first % tensor.block_columns != 0 || columns.count % tensor.block_columns != 0) {
      return Misfit(fmt::format("this tp would cut through the blocks of its tensor {}; use f16",
                                tensor.name));
    }
    cuts.push_back(*std::move(cut));
  }
  return cuts;
}

}  // namespace tandem::worker::split
