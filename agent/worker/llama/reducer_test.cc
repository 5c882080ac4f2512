#include "agent/worker/llama/reducer.h"

#include <ggml-cpp.h>
#include <gmock/gmock.h>

#include "agent/exchange/testing/group.h"

namespace tandem::worker {
namespace {

using testing::HasSubstr;

// Shows a reducer the products of a one-layer pass, as a llama.cpp with those names would.
Status RunPass(std::initializer_list<const char*> weight_names, int64_t width) {
  exchange::Group group(1);
  Reducer reducer(group[0], {.width = 4, .layers = 1}, nullptr);
  const ggml_context_ptr memory(ggml_init({.mem_size = 1 << 16, .no_alloc = true}));
  std::vector<ggml_tensor*> nodes;
  for (const char* name : weight_names) {
    ggml_tensor* weight = ggml_new_tensor_2d(memory.get(), GGML_TYPE_F32, width, width);
    nodes.push_back(ggml_mul_mat(memory.get(), ggml_set_name(weight, name), weight));
  }
  const ggml_backend_buffer_ptr buffer(
      ggml_backend_alloc_ctx_tensors_from_buft(memory.get(), ggml_backend_cpu_buffer_type()));
  for (ggml_tensor* node : nodes) {
    if (Reducer::OnNode(node, /*before_computing=*/true, &reducer)) {
      Reducer::OnNode(node, /*before_computing=*/false, &reducer);
    }
  }
  return reducer.Finish(/*decoded=*/true);
}

TEST(Reducer, RefusesAGraphThatItDoesNotKnow) {
  EXPECT_TRUE(RunPass({"blk.0.attn_output.weight", "blk.0.ffn_down.weight"}, 4).ok());
  EXPECT_THAT(RunPass({"blk.0.attn_output.weight", "blk.0.mlp_down.weight"}, 4).error().message,
              HasSubstr("has 1 nodes to sum instead of 2"));
  EXPECT_THAT(RunPass({"other"}, 4).error().message, HasSubstr("has 0 nodes to sum instead of 2"));
  EXPECT_THAT(RunPass({"blk.0.attn_output.weight", "blk.0.ffn_down.weight"}, 8).error().message,
              HasSubstr("is not rows of 4 floats"));
}

}  // namespace
}  // namespace tandem::worker
