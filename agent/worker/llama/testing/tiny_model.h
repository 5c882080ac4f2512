#pragma once

#include <fmt/core.h>
#include <ggml-cpp.h>
#include <llama.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "common/unique_fd.h"

namespace tandem::worker {

// A GGUF in memory with seeded weights, three KV heads and tied embeddings. Each token uses two of
// the experts, if there are any.
class TinyModel {
 public:
  static constexpr uint32_t kLayers = 2;
  static constexpr uint32_t kTokens = 259;

  explicit TinyModel(uint32_t experts = 0) {
    AddHyperparameters(experts);
    AddTokenizer();
    AddTensor("token_embd", kWidth, kTokens);
    AddTensor("output_norm", kWidth, 1);
    for (uint32_t layer = 0; layer < kLayers; ++layer) {
      AddLayer(fmt::format("blk.{}.", layer), experts);
    }
    Write();
  }

  // Changes take effect at the next Write.
  gguf_context* header() { return header_.get(); }
  void Write() { gguf_write_to_file(header_.get(), path().c_str(), /*only_meta=*/false); }

  [[nodiscard]] std::string path() const { return fmt::format("/proc/self/fd/{}", file_.get()); }

 private:
  static constexpr uint32_t kWidth = 48;
  static constexpr uint32_t kFeedForward = 50;

  void AddHyperparameters(uint32_t experts) {
    gguf_context* header = header_.get();
    gguf_set_val_str(header, "general.architecture", "llama");
    gguf_set_val_u32(header, "llama.context_length", 256);
    gguf_set_val_u32(header, "llama.embedding_length", kWidth);
    gguf_set_val_u32(header, "llama.block_count", kLayers);
    gguf_set_val_u32(header, "llama.feed_forward_length", kFeedForward);
    gguf_set_val_u32(header, "llama.attention.head_count", 6);
    gguf_set_val_u32(header, "llama.attention.head_count_kv", 3);
    gguf_set_val_f32(header, "llama.attention.layer_norm_rms_epsilon", 1e-5F);
    gguf_set_val_u32(header, "llama.expert_count", experts);
    gguf_set_val_u32(header, "llama.expert_used_count", std::min(experts, 2U));
  }

  void AddTokenizer() {
    std::vector<std::string> tokens = {"<unk>", "<s>", "</s>"};
    for (int byte = 0; byte < 256; ++byte) {
      tokens.push_back(fmt::format("<0x{:02X}>", byte));
    }
    std::vector<const char*> texts;
    texts.reserve(tokens.size());
    for (const std::string& token : tokens) {
      texts.push_back(token.c_str());
    }
    std::vector<int32_t> types(tokens.size(), LLAMA_TOKEN_TYPE_BYTE);
    std::fill_n(types.begin(), 3, LLAMA_TOKEN_TYPE_CONTROL);
    gguf_set_arr_data(header_.get(), "tokenizer.ggml.token_type", GGUF_TYPE_INT32, types.data(),
                      types.size());
    gguf_set_val_str(header_.get(), "tokenizer.ggml.model", "llama");
    gguf_set_arr_str(header_.get(), "tokenizer.ggml.tokens", texts.data(), texts.size());
  }

  void AddLayer(const std::string& prefix, uint32_t experts) {
    AddTensor(prefix + "attn_norm", kWidth, 1);
    AddTensor(prefix + "attn_q", kWidth, kWidth);
    AddTensor(prefix + "attn_k", kWidth, kWidth / 2);
    AddTensor(prefix + "attn_v", kWidth, kWidth / 2);
    AddTensor(prefix + "attn_output", kWidth, kWidth);
    AddTensor(prefix + "ffn_norm", kWidth, 1);
    if (experts > 0) {
      AddTensor(prefix + "ffn_gate_inp", kWidth, experts);
    }
    const std::string suffix = experts > 0 ? "_exps" : "";
    AddTensor(prefix + "ffn_gate" + suffix, kWidth, kFeedForward, std::max(experts, 1U));
    AddTensor(prefix + "ffn_up" + suffix, kWidth, kFeedForward, std::max(experts, 1U));
    AddTensor(prefix + "ffn_down" + suffix, kFeedForward, kWidth, std::max(experts, 1U));
  }

  void AddTensor(const std::string& name, int64_t columns, int64_t rows, int64_t experts = 1) {
    ggml_tensor* tensor = ggml_new_tensor_3d(memory_.get(), GGML_TYPE_F32, columns, rows, experts);
    const bool is_norm = rows == 1;
    std::normal_distribution<float> weight(is_norm ? 1 : 0, 1 / std::sqrt(columns));
    std::generate_n(ggml_get_data_f32(tensor), ggml_nelements(tensor),
                    [&] { return weight(random_); });
    gguf_add_tensor(header_.get(), ggml_set_name(tensor, (name + ".weight").c_str()));
  }

  UniqueFd file_{memfd_create("model", MFD_CLOEXEC)};
  std::mt19937 random_{1};
  ggml_context_ptr memory_{ggml_init({.mem_size = 1 << 20})};
  gguf_context_ptr header_{gguf_init_empty()};
};

}  // namespace tandem::worker
