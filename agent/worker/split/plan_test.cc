#include "agent/worker/split/plan.h"

#include <gmock/gmock.h>

#include <map>
#include <numeric>
#include <random>

namespace tandem::worker::split {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::Not;

// Adds one layer's tensors. Their matrices take one byte for each block of `block` columns.
ModelShape WithTensors(ModelShape model, uint64_t block = 1) {
  const uint64_t width = model.width;
  const uint64_t queries = model.heads * model.head_size;
  const uint64_t keys = model.kv_heads * model.head_size;
  const uint64_t experts = std::max(model.experts, 1U);
  const std::string suffix = model.experts > 0 ? "_exps.weight" : ".weight";
  model.layers = 1;
  model.tensors = {{"token_embd.weight", {width, 5, 1}, block, 1},
                   {"blk.0.attn_q.weight", {width, queries, 1}, block, 1},
                   {"blk.0.attn_k.weight", {width, keys, 1}, block, 1},
                   {"blk.0.attn_v.bias", {keys, 1, 1}, 1, 1},
                   {"blk.0.attn_output.weight", {queries, width, 1}, block, 1},
                   {"blk.0.ffn_up" + suffix, {width, model.feed_forward, experts}, block, 1},
                   {"blk.0.ffn_down" + suffix, {model.feed_forward, width, experts}, block, 1},
                   {"output.weight", {width, 5, 1}, block, 1}};
  return model;
}

ModelShape SmolLm() {
  return {.width = 576, .heads = 9, .kv_heads = 3, .head_size = 64, .feed_forward = 1536};
}

ModelShape Mixture() {
  return {.width = 64,
          .heads = 8,
          .kv_heads = 8,
          .head_size = 32,
          .feed_forward = 96,
          .experts = 5,
          .experts_used = 2};
}

std::vector<Range> OnEachRank(const ModelShape& model, Layout layout, Range RankShare::*range) {
  std::vector<Range> ranges;
  ranges.reserve(layout.tp);
  for (uint32_t place = 0; place < layout.tp; ++place) {
    ranges.push_back(PlanShare(model, layout, place).value().*range);
  }
  return ranges;
}

std::string RefusalOf(const ModelShape& model, Layout layout) {
  const Result<RankShare> share = PlanShare(model, layout, 0);
  return share.ok() ? "accepted" : share.error().message;
}

TEST(PlanShare, KeepsQueryHeadsWithTheirKvHead) {
  const ModelShape model = WithTensors(SmolLm());
  EXPECT_THAT(OnEachRank(model, {.tp = 2}, &RankShare::kv_heads),
              ElementsAre(Range{0, 1}, Range{1, 2}));
  EXPECT_THAT(OnEachRank(model, {.tp = 2}, &RankShare::heads),
              ElementsAre(Range{0, 3}, Range{3, 6}));
  EXPECT_THAT(OnEachRank(model, {.tp = 2}, &RankShare::feed_forward),
              ElementsAre(Range{0, 768}, Range{768, 768}));
}

TEST(PlanShare, CutsEachExpertAmongTheRanksOfItsPart) {
  const ModelShape model = WithTensors(Mixture(), 32);
  EXPECT_THAT(OnEachRank(model, {4, 2}, &RankShare::experts),
              ElementsAre(Range{0, 2}, Range{0, 2}, Range{2, 3}, Range{2, 3}));
  EXPECT_THAT(OnEachRank(model, {4, 2}, &RankShare::feed_forward),
              ElementsAre(Range{0, 32}, Range{32, 64}, Range{0, 32}, Range{32, 64}));
}

TEST(PlanShare, GivesTheOutputHeadToTheRootAlone) {
  const ModelShape model = WithTensors(SmolLm());
  const auto has_head =
      Contains(Field(&TensorCut::whole, Field(&TensorShape::name, "output.weight")));
  EXPECT_THAT(PlanShare(model, {.tp = 2}, 0)->tensors, has_head);
  EXPECT_THAT(PlanShare(model, {.tp = 2}, 1)->tensors, Not(has_head));
}

TEST(PlanShare, RefusesWithTheArithmeticAndWhatWouldWork) {
  const ModelShape dense = WithTensors(SmolLm());
  EXPECT_EQ(RefusalOf(dense, {4, 1}),
            "tp 4 needs a KV head for each rank, and the model has 3; set tp to at most 3");
  EXPECT_EQ(RefusalOf(dense, {2, 2}),
            "ep 2 needs an expert for each part, and the model has 0; set ep to 1");

  const ModelShape mixture = WithTensors(Mixture(), 32);
  EXPECT_EQ(RefusalOf(mixture, {6, 4}), "ep 4 does not divide tp 6; set ep to 2 or 3");
  EXPECT_EQ(RefusalOf(mixture, {8, 8}),
            "ep 8 needs an expert for each part, and the model has 5; set ep to 4");
  EXPECT_EQ(RefusalOf(mixture, {4, 1}),
            "tp 4 / ep 1 needs 4 blocks of feed-forward columns, and the model has 96 / 32 = 3; "
            "set ep to 2 or 4");

  ModelShape narrow = Mixture();
  narrow.head_size = 8;
  EXPECT_EQ(RefusalOf(WithTensors(narrow, 32), {3, 1}),
            "tp 3 needs 3 groups of KV heads, and the model has 8 / 4 = 2, because a KV head has 8 "
            "columns of attn_output, which is quantised in blocks of 32; set tp to at most 2");
}

TEST(PlanShare, RefusesATensorThatItDoesNotKnow) {
  ModelShape model = WithTensors(SmolLm());
  model.tensors.push_back({"blk.0.attn_sinks.weight", {9, 1, 1}});
  EXPECT_THAT(RefusalOf(model, {2, 1}), HasSubstr("no rule to split its tensor blk.0.attn_sinks"));
}

TEST(PlanShare, RefusesMetadataThatDoesNotFitTheTensors) {
  ModelShape model = WithTensors(SmolLm());
  model.feed_forward = 1024;
  EXPECT_THAT(RefusalOf(model, {2, 1}),
              HasSubstr("ffn_up.weight is 576 x 1536 x 1, but its metadata makes that 576 x 1024"));
  for (const uint32_t kv_heads : {0, 2}) {
    model.kv_heads = kv_heads;
    EXPECT_THAT(RefusalOf(model, {2, 1}), HasSubstr("do not make a model"));
  }
  ModelShape mixture = WithTensors(Mixture());
  mixture.experts_used = 6;
  EXPECT_EQ(RefusalOf(mixture, {2, 2}), "it uses 6 of 5 experts");
}

// The offset in the whole tensor of each byte of the cut, by way of Locate.
std::vector<uint64_t> Located(const TensorCut& cut) {
  std::vector<uint64_t> offsets;
  while (offsets.size() < cut.bytes()) {
    const Range run = cut.Locate(offsets.size());
    for (uint64_t offset = run.first; offset < run.end(); ++offset) {
      offsets.push_back(offset);
    }
  }
  return offsets;
}

TEST(TensorCut, LocatesItsBoxInTheWholeTensor) {
  TensorCut cut = {.whole = {.size = {12, 3, 2}, .block_columns = 4, .block_bytes = 2},
                   .kept = {{{4, 8}, {1, 2}, {1, 1}}}};
  EXPECT_THAT(Located(cut), ElementsAre(26, 27, 28, 29, 32, 33, 34, 35));
  EXPECT_EQ(cut.Locate(5), (Range{33, 3}));
  cut.kept[0] = {0, 12};
  EXPECT_EQ(cut.Locate(1), (Range{25, 11}));
}

void ExpectEachByteHeldOnce(const ModelShape& model, Layout layout) {
  std::map<std::string, std::vector<int>> holders;
  uint64_t next_kv_head = 0;
  for (uint32_t place = 0; place < layout.tp; ++place) {
    const RankShare share = PlanShare(model, layout, place).value();
    EXPECT_EQ(share.kv_heads.first, next_kv_head);
    next_kv_head = share.kv_heads.end();
    for (const TensorCut& cut : share.tensors) {
      const TensorShape& whole = cut.whole;
      EXPECT_GT(cut.bytes(), 0);
      EXPECT_EQ(cut.kept[0].first % whole.block_columns, 0);
      EXPECT_EQ(cut.kept[0].count % whole.block_columns, 0);
      std::vector<int>& counts = holders[whole.name];
      counts.resize(whole.size[0] / whole.block_columns * whole.size[1] * whole.size[2]);
      for (const uint64_t offset : Located(cut)) {
        ++counts.at(offset);
      }
    }
  }
  for (const auto& [name, counts] : holders) {
    EXPECT_THAT(counts, Each(name == "token_embd.weight" ? layout.tp : 1)) << name;
  }
}

TEST(PlanShare, DividesRandomModelsExactlyOrAdvisesALayoutThatWorks) {
  std::mt19937 random(1);
  const auto up_to = [&](uint32_t most) { return static_cast<uint32_t>(random() % most) + 1; };
  int divided = 0;
  for (int round = 0; round < 400; ++round) {
    SCOPED_TRACE(round);
    ModelShape model = {.width = 4, .kv_heads = up_to(8), .head_size = up_to(4)};
    model.heads = model.kv_heads * up_to(3);
    const uint32_t block = std::gcd(4U, model.heads * model.head_size);
    model.feed_forward = block * up_to(round % 2 == 0 ? 6 : 64);
    model.experts = up_to(7) - 1;
    model.experts_used = std::min(model.experts, 2U);
    model = WithTensors(model, block);
    Layout layout = {.ep = up_to(3)};
    layout.tp = layout.ep * up_to(3);

    if (const Result<RankShare> share = PlanShare(model, layout, 0); share.ok()) {
      ++divided;
    } else {
      const std::string& refusal = share.error().message;
      const auto advised = static_cast<uint32_t>(std::stoul(refusal.substr(refusal.rfind(' '))));
      layout = refusal.find("set ep") != std::string::npos ? Layout{layout.tp, advised}
                                                           : Layout{advised, 1};
    }
    ASSERT_EQ(RefusalOf(model, layout), "accepted");
    ExpectEachByteHeldOnce(model, layout);
  }
  EXPECT_GT(divided, 100);
  EXPECT_LT(divided, 300);
}

}  // namespace
}  // namespace tandem::worker::split
