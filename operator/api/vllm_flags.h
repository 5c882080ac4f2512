#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "operator/api/fields.h"

// A role's `config` for vLLM: the flags of `vllm serve`, by name and without the dashes. Which
// flags exist depends on the image, so only their form is checked.
namespace tandem::api::vllm {

// The agent admits requests by it, so every role has it.
inline constexpr const char* kMaxBatchSizeFlag = "max-num-seqs";

// Counts each key that could name a flag as known.
void AcceptFlagNames(Fields& config);

// Lays the well-formed flags of `config` over `flags`, and reports the rest. "" removes a flag.
void MergeFlags(Fields& config, nlohmann::json& flags);

// --NAME=VALUE, with a mapping as JSON. True gives --NAME, false --no-NAME, and a list --NAME and
// then a word for each entry.
std::vector<std::string> FlagWords(const nlohmann::json& flags);

}  // namespace tandem::api::vllm
