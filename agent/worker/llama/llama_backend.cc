#include "agent/worker/llama/llama_backend.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <ggml-backend.h>
#include <llama-cpp.h>

#include <array>

#include "agent/worker/llama/llama_log.h"
#include "agent/worker/llama/llama_vocabulary.h"
#include "agent/worker/sampler.h"
#include "common/unique_fd.h"

namespace tandem::worker {
namespace {

// llama.cpp rounds each slot's length to a multiple of this.
constexpr uint32_t kContextPadding = 256;
// Its default for the tokens in one pass; larger passes take more memory and run no faster.
constexpr uint32_t kMaxPassTokens = 512;

class LlamaBackend final : public Backend {
 public:
  LlamaBackend(llama_model_ptr model, llama_context_ptr context, const std::string& path)
      : model_(std::move(model)),
        context_(std::move(context)),
        vocabulary_(*model_, path),
        capacity_(llama_n_batch(context_.get())),
        batch_(llama_batch_init(capacity_, 0, 1)) {}
  LlamaBackend(const LlamaBackend&) = delete;
  LlamaBackend& operator=(const LlamaBackend&) = delete;
  ~LlamaBackend() override { llama_batch_free(batch_); }

  [[nodiscard]] const Vocabulary& vocabulary() const override { return vocabulary_; }

  [[nodiscard]] v1::ModelShare share() const override {
    v1::ModelShare share;
    share.set_kv_parts(1);
    share.set_total_kv_parts(1);
    share.set_weight_bytes(llama_model_size(model_.get()));
    return share;
  }

  // Sampling catches weights that give NaN.
  Status WarmUp() override {
    const std::array<BatchToken, 1> batch = {BatchToken{.wants_logits = true}};
    TANDEM_RETURN_IF_ERROR(Forward(batch));
    TANDEM_RETURN_IF_ERROR(Sampler().Sample(Logits(0), {}, 0));
    ClearKv(0);
    return {};
  }

  Status Forward(std::span<const BatchToken> batch) override {
    if (batch.size() > capacity_) {
      return Error{Code::kInternal, fmt::format("a batch of {} tokens is over the limit of {}",
                                                batch.size(), capacity_)};
    }
    batch_.n_tokens = batch.size();
    for (size_t index = 0; index < batch.size(); ++index) {
      batch_.token[index] = batch[index].token;
      batch_.pos[index] = batch[index].position;
      batch_.n_seq_id[index] = 1;
      batch_.seq_id[index][0] = batch[index].slot;
      batch_.logits[index] = batch[index].wants_logits ? 1 : 0;
    }
    if (const int32_t code = llama_decode(context_.get(), batch_); code != 0) {
      return Error{Code::kInternal,
                   fmt::format("llama_decode returned {}: {}", code, TakeLlamaError())};
    }
    return {};
  }

  std::span<const float> Logits(size_t index) override {
    const float* logits = llama_get_logits_ith(context_.get(), index);
    return {logits, logits != nullptr ? static_cast<size_t>(vocabulary_.size()) : 0};
  }

  Result<std::string> ExportKv(uint32_t slot) override {
    std::string kv(llama_state_seq_get_size(context_.get(), slot), '\0');
    auto* bytes = reinterpret_cast<uint8_t*>(kv.data());
    if (kv.empty() ||
        llama_state_seq_get_data(context_.get(), bytes, kv.size(), slot) != kv.size()) {
      return Error{Code::kInternal, "cannot export the KV: " + TakeLlamaError()};
    }
    return kv;
  }

  Status ImportKv(uint32_t slot, std::string_view kv, uint32_t tokens) override {
    const auto* bytes = reinterpret_cast<const uint8_t*>(kv.data());
    if (llama_state_seq_set_data(context_.get(), bytes, kv.size(), slot) != kv.size()) {
      return Error{Code::kDataLoss, "cannot import the KV: " + TakeLlamaError()};
    }
    const int64_t covered = llama_memory_seq_pos_max(llama_get_memory(context_.get()), slot) + 1;
    if (covered != tokens) {
      return Error{Code::kDataLoss,
                   fmt::format("the KV covers {} tokens instead of {}", covered, tokens)};
    }
    return {};
  }

  void ClearKv(uint32_t slot) override {
    llama_memory_seq_rm(llama_get_memory(context_.get()), slot, -1, -1);
  }

