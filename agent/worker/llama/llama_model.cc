#include "agent/worker/llama/llama_model.h"

#include <fmt/core.h>

#include <array>

#include "agent/worker/llama/gguf_file.h"
#include "agent/worker/llama/llama_log.h"
#include "agent/worker/llama/share_stream.h"

namespace tandem::worker {
namespace {

Status CheckCanServe(const llama_model& model, const v1::LoadModel& settings) {
  if (llama_model_has_encoder(&model) ||
      llama_vocab_type(llama_model_get_vocab(&model)) == LLAMA_VOCAB_TYPE_NONE) {
    return Error{Code::kInvalidArgument, "it is not a decoder-only model with a tokenizer"};
  }
  const int64_t trained_length = llama_model_n_ctx_train(&model);
  if (settings.max_seq_len() > trained_length) {
    return Error{Code::kInvalidArgument,
                 fmt::format("it was trained for {0} tokens and maxSeqLen is {1}; set maxSeqLen to "
                             "at most {0}",
                             trained_length, settings.max_seq_len())};
  }
  return {};
}

Result<LlamaModel::Split> Plan(const GgufFile& file, split::Layout layout, uint32_t place) {
  TANDEM_ASSIGN_OR_RETURN(split::ModelShape whole, file.Shape());
  TANDEM_ASSIGN_OR_RETURN(split::RankShare share, split::PlanShare(whole, layout, place));
  return LlamaModel::Split{std::move(whole), std::move(share)};
}

Status Identify(const GgufFile& file, LlamaModel& model) {
  model.architecture = file.Architecture();
  Result<std::vector<split::TensorShape>> tensors = file.Tensors();
  model.tensors.is_complete = tensors.ok() && file.FileCount() == 1;
  if (tensors.ok()) {
    model.tensors.all = *std::move(tensors);
  }
  TANDEM_ASSIGN_OR_RETURN(model.fingerprint, file.Fingerprint());
  return {};
}

Result<LlamaModel> LoadWhole(const std::string& path, const llama_model_params& parameters) {
  LlamaModel model = {llama_model_ptr(llama_model_load_from_file(path.c_str(), parameters))};
  if (!model.weights) {
    return Error{Code::kInvalidArgument, TakeLlamaError()};
  }
  // The other role may split this model, and then needs its KV by head.
  TANDEM_ASSIGN_OR_RETURN(const GgufFile file, GgufFile::Open(path));
  if (auto split = Plan(file, {}, 0); split.ok()) {
    model.split = std::move(*split);
  }
  TANDEM_RETURN_IF_ERROR(Identify(file, model));
  return model;
}

Result<LlamaModel> LoadPart(const std::string& path, split::Layout layout, uint32_t place,
                            llama_model_params parameters) {
  TANDEM_ASSIGN_OR_RETURN(const GgufFile file, GgufFile::Open(path));
  TANDEM_ASSIGN_OR_RETURN(LlamaModel::Split split, Plan(file, layout, place));
  // Lacking an output head, llama.cpp makes one of the embeddings. Only the root ever computes its
  // head, so the others need no copy of them on their device.
  const std::array<llama_model_tensor_buft_override, 2> embeddings_on_host = {
      {{"token_embd", ggml_backend_cpu_buffer_type()}, {}}};
  if (place > 0) {
    parameters.tensor_buft_overrides = embeddings_on_host.data();
  }
  TANDEM_ASSIGN_OR_RETURN(llama_model_ptr weights,
                          LoadShare(file, split.whole, split.share, parameters));
  LlamaModel model = {std::move(weights), std::move(split)};
  TANDEM_RETURN_IF_ERROR(Identify(file, model));
  model.tensors.share = model.split->share.tensors;
  model.tensors.divides_experts = layout.ep > 1;
  return model;
}

}  // namespace

Result<LlamaModel> LoadLlamaModel(const v1::LoadModel& settings, const RankContext& rank,
                                  ggml_backend_dev_t device) {
  TANDEM_RETURN_IF_ERROR(CheckIsGguf(settings.path()));
  std::array<ggml_backend_dev_t, 2> devices = {device, nullptr};
  LoadProgress report = rank.report;
  llama_model_params parameters = llama_model_default_params();
  parameters.devices = devices.data();
  parameters.n_gpu_layers = device != nullptr ? -1 : 0;
  parameters.progress_callback_user_data = &report;
  parameters.progress_callback = [](float fraction, void* user_data) {
    (*static_cast<LoadProgress*>(user_data))(fraction);
    return true;
  };
  const split::Layout layout = {.tp = rank.exchange.size(), .ep = std::max(settings.ep(), 1U)};
  TANDEM_ASSIGN_OR_RETURN(
      LlamaModel model, layout.tp == 1
                            ? LoadWhole(settings.path(), parameters)
                            : LoadPart(settings.path(), layout, rank.exchange.index(), parameters));
  TANDEM_RETURN_IF_ERROR(CheckCanServe(*model.weights, settings));
  return model;
}

Status CheckIsUnchanged(const std::string& path, const LlamaModel& model) {
  TANDEM_RETURN_IF_ERROR(CheckIsGguf(path));
  TANDEM_ASSIGN_OR_RETURN(const GgufFile file, GgufFile::Open(path));
  TANDEM_ASSIGN_OR_RETURN(const std::string fingerprint, file.Fingerprint());
  if (fingerprint != model.fingerprint) {
    return Error{Code::kFailedPrecondition,
                 "it has other weights by now, which prefill and decode must take together; change "
                 "model.revision to roll them out"};
  }
  return {};
}

}  // namespace tandem::worker
