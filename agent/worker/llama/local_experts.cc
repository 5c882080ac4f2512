#include "agent/worker/llama/local_experts.h"

#include <fmt/core.h>

#include <algorithm>

#include "agent/worker/llama/llama_log.h"

namespace tandem::worker {
namespace {

// Picks in one graph, which bounds its memory.
constexpr size_t kMaxPicks = 512;
// The graph has nine tensors, and the scheduler adds copies between backends.
constexpr size_t kGraphSize = 32;

void SetThreads(ggml_backend_t backend, uint32_t threads) {
  ggml_backend_reg_t registry = ggml_backend_dev_backend_reg(ggml_backend_get_device(backend));
  if (void* set = ggml_backend_reg_get_proc_address(registry, "ggml_backend_set_n_threads")) {
    reinterpret_cast<ggml_backend_set_n_threads_t>(set)(backend, threads);
  }
}

}  // namespace

LocalExperts::LocalExperts(const RankContext& rank, uint32_t width)
    : width_(width),
      note_progress_(rank.note_progress),
      report_device_fault_(rank.report_device_fault),
      rows_(kMaxPicks * width),
      experts_(kMaxPicks),
      graph_memory_(ggml_init({.mem_size = kGraphSize * ggml_tensor_overhead() +
                                           ggml_graph_overhead_custom(kGraphSize, false),
                               .no_alloc = true})) {}

Result<LocalExperts> LocalExperts::Make(ggml_backend_dev_t device, const RankContext& rank,
                                        uint32_t width) {
  LocalExperts experts(rank, width);
  // The CPU comes last, and takes what the device cannot do.
  std::vector<ggml_backend_t> backends;
  for (ggml_backend_dev_t one : {device, ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU)}) {
    if (one == nullptr) {
      continue;
    }
    ggml_backend_t backend = ggml_backend_dev_init(one, nullptr);
    if (backend == nullptr) {
      return Error{Code::kUnavailable, fmt::format("cannot start {}: {}",
                                                   ggml_backend_dev_name(one), TakeLlamaError())};
    }
    experts.backends_.emplace_back(backend);
    backends.push_back(backend);
    SetThreads(backend, rank.threads);
  }
  experts.scheduler_.reset(ggml_backend_sched_new(backends.data(), nullptr, backends.size(),
                                                  kGraphSize, /*parallel=*/false,
                                                  /*op_offload=*/false));
  return experts;
}

Status LocalExperts::Run(const ExpertWeights& weights, std::span<const split::Pick> picks,
                         std::span<const float> inputs, std::span<float> outputs) {
  while (!picks.empty()) {
    const size_t count = std::min(picks.size(), kMaxPicks);
    for (size_t index = 0; index < count; ++index) {
      std::copy_n(&inputs[picks[index].token * width_], width_, &rows_[index * width_]);
      experts_[index] = static_cast<int32_t>(picks[index].expert);
    }
    TANDEM_RETURN_IF_ERROR(Compute(weights, count));
    for (size_t index = 0; index < count; ++index) {
      const split::Pick pick = picks[index];
      for (size_t column = 0; column < width_; ++column) {
        outputs[pick.token * width_ + column] += pick.weight * rows_[index * width_ + column];
      }
    }
    note_progress_();
    picks = picks.subspan(count);
  }
  return {};
}

Status LocalExperts::Compute(const ExpertWeights& weights, size_t count) {
  ggml_backend_sched_reset(scheduler_.get());
  ggml_context* memory = graph_memory_.get();
  ggml_reset(memory);
  ggml_tensor* input = ggml_new_tensor_3d(memory, GGML_TYPE_F32, width_, 1, count);
  ggml_tensor* experts = ggml_new_tensor_2d(memory, GGML_TYPE_I32, 1, count);
  ggml_tensor* gate = ggml_mul_mat_id(memory, weights.gate, input, experts);
  ggml_tensor* up = ggml_mul_mat_id(memory, weights.up, input, experts);
  ggml_tensor* output =
      ggml_mul_mat_id(memory, weights.down, ggml_swiglu_split(memory, gate, up), experts);
  ggml_set_input(input);
  ggml_set_input(experts);
  ggml_set_output(output);
  ggml_cgraph* graph = ggml_new_graph_custom(memory, kGraphSize, /*grads=*/false);
  ggml_build_forward_expand(graph, output);
  if (!ggml_backend_sched_alloc_graph(scheduler_.get(), graph)) {
    return Error{Code::kResourceExhausted, "no memory to compute the experts: " + TakeLlamaError()};
  }
  ggml_backend_tensor_set(input, rows_.data(), 0, ggml_nbytes(input));
  ggml_backend_tensor_set(experts, experts_.data(), 0, ggml_nbytes(experts));
  if (ggml_backend_sched_graph_compute(scheduler_.get(), graph) != GGML_STATUS_SUCCESS) {
    const std::string message = "cannot compute the experts: " + TakeLlamaError();
    report_device_fault_(message);
    return Error{Code::kUnavailable, message};
  }
  ggml_backend_tensor_get(output, rows_.data(), 0, ggml_nbytes(output));
  return {};
}

}  // namespace tandem::worker
