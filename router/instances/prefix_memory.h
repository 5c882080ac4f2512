#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "proto/generation.pb.h"
#include "router/instances/balance.h"

namespace tandem::router {

// A prompt as hashes of ever longer starts of it. Prompts that start alike have the same first
// ones.
struct PrefixKeys {
  static PrefixKeys Of(std::string_view model, const v1::Prompt& prompt);

  std::vector<uint64_t> hashes;
  // The index of the first that covers enough of the prompt to be worth an uneven load.
  size_t first_useful = 0;
};

// Which prefill of each revision this router last sent each start of a prompt to. It is a guess at
// what they hold: a wrong one costs only the time to compute the prompt.
class PrefixMemory {
 public:
  static constexpr size_t kMaxKeys = 1 << 16;

  void Note(const PrefixKeys& keys, const std::shared_ptr<Instance>& prefill);

  // The candidate that was sent the longest useful start. Null for none. There is at least one, and
  // all have the same revision.
  [[nodiscard]] std::shared_ptr<Instance> HolderOf(const PrefixKeys& keys,
                                                   const Candidates& candidates) const;

 private:
  using Holders = std::unordered_map<uint64_t, std::weak_ptr<Instance>>;

  // When the first is half full it becomes the second, so what is not used again is forgotten.
  Holders recent_;
  Holders older_;
};

}  // namespace tandem::router
