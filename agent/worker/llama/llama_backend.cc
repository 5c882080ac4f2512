#include "agent/worker/llama/llama_backend.h"

#include <fmt/core.h>
#include <llama-cpp.h>

#include <array>

#include "agent/worker/llama/llama_adapters.h"
#include "agent/worker/llama/llama_device.h"
#include "agent/worker/llama/llama_kv.h"
#include "agent/worker/llama/llama_log.h"
#include "agent/worker/llama/llama_model.h"
#include "agent/worker/llama/llama_vocabulary.h"
#include "agent/worker/llama/reducer.h"
#include "agent/worker/sampler.h"
#include "common/log.h"

namespace tandem::worker {
namespace {

// llama.cpp rounds a cache's length to a multiple of this.
constexpr uint32_t kContextPadding = 256;
// Its default for the tokens in one pass; larger passes take more memory and run no faster.
constexpr uint32_t kMaxPassTokens = 512;

// What llama_decode makes of GGML_STATUS_FAILED: a backend could not compute the graph. The other
// codes are about the batch, the KV's room or memory.
constexpr int32_t kComputeFailed = -3;

// All that a backend is made of. Each member may refer to those before it.
struct Parts {
  // On the heap, because llama.cpp keeps its address.
  std::unique_ptr<RankContext> rank;
  LlamaModel model;
  // Null at tp 1.
  std::unique_ptr<Reducer> reducer;
  llama_context_ptr context;
};

class LlamaBackend final : public Backend {
 public:
  LlamaBackend(Parts parts, LlamaKv kv, v1::ModelShare share, const std::string& path)
      : rank_(std::move(parts.rank)),
        model_(std::move(parts.model)),
        path_(path),
        reducer_(std::move(parts.reducer)),
        context_(std::move(parts.context)),
        kv_(std::move(kv)),
        share_(std::move(share)),
        vocabulary_(*model_.weights, path),
        adapters_(model_, *context_, reducer_.get()),
        capacity_(llama_n_batch(context_.get())),
        batch_(llama_batch_init(capacity_, 0, 1)) {}
  LlamaBackend(const LlamaBackend&) = delete;
  LlamaBackend& operator=(const LlamaBackend&) = delete;
  ~LlamaBackend() override { llama_batch_free(batch_); }

  [[nodiscard]] const Vocabulary& vocabulary() const override { return vocabulary_; }

  [[nodiscard]] v1::ModelShare share() const override { return share_; }

  // Forward catches a graph that the reducer does not know, and sampling weights that give NaN.
  Status WarmUp() override {
    const std::array<BatchToken, 1> batch = {BatchToken{.wants_logits = true}};
    TANDEM_RETURN_IF_ERROR(Forward(batch));
    if (rank_->exchange.index() == 0) {
      TANDEM_RETURN_IF_ERROR(Sampler().Pick(Logits(0), {}, 0));
    }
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
    const auto lock = adapters_.Lock();
    const int32_t code = llama_decode(context_.get(), batch_);
    if (code == kComputeFailed) {
      const std::string message = "llama.cpp failed to compute: " + TakeLlamaError();
      rank_->report_device_fault(message);
      return Error{Code::kUnavailable, message};
    }
    if (reducer_) {
      TANDEM_RETURN_IF_ERROR(reducer_->Finish(/*decoded=*/code == 0));
    }
    if (code != 0) {
      return Error{Code::kInternal,
                   fmt::format("llama_decode returned {}: {}", code, TakeLlamaError())};
    }
    return {};
  }

  std::span<const float> Logits(size_t index) override {
    const float* logits = llama_get_logits_ith(context_.get(), index);
    return {logits, logits != nullptr ? static_cast<size_t>(vocabulary_.size()) : 0};
  }

  Result<std::string> ExportKv(uint32_t slot) override { return kv_.Export(slot); }

  Status ImportKv(uint32_t slot, std::string_view kv, uint32_t tokens) override {
    return kv_.Import(slot, kv, tokens);
  }

  void ClearKv(uint32_t slot) override { kv_.Clear(slot); }

  Status CutKv(uint32_t slot, uint32_t tokens) override { return kv_.Cut(slot, tokens); }

  void ScrubKv() override {
    if (const Status scrubbed = kv_.Scrub(); !scrubbed.ok()) {
      rank_->report_device_fault(scrubbed.error().message);
    }
  }

  Result<std::unique_ptr<Adapter>> LoadAdapter(const std::string& path) override {
    return adapters_.Load(path);
  }

  [[nodiscard]] Status CheckCanReload() const override {
    const Status unchanged = CheckIsUnchanged(path_, model_);
    return unchanged.ok() ? unchanged : unchanged.error().Within("cannot reload " + path_);
  }

  void ApplyAdapters(std::span<const ScaledAdapter> adapters) override {
    adapters_.Apply(adapters);
  }

