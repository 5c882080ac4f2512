#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/exchange/exchange.h"
#include "common/result.h"
#include "proto/rank.pb.h"

namespace tandem::worker {

struct ChatTemplate {
  // Jinja; empty if the model has none.
  std::string source;
  std::string bos_token;
  std::string eos_token;
};

// A model's tokens. It never changes, so any thread may use it.
class Vocabulary {
 public:
  virtual ~Vocabulary() = default;

  [[nodiscard]] virtual int32_t size() const = 0;

  // A Helper that answers {"text": ...} with {"tokens": [...]}. It reads control tokens written in
  // the text, and starts with one BOS if the model wants that.
  [[nodiscard]] virtual std::vector<std::string> tokenizer_command() const = 0;

  // The token's bytes; none for a control token.
  [[nodiscard]] virtual std::string_view Text(int32_t token) const = 0;
  [[nodiscard]] virtual bool EndsGeneration(int32_t token) const = 0;
  [[nodiscard]] virtual ChatTemplate chat_template() const = 0;
};

Status CheckTokenIds(const Vocabulary& vocabulary, std::span<const int32_t> tokens);

struct BatchToken {
  uint32_t slot = 0;
  uint32_t position = 0;
  int32_t token = 0;
  bool wants_logits = false;
};

// A rank's share of a LoRA adapter. Any thread may destroy it, before its backend.
class Adapter {
 public:
  virtual ~Adapter() = default;

  // Of the whole file, not of the share.
  [[nodiscard]] virtual std::string fingerprint() const = 0;
};

struct ScaledAdapter {
  std::shared_ptr<Adapter> adapter;
  float scale = 1;

  bool operator==(const ScaledAdapter&) const = default;
};

// A rank's share of a model, with a fixed number of KV slots. One thread at a time uses it.
class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual const Vocabulary& vocabulary() const = 0;
  [[nodiscard]] virtual v1::ModelShare share() const = 0;

  // Runs once, on the whole group together, when all its ranks have loaded. It pays for the first
  // pass before any client waits for it, and proves that the model computes.
  virtual Status WarmUp() = 0;

  // Adds the tokens to their slots' KV. They are sorted by slot, and each slot's continue from
  // where its KV ends. After an error those slots hold nothing usable. Every rank of the group is
  // given the same batch.
  virtual Status Forward(std::span<const BatchToken> batch) = 0;

  // For the token at `index` in the last batch. Valid until the next Forward. Only the group's root
  // is asked.
  virtual std::span<const float> Logits(size_t index) = 0;

  // Both deal in this rank's parts of the KV; see ModelShare.
  virtual Result<std::string> ExportKv(uint32_t slot) = 0;
  // Fails unless `kv` covers exactly `tokens` tokens.
  virtual Status ImportKv(uint32_t slot, std::string_view kv, uint32_t tokens) = 0;

  virtual void ClearKv(uint32_t slot) = 0;
  // Follows logits that were not finite. Attention may multiply the cells that no slot uses by
  // zero, so a NaN that is left there would spoil later sequences.
  virtual void ScrubKv() {}

  // The rest is optional. The next two may run on another thread, beside any of the above.

  virtual Result<std::unique_ptr<Adapter>> LoadAdapter(const std::string& /*path*/) {
    return Error{Code::kFailedPrecondition, "this worker's backend takes no adapters"};
  }

  // Fails if loading the model again would not give the same one.
  [[nodiscard]] virtual Status CheckCanReload() const { return {}; }

  // Leaves only the KV of the slot's first `tokens`. Only if the share says `can_cut_kv`.
  virtual Status CutKv(uint32_t /*slot*/, uint32_t /*tokens*/) {
    return Error{Code::kFailedPrecondition, "this worker's backend cannot cut KV"};
  }

  // For every Forward until the next call, and they live until then. None comes twice, and no scale
  // is zero. Every rank of the group is given the same.
  virtual void ApplyAdapters(std::span<const ScaledAdapter> /*adapters*/) {}
};

using LoadProgress = std::function<void(float fraction)>;

// What a backend knows of the rank that it runs in. It may keep copies of the functions, and call
// them from any thread.
struct RankContext {
  // Outlives the backend.
  exchange::Exchange& exchange;
  uint32_t threads = 1;
  LoadProgress report;
  // A Forward that neither sums nor calls this for the hang timeout counts as stuck. It costs one
  // atomic addition.
  std::function<void()> note_progress = [] {};
  // For a device that can no longer be trusted. The agent stops every rank on it, and has their
  // requests resumed. The call in hand should then return any error.
  std::function<void(std::string_view message)> report_device_fault = [](std::string_view) {};
};

// kUnavailable blames the machine, such as a missing device. Any other error blames the model.
using BackendLoader =
    std::function<Result<std::unique_ptr<Backend>>(const v1::LoadModel&, const RankContext&)>;

}  // namespace tandem::worker