 private:
  llama_model_ptr model_;
  llama_context_ptr context_;
  LlamaVocabulary vocabulary_;
  size_t capacity_;
  llama_batch batch_;
};

// llama.cpp would refuse these files too, but in the words of its parser.
Status CheckIsGguf(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::array<char, 4> magic{};
  if (!file.valid() || read(file.get(), magic.data(), magic.size()) < 0) {
    return ErrnoError("it cannot be read");
  }
  const std::string_view start(magic.data(), magic.size());
  if (start == "vers") {
    return Error{Code::kInvalidArgument, "it is a Git LFS pointer; run `git lfs pull`"};
  }
  if (start != "GGUF") {
    return Error{Code::kInvalidArgument, "it is not a GGUF file"};
  }
  return {};
}

void StartLlama(const v1::LoadModel& settings) {
  CaptureLlamaLog();
  // Finds the backends of a build that ships them as plugins.
  if (ggml_backend_reg_count() == 0) {
    ggml_backend_load_all();
  }
  // BLAS takes over from 32 tokens a pass and rounds differently, so with it a sequence's logits
  // depend on what else is in the batch.
  if (ggml_backend_reg_t blas = ggml_backend_reg_by_name("BLAS");
      blas != nullptr && settings.deterministic()) {
    ggml_backend_unload(blas);
  }
  llama_backend_init();
}

Result<llama_model_ptr> LoadWeights(const v1::LoadModel& settings, LoadProgress report) {
  llama_model_params parameters = llama_model_default_params();
  parameters.progress_callback_user_data = &report;
  parameters.progress_callback = [](float fraction, void* user_data) {
    (*static_cast<LoadProgress*>(user_data))(fraction);
    return true;
  };
  llama_model_ptr model(llama_model_load_from_file(settings.path().c_str(), parameters));
  if (!model) {
    return Error{Code::kInvalidArgument, TakeLlamaError()};
  }
  if (llama_model_has_encoder(model.get()) ||
      llama_vocab_type(llama_model_get_vocab(model.get())) == LLAMA_VOCAB_TYPE_NONE) {
    return Error{Code::kInvalidArgument, "it is not a decoder-only model with a tokenizer"};
  }
  const int64_t trained_length = llama_model_n_ctx_train(model.get());
  if (settings.max_seq_len() > trained_length) {
    return Error{Code::kInvalidArgument,
                 fmt::format("it was trained for {0} tokens and maxSeqLen is {1}; set maxSeqLen to "
                             "at most {0}",
                             trained_length, settings.max_seq_len())};
  }
  return model;
}

Result<llama_context_ptr> MakeContext(llama_model& model, const v1::LoadModel& settings,
                                      uint32_t threads) {
  const uint32_t slot_tokens =
      (settings.max_seq_len() + kContextPadding - 1) / kContextPadding * kContextPadding;
  llama_context_params parameters = llama_context_default_params();
  parameters.n_ctx = slot_tokens * settings.slots();
  parameters.n_seq_max = settings.slots();
  parameters.n_batch = settings.max_batch_tokens();
  parameters.n_ubatch = std::min(settings.max_batch_tokens(), kMaxPassTokens);
  parameters.n_threads = threads;
  parameters.n_threads_batch = parameters.n_threads;
  parameters.kv_unified = false;
  // Never "auto": it decides the KV's layout, on which prefill and decode must agree.
  parameters.flash_attn_type =
      settings.deterministic() ? LLAMA_FLASH_ATTN_TYPE_DISABLED : LLAMA_FLASH_ATTN_TYPE_ENABLED;
  llama_context_ptr context(llama_init_from_model(&model, parameters));
  if (!context) {
    return Error{Code::kResourceExhausted,
                 fmt::format("cannot make KV for maxBatchSize {} times maxSeqLen {}: {}",
                             settings.slots(), settings.max_seq_len(), TakeLlamaError())};
  }
  return context;
}

Result<std::unique_ptr<Backend>> Load(const v1::LoadModel& settings, const RankContext& rank) {
  TANDEM_RETURN_IF_ERROR(CheckIsGguf(settings.path()));
  StartLlama(settings);
  TANDEM_ASSIGN_OR_RETURN(llama_model_ptr model, LoadWeights(settings, rank.report));
  TANDEM_ASSIGN_OR_RETURN(llama_context_ptr context, MakeContext(*model, settings, rank.threads));
  return std::unique_ptr<Backend>(
      std::make_unique<LlamaBackend>(std::move(model), std::move(context), settings.path()));
}

}  // namespace

Result<std::unique_ptr<Backend>> LoadLlamaBackend(const v1::LoadModel& settings,
                                                  const RankContext& rank) {
  auto backend = Load(settings, rank);
  if (!backend.ok()) {
    return backend.error().Within("cannot load the model " + settings.path());
  }
  return backend;
}

}  // namespace tandem::worker