 private:
  std::unique_ptr<RankContext> rank_;
  LlamaModel model_;
  std::string path_;
  std::unique_ptr<Reducer> reducer_;
  llama_context_ptr context_;
  LlamaKv kv_;
  v1::ModelShare share_;
  LlamaVocabulary vocabulary_;
  LlamaAdapters adapters_;
  size_t capacity_;
  llama_batch batch_;
};

Result<std::unique_ptr<Reducer>> MakeReducer(const LlamaModel::Split& split,
                                             const RankContext& rank, ggml_backend_dev_t device) {
  std::unique_ptr<ExpertParallel> experts;
  if (split.share.experts.count < split.whole.experts) {
    TANDEM_ASSIGN_OR_RETURN(LocalExperts local,
                            LocalExperts::Make(device, rank, split.whole.width));
    experts =
        std::make_unique<ExpertParallel>(rank.exchange, split.whole, split.share, std::move(local));
  }
  return std::make_unique<Reducer>(rank.exchange, split.whole, std::move(experts));
}

uint32_t Padded(uint32_t tokens) {
  return (tokens + kContextPadding - 1) / kContextPadding * kContextPadding;
}

// llama.cpp asks whether to abort after each node that it computes on the CPU.
bool NoteProgressAndGoOn(void* rank) {
  static_cast<RankContext*>(rank)->note_progress();
  return false;
}

Result<llama_context_ptr> MakeContext(llama_model& model, const v1::LoadModel& settings,
                                      RankContext& rank, Reducer* reducer) {
  llama_context_params parameters = llama_context_default_params();
  parameters.kv_unified = settings.kv_cache_tokens() > 0;
  parameters.n_ctx = parameters.kv_unified ? Padded(settings.kv_cache_tokens())
                                           : Padded(settings.max_seq_len()) * settings.slots();
  parameters.n_seq_max = settings.slots();
  parameters.n_batch = settings.max_batch_tokens();
  parameters.n_ubatch = std::min(settings.max_batch_tokens(), kMaxPassTokens);
  parameters.n_threads = rank.threads;
  parameters.n_threads_batch = parameters.n_threads;
  parameters.abort_callback = NoteProgressAndGoOn;
  parameters.abort_callback_data = &rank;
  // Never "auto": it decides the KV's layout, on which prefill and decode must agree.
  parameters.flash_attn_type =
      settings.deterministic() ? LLAMA_FLASH_ATTN_TYPE_DISABLED : LLAMA_FLASH_ATTN_TYPE_ENABLED;
  if (reducer != nullptr) {
    parameters.cb_eval = Reducer::OnNode;
    parameters.cb_eval_user_data = reducer;
    // It would copy weights from the host to the device even for a node that the reducer skips.
    parameters.op_offload = false;
  }
  llama_context_ptr context(llama_init_from_model(&model, parameters));
  if (!context) {
    const std::string size = parameters.kv_unified
                                 ? fmt::format("kvCacheTokens {}", settings.kv_cache_tokens())
                                 : fmt::format("maxBatchSize {} times maxSeqLen {}",
                                               settings.slots(), settings.max_seq_len());
    return Error{Code::kResourceExhausted,
                 fmt::format("cannot make KV for {}: {}", size, TakeLlamaError())};
  }
  return context;
}

Result<LlamaKv> MakeKv(const Parts& parts, const v1::LoadModel& settings) {
  LlamaKv kv(*parts.context);
  if (!parts.model.split) {
    return kv;
  }
  const auto& [whole, share] = *parts.model.split;
  const Status divided = kv.DivideByHead({.v_transposed = settings.deterministic(),
                                          .layers = whole.layers,
                                          .head_size = whole.head_size,
                                          .heads = share.kv_heads});
  if (divided.ok()) {
    return kv;
  }
  const std::string problem =
      "the linked llama.cpp stores KV in a layout that cannot be split: " + divided.error().message;
  if (parts.reducer) {
    return Error{Code::kFailedPrecondition, problem + "; use the pinned llama.cpp, or set tp to 1"};
  }
  log::Warn("{}; both roles must have tp 1", problem);
  return kv;
}

v1::ModelShare Describe(const LlamaModel& model, const LlamaKv& kv, ggml_backend_dev_t device) {
  v1::ModelShare share;
  share.set_kv_parts(1);
  share.set_total_kv_parts(1);
  if (model.split && kv.by_head()) {
    share.set_first_kv_part(model.split->share.kv_heads.first);
    share.set_kv_parts(model.split->share.kv_heads.count);
    share.set_total_kv_parts(model.split->whole.kv_heads);
  }
  // A recurrent state has no earlier points, and a sliding window has lost them.
  const llama_model* weights = model.weights.get();
  share.set_can_cut_kv(!llama_model_is_recurrent(weights) && !llama_model_is_hybrid(weights) &&
                       llama_model_n_swa(weights) == 0);
  share.set_weight_bytes(llama_model_size(model.weights.get()));
  share.set_fingerprint(model.fingerprint);
  share.set_device(DescribeDevice(device));
  return share;
}

Result<std::unique_ptr<Backend>> Load(const v1::LoadModel& settings, const RankContext& rank,
                                      ggml_backend_dev_t device) {
  Parts parts{.rank = std::make_unique<RankContext>(rank)};
  TANDEM_ASSIGN_OR_RETURN(parts.model, LoadLlamaModel(settings, rank, device));
  if (parts.model.split && rank.exchange.size() > 1) {
    TANDEM_ASSIGN_OR_RETURN(parts.reducer, MakeReducer(*parts.model.split, rank, device));
  }
  TANDEM_ASSIGN_OR_RETURN(
      parts.context, MakeContext(*parts.model.weights, settings, *parts.rank, parts.reducer.get()));
  TANDEM_ASSIGN_OR_RETURN(LlamaKv kv, MakeKv(parts, settings));
  v1::ModelShare share = Describe(parts.model, kv, device);
  return std::unique_ptr<Backend>(std::make_unique<LlamaBackend>(
      std::move(parts), std::move(kv), std::move(share), settings.path()));
}

}  // namespace

Result<std::unique_ptr<Backend>> LoadLlamaBackend(const v1::LoadModel& settings,
                                                  const RankContext& rank) {
  TANDEM_ASSIGN_OR_RETURN(ggml_backend_dev_t device, StartLlama(settings));
  auto backend = Load(settings, rank, device);
  if (!backend.ok()) {
    return backend.error().Within("cannot load the model " + settings.path());
  }
  return backend;
}

}  // namespace tandem::worker
