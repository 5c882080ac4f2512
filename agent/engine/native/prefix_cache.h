#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "agent/engine/native/admission.h"

namespace tandem::agent {

// Knows which recent prompts' KV a group's ranks still keep, and decides what they forget. It holds
// only tokens. No I/O, clock or lock.
class PrefixCache {
 public:
  // Less is quicker to compute than to look after.
  static constexpr size_t kMinTokens = 32;
  static constexpr size_t kMaxEntries = 256;

  struct Limits {
    // Of all the prompts together. Zero keeps none.
    uint64_t tokens = 0;
    // A prompt's KV is loaded whole and then cut. Where slots share their room, it must therefore
    // be no longer than the prompt that reuses it.
    bool fits_within_prompt = false;
  };

  struct Match {
    SequenceId sequence = 0;
    // The tokens that its KV covers, and how many of those the new prompt starts with.
    uint32_t length = 0;
    uint32_t common = 0;
  };

  explicit PrefixCache(const Limits& limits) : limits_(limits) {}

  // `weights` stands for all but the tokens that the KV depends on. The prompt's last token is
  // never part of a match, since its logits are needed.
  [[nodiscard]] std::optional<Match> Find(const std::string& weights,
                                          std::span<const int32_t> tokens) const;

  // Makes it the last to be forgotten.
  void Touch(SequenceId sequence);

  // Whether the ranks are to keep this prompt's KV.
  bool Offer(SequenceId sequence, std::string weights, std::vector<int32_t> tokens);
  void Forget(SequenceId sequence);

  // Those that were kept, and have been forgotten since the last call.
  std::vector<SequenceId> TakeForgotten();
  [[nodiscard]] bool has_forgotten() const { return !forgotten_.empty(); }

 private:
  struct Entry {
    SequenceId sequence;
    std::string weights;
    std::vector<int32_t> tokens;
  };
  using Entries = std::list<Entry>;

  Entries::iterator Erase(Entries::iterator entry);

  const Limits limits_;
  // The most recently used first.
  Entries entries_;
  uint64_t tokens_ = 0;
  std::vector<SequenceId> forgotten_;
};

}  // namespace tandem::agent
