#include "e2e/bench/stand_in/device.h"

#include <thread>

namespace tandem::bench {
namespace {

constexpr uint32_t kKvParts = 8;

class StandIn final : public worker::Backend, private worker::Vocabulary {
 public:
  StandIn(const DeviceOptions& options, uint32_t slots, const exchange::Exchange& group)
      : options_(options),
        first_part_(kKvParts * group.index() / group.size()),
        parts_(kKvParts * (group.index() + 1) / group.size() - first_part_),
        lengths_(slots),
        logits_(options.vocabulary) {
    logits_[logits_.size() / 2] = 1;
  }

  [[nodiscard]] const Vocabulary& vocabulary() const override { return *this; }

  [[nodiscard]] v1::ModelShare share() const override {
    v1::ModelShare share;
    share.set_first_kv_part(first_part_);
    share.set_kv_parts(parts_);
    share.set_total_kv_parts(kKvParts);
    share.set_device("a timed stand-in");
    return share;
  }

  Status WarmUp() override { return {}; }

  Status Forward(std::span<const worker::BatchToken> batch) override {
    const TimePoint start = Now();
    options_.note({.start = start, .idle = start - last_end_, .tokens = batch.size()});
    for (const worker::BatchToken& token : batch) {
      lengths_[token.slot] = token.position + 1;
    }
    const TimePoint end = start + options_.step;
    if (!options_.spins) {
      std::this_thread::sleep_until(end);
    }
    while ((last_end_ = Now()) < end) {
    }
    return {};
  }

  std::span<const float> Logits(size_t /*index*/) override { return logits_; }

  Result<std::string> ExportKv(uint32_t slot) override {
    return std::string(KvBytes(lengths_[slot]), 'k');
  }

  Status ImportKv(uint32_t /*slot*/, std::string_view kv, uint32_t tokens) override {
    if (kv.size() != KvBytes(tokens)) {
      return Error{Code::kDataLoss, "the KV does not have the prompt's length"};
    }
    memory_.assign(kv);
    return {};
  }

  void ClearKv(uint32_t slot) override { lengths_[slot] = 0; }

 private:
  [[nodiscard]] int32_t size() const override { return options_.vocabulary; }
  [[nodiscard]] std::vector<std::string> tokenizer_command() const override {
    return {"/proc/self/exe", "tokenize"};
  }
  [[nodiscard]] std::string_view Text(int32_t /*token*/) const override { return " word"; }
  [[nodiscard]] bool EndsGeneration(int32_t /*token*/) const override { return false; }
  [[nodiscard]] worker::ChatTemplate chat_template() const override { return {}; }

  [[nodiscard]] size_t KvBytes(uint32_t tokens) const {
    return tokens * options_.kv_bytes_per_token / kKvParts * parts_;
  }

  const DeviceOptions options_;
  const uint32_t first_part_;
  const uint32_t parts_;
  std::vector<uint32_t> lengths_;
  std::vector<float> logits_;
  std::string memory_;
  TimePoint last_end_ = Now();
};

}  // namespace

std::unique_ptr<worker::Backend> MakeStandIn(const DeviceOptions& options, uint32_t slots,
                                             const exchange::Exchange& group) {
  return std::make_unique<StandIn>(options, slots, group);
}

worker::BackendLoader StandInLoader(const DeviceOptions& options) {
  return [options](const v1::LoadModel& settings, const worker::RankContext& rank) {
    return MakeStandIn(options, settings.slots(), rank.exchange);
  };
}

}  // namespace tandem::bench
