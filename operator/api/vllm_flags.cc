#include "operator/api/vllm_flags.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <nlohmann/json.hpp>
#include <string_view>

#include "operator/api/names.h"
#include "operator/api/overlay.h"

namespace tandem::api::vllm {
namespace {

using nlohmann::json;

constexpr Range kMaxBatchSizeRange = {1, 4096};
constexpr std::size_t kMaxFlags = 128;
constexpr std::size_t kMaxValueLength = 32768;

struct Refusal {
  // A name, or with a final dash the beginning of several.
  std::string_view flag;
  std::string_view reason;
};

constexpr std::string_view kByLayout = "follows from parallelism and podsPerReplica";
constexpr std::string_view kByAgent = "would keep the agent from reaching the server";

constexpr std::array kRefusals = {
    Refusal{"model", "follows from spec.model"},
    Refusal{"served-model-name", "follows from spec.model.name"},
    Refusal{"max-model-len", "follows from spec.maxSeqLen"},
    Refusal{"kv-transfer-config", "follows from the scene's vllm.kvTransfer"},
    Refusal{"tensor-parallel-size", kByLayout},
    Refusal{"pipeline-parallel-size", kByLayout},
    Refusal{"prefill-context-parallel-size", kByLayout},
    Refusal{"data-parallel-", kByLayout},
    Refusal{"enable-expert-parallel", kByLayout},
    Refusal{"distributed-executor-backend", kByLayout},
    Refusal{"headless", kByLayout},
    Refusal{"nnodes", kByLayout},
    Refusal{"node-rank", kByLayout},
    Refusal{"master-", kByLayout},
    Refusal{"host", kByAgent},
    Refusal{"port", kByAgent},
    Refusal{"uds", kByAgent},
    Refusal{"grpc", kByAgent},
    Refusal{"api-key", kByAgent},
    Refusal{"ssl-", kByAgent},
    Refusal{"disable-log-stats", "concerns the metrics by which the agent judges progress"},
    Refusal{"config", "would set flags that Tandem cannot check"},
};

std::string_view WhyRefused(std::string_view name) {
  const auto* found = std::ranges::find_if(kRefusals, [&](const Refusal& refusal) {
    return refusal.flag.ends_with('-') ? name.starts_with(refusal.flag) : name == refusal.flag;
  });
  return found == kRefusals.end() ? "" : found->reason;
}

// Such as max-num-seqs, from --max_num_seqs or maxNumSeqs.
std::string Respelt(std::string_view name) {
  std::string flag;
  for (const unsigned char letter : name) {
    const bool begins_word = std::isupper(letter) != 0 || std::isalnum(letter) == 0;
    if (begins_word && !flag.empty() && flag.back() != '-') {
      flag += '-';
    }
    if (std::isalnum(letter) != 0) {
      flag += static_cast<char>(std::tolower(letter));
    }
  }
  return flag;
}

bool IsFlagName(std::string_view name) {
  return !name.empty() && name == Respelt(name);
}

std::string Word(const json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

// Empty if nothing is wrong with it.
std::string NameMistake(const std::string& name) {
  if (!IsFlagName(name)) {
    return "is not a flag of vLLM; write lower-case words with '-' between them, such as " +
           Quote(Respelt(name).empty() ? kMaxBatchSizeFlag : Respelt(name));
  }
  if (name.starts_with("no-")) {
    return fmt::format("is the negation of a flag; set {} to false", Quote(name.substr(3)));
  }
  const std::string_view reason = WhyRefused(name);
  return reason.empty() ? "" : fmt::format("{}; remove it", reason);
}

// An entry is a word of its own, which must not pass for a flag.
bool IsListOfValues(const json& list) {
  return !list.empty() && std::all_of(list.begin(), list.end(), [](const json& entry) {
    const std::string word = Word(entry);
    return !entry.is_null() && !word.starts_with('-') && word.find('\0') == std::string::npos;
  });
}

bool CheckValue(Fields& config, const std::string& name, const json& value) {
  if (name == kMaxBatchSizeFlag) {
    return config.Integer(name, kMaxBatchSizeRange).has_value();
  }
  if (value.is_array() && !IsListOfValues(value)) {
    config.Fail(name, "must list one value or more, and none that begins with '-'");
    return false;
  }
  return !value.is_string() || config.Text(name, kMaxValueLength).has_value();
}

}  // namespace

void AcceptFlagNames(Fields& config) {
  for (const auto& item : config.Json().items()) {
    if (IsFlagName(item.key())) {
      config.Ignore(item.key());
    }
  }
}

void MergeFlags(Fields& config, json& flags) {
  std::size_t count = 0;
  for (const auto& item : config.Json().items()) {
    const std::string& name = item.key();
    config.Ignore(name);
    if (item.value().is_null()) {
      continue;
    }
    if (++count == kMaxFlags + 1) {
      config.Fail(name, fmt::format("is one flag too many; keep them to {}", kMaxFlags));
    } else if (const std::string mistake = NameMistake(name); !mistake.empty()) {
      config.Fail(name, mistake);
    } else if (CheckValue(config, name, item.value())) {
      Overlay(flags[name], WithoutNulls(item.value()));
      if (Word(flags[name]).empty()) {
        flags.erase(name);
      }
    }
  }
}

std::vector<std::string> FlagWords(const json& flags) {
  std::vector<std::string> words;
  for (const auto& item : flags.items()) {
    const json& value = item.value();
    if (value.is_boolean()) {
      words.push_back((value == true ? "--" : "--no-") + item.key());
    } else if (value.is_array()) {
      words.push_back("--" + item.key());
      std::transform(value.begin(), value.end(), std::back_inserter(words), Word);
    } else {
      words.push_back(fmt::format("--{}={}", item.key(), Word(value)));
    }
  }
  return words;
}

}  // namespace tandem::api::vllm
