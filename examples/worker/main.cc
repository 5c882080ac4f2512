// A custom rank program. Its "model" continues a text with the letter that the sum of all the bytes
// so far picks, so every answer depends on the whole KV and on every rank.

#include <array>
#include <iostream>
#include <nlohmann/json.hpp>
#include <numeric>

#include "agent/worker/rank.h"
#include "common/exit_code.h"

namespace tandem::worker {
namespace {

constexpr int32_t kTokens = 256;
constexpr int kLetters = 26;
// The KV has a part for each bit of a byte, as a transformer's has one for each head. Prefill and
// decode may divide the parts differently.
constexpr uint32_t kBits = 8;

class ByteVocabulary final : public Vocabulary {
 public:
  ByteVocabulary() { std::iota(bytes_.begin(), bytes_.end(), 0); }

  [[nodiscard]] int32_t size() const override { return kTokens; }
  [[nodiscard]] std::vector<std::string> tokenizer_command() const override {
    return {"/proc/self/exe", "tokenize"};
  }
  [[nodiscard]] std::string_view Text(int32_t token) const override { return {&bytes_[token], 1}; }
  [[nodiscard]] bool EndsGeneration(int32_t /*token*/) const override { return false; }
  [[nodiscard]] ChatTemplate chat_template() const override { return {}; }

 private:
  std::array<char, kTokens> bytes_;
};

class ChecksumBackend final : public Backend {
 public:
  ChecksumBackend(uint32_t slots, exchange::Exchange& exchange)
      : exchange_(exchange),
        first_bit_(kBits * exchange.index() / exchange.size()),
        bits_(kBits * (exchange.index() + 1) / exchange.size() - first_bit_),
        kv_(slots, std::vector<std::string>(bits_)) {}

  [[nodiscard]] const Vocabulary& vocabulary() const override { return vocabulary_; }

  [[nodiscard]] v1::ModelShare share() const override {
    v1::ModelShare share;
    share.set_first_kv_part(first_bit_);
    share.set_kv_parts(bits_);
    share.set_total_kv_parts(kBits);
    share.set_device("CPU");
    return share;
  }

  Status WarmUp() override { return Forward({}); }

  Status Forward(std::span<const BatchToken> batch) override {
    sums_.assign(batch.size(), 0);
    for (size_t index = 0; index < batch.size(); ++index) {
      const BatchToken& token = batch[index];
      for (uint32_t bit = first_bit_; bit < first_bit_ + bits_; ++bit) {
        std::string& part = kv_[token.slot][bit - first_bit_];
        part += static_cast<char>((token.token >> bit) % 2);
        if (token.wants_logits) {
          sums_[index] += (std::accumulate(part.begin(), part.end(), 0) << bit) % kLetters;
        }
      }
    }
    return exchange_.Sum({.name = "checksums", .values = sums_});
  }

  std::span<const float> Logits(size_t index) override {
    logits_.fill(0);
    logits_['a' + static_cast<int>(sums_[index]) % kLetters] = 100;
    return logits_;
  }

  Result<std::string> ExportKv(uint32_t slot) override {
    return std::accumulate(kv_[slot].begin(), kv_[slot].end(), std::string());
  }

  Status ImportKv(uint32_t slot, std::string_view kv, uint32_t tokens) override {
    if (kv.size() != size_t{bits_} * tokens) {
      return Error{Code::kDataLoss, "the KV does not have the prompt's length"};
    }
    for (size_t part = 0; part < bits_; ++part) {
      kv_[slot][part] = kv.substr(part * tokens, tokens);
    }
    return {};
  }

  void ClearKv(uint32_t slot) override { kv_[slot].assign(bits_, ""); }

 private:
  exchange::Exchange& exchange_;
  uint32_t first_bit_;
  uint32_t bits_;
  ByteVocabulary vocabulary_;
  // For each slot and each of this rank's bits, one byte for each token.
  std::vector<std::vector<std::string>> kv_;
  std::vector<float> sums_;
  std::array<float, kTokens> logits_{};
};

Result<std::unique_ptr<Backend>> Load(const v1::LoadModel& settings, const RankContext& rank) {
  if (rank.exchange.size() > kBits) {
    return Error{Code::kInvalidArgument, "the 8 bits of a byte cannot be split over more ranks"};
  }
  return {std::make_unique<ChecksumBackend>(settings.slots(), rank.exchange)};
}

Status ServeTokenizer() {
  for (std::string line; std::getline(std::cin, line);) {
    const std::string text = nlohmann::json::parse(line).at("text");
    const std::vector<uint8_t> tokens(text.begin(), text.end());
    std::cout << nlohmann::json{{"tokens", tokens}} << '\n' << std::flush;
  }
  return {};
}

}  // namespace
}  // namespace tandem::worker

int main(int argc, char** argv) {
  const bool tokenizes = argc > 1 && std::string_view(argv[1]) == "tokenize";
  const tandem::Status status = tokenizes ? tandem::worker::ServeTokenizer()
                                          : tandem::worker::ServeRank(tandem::worker::Load);
  if (!status.ok()) {
    std::cerr << status.error().message << '\n';
    return tandem::kExitFailure;
  }
  return tandem::kExitOk;
}
