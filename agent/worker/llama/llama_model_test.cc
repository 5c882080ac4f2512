#include "agent/worker/llama/llama_model.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "agent/exchange/testing/group.h"
#include "agent/worker/llama/llama_device.h"
#include "agent/worker/llama/testing/tiny_model.h"

namespace tandem::worker {
namespace {

using testing::HasSubstr;

// The error of a group's last rank, or "loaded".
std::string Load(
    const TinyModel& model, uint32_t tp, const LoadProgress& report = [](float /*fraction*/) {}) {
  v1::LoadModel settings;
  settings.set_path(model.path());
  settings.set_deterministic(true);
  exchange::Group group(tp);
  const Result<LlamaModel> loaded =
      LoadLlamaModel(settings, {group[tp - 1], 1, report}, StartLlama(settings).value());
  return loaded.ok() ? "loaded" : loaded.error().message;
}

TEST(LoadLlamaModel, RefusesAFileThatIsCutShort) {
  const TinyModel model;
  std::filesystem::resize_file(model.path(), std::filesystem::file_size(model.path()) - 100);
  EXPECT_THAT(Load(model, 2), HasSubstr("incomplete: its tensor blk.1.ffn_down.weight ends at"));
  std::filesystem::resize_file(model.path(), 200);
  EXPECT_THAT(Load(model, 2), HasSubstr("exceeds remaining file size"));
}

TEST(LoadLlamaModel, NoticesAFileThatShrinksWhileItLoads) {
  const TinyModel model(/*experts=*/8);
  const auto shrink = [&](float /*fraction*/) { std::filesystem::resize_file(model.path(), 0); };
  EXPECT_EQ(Load(model, 2, shrink), "it became shorter while it was read");
}

TEST(LoadLlamaModel, RefusesToSplitOneOfSeveralFiles) {
  TinyModel model;
  gguf_set_val_u16(model.header(), "split.count", 3);
  model.Write();
  EXPECT_THAT(Load(model, 2), HasSubstr("one of 3 files of a multi-file GGUF"));
}

TEST(LoadLlamaModel, LoadsAtTp1WhatItCannotSplit) {
  TinyModel model;
  const std::vector<uint32_t> heads(TinyModel::kLayers, 3);
  gguf_set_arr_data(model.header(), "llama.attention.head_count_kv", GGUF_TYPE_UINT32, heads.data(),
                    heads.size());
  model.Write();
  EXPECT_EQ(Load(model, 1), "loaded");
  EXPECT_EQ(Load(model, 2),
            "its llama.attention.head_count_kv is not one number for all layers; set tp to 1");
}

}  // namespace
}  // namespace tandem::worker
