#include "agent/worker/llama/reducer.h"

#include <fmt/core.h>
#include <ggml-backend.h>

#include <utility>

namespace tandem::worker {
namespace {

// Every backend passes over a node without this flag.
void Skip(ggml_tensor& node) {
  node.flags &= ~GGML_TENSOR_FLAG_COMPUTE;
}

}  // namespace

Reducer::Reducer(exchange::Exchange& exchange, const split::ModelShape& model,
                 std::unique_ptr<ExpertParallel> experts)
    : exchange_(exchange),
      width_(model.width),
      reductions_per_pass_(uint64_t{model.layers} * (experts ? 3 : 2)),
      experts_(std::move(experts)) {}

bool Reducer::OnNode(ggml_tensor* node, bool before_computing, void* reducer) {
  auto& self = *static_cast<Reducer*>(reducer);
  if (before_computing) {
    return self.Wants(*node);
  }
  self.Handle(*node);
  // False would end only one backend's stretch of the graph. The next would then run on whatever
  // its inputs' memory holds, and may abort the process over an index out of range.
  return true;
}

Status Reducer::Finish(bool decoded) {
  const uint64_t expected = std::max<uint64_t>(std::exchange(passes_, 0), 1) * reductions_per_pass_;
  const uint64_t reductions = std::exchange(reductions_, 0);
  if (std::optional<Error> failure = std::exchange(failure_, std::nullopt)) {
    return *std::move(failure);
  }
  if (decoded && reductions != expected) {
    return UnknownGraph(fmt::format("it has {} nodes to sum instead of {}", reductions, expected));
  }
  return {};
}

bool Reducer::Wants(ggml_tensor& node) {
  if (failure_) {
    // llama.cpp reuses the graph, so Handle puts the flag back.
    saved_flags_ = node.flags;
    Skip(node);
    return true;
  }
  switch (RoleOf(node, adapters_)) {
    case NodeRole::kAttentionOutput:
    case NodeRole::kFeedForwardOutput:
    case NodeRole::kExpertsOutput:
      return true;
    case NodeRole::kRouter:
      return experts_ != nullptr;
    case NodeRole::kExpertProduct:
      if (experts_) {
        experts_->NoteProduct(node);
        Skip(node);
      }
      break;
    case NodeRole::kOutputHead:
      ++passes_;
      if (exchange_.index() > 0) {
        Skip(node);
      }
      break;
    case NodeRole::kOther:
      break;
  }
  return false;
}

void Reducer::Handle(ggml_tensor& node) {
  if (failure_) {
    node.flags = saved_flags_;
    return;
  }
  ++reductions_;
  // The last layer's feed-forward network has rows only for the tokens that want logits.
  if (ggml_is_empty(&node)) {
    return;
  }
  if (const Status status = Reduce(node); !status.ok()) {
    failure_ = status.error();
  }
}

Status Reducer::Reduce(ggml_tensor& node) {
  switch (RoleOf(node, adapters_)) {
    case NodeRole::kRouter:
      return experts_->Route(node);
    case NodeRole::kExpertsOutput:
      return experts_ ? experts_->Finish(node) : Sum("experts", node);
    case NodeRole::kAttentionOutput:
      return Sum("attention", node);
    default:
      return Sum("feed-forward", node);
  }
}

Status Reducer::Sum(std::string_view name, ggml_tensor& node) {
  TANDEM_RETURN_IF_ERROR(ReadNode(node, width_, values_));
  TANDEM_RETURN_IF_ERROR(exchange_.Sum({.name = name, .width = width_, .values = values_}));
  ggml_backend_tensor_set(&node, values_.data(), 0, ggml_nbytes(&node));
  return {};
}

}  // namespace tandem::worker
