#include "agent/worker/split/adapter_plan.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace tandem::worker::split {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Tensors = std::vector<TensorShape>;

constexpr uint64_t kRank = 4;

class AdapterPlanTest : public testing::Test {
 protected:
  static Tensors PairFor(const TensorShape& weight) {
    const auto [columns, rows, experts] = weight.size;
    return {{weight.name + ".lora_a", {columns, kRank, experts}},
            {weight.name + ".lora_b", {kRank, rows, experts}}};
  }

  [[nodiscard]] std::string RefusalOf(const Tensors& adapter) const {
    const Result<std::vector<TensorCut>> cuts = PlanAdapter(adapter, model_);
    return cuts.ok() ? "" : cuts.error().message;
  }

  // As the second of two ranks, which holds neither embeddings nor the head.
  void Halve() {
    model_.share = {{up_, {Range{0, 64}, Range{48, 48}, Range{0, 1}}},
                    {down_, {Range{48, 48}, Range{0, 64}, Range{0, 1}}}};
  }

  const TensorShape up_ = {"blk.0.ffn_up.weight", {64, 96, 1}};
  const TensorShape down_ = {"blk.0.ffn_down.weight", {96, 64, 1}};
  const TensorShape experts_ = {"blk.1.ffn_up_exps.weight", {64, 96, 8}};
  const TensorShape head_ = {"output.weight", {64, 300, 1}};
  const TensorShape embeddings_ = {"token_embd.weight", {64, 300, 1}};
  ModelTensors model_ = {.all = {up_, down_, experts_, embeddings_, head_}};
};

TEST_F(AdapterPlanTest, KeepsAllOfItBesideAWholeModel) {
  const Tensors adapter = PairFor(experts_);
  const Result<std::vector<TensorCut>> cuts = PlanAdapter(adapter, model_);
  ASSERT_EQ(cuts->size(), 2);
  EXPECT_THAT(cuts->at(0).kept, ElementsAre(Range{0, 64}, Range{0, kRank}, Range{0, 8}));
  EXPECT_THAT(cuts->at(1).kept, ElementsAre(Range{0, kRank}, Range{0, 96}, Range{0, 8}));
}

TEST_F(AdapterPlanTest, CutsBWhereTheWeightsRowsAreCut) {
  Halve();
  const Result<std::vector<TensorCut>> cuts = PlanAdapter(PairFor(up_), model_);
  EXPECT_THAT(cuts->at(0).kept, ElementsAre(Range{0, 64}, Range{0, kRank}, Range{0, 1}));
  EXPECT_THAT(cuts->at(1).kept, ElementsAre(Range{0, kRank}, Range{48, 48}, Range{0, 1}));
}

TEST_F(AdapterPlanTest, CutsAWhereTheWeightsColumnsAreCut) {
  Halve();
  const Result<std::vector<TensorCut>> cuts = PlanAdapter(PairFor(down_), model_);
  EXPECT_THAT(cuts->at(0).kept, ElementsAre(Range{48, 48}, Range{0, kRank}, Range{0, 1}));
  EXPECT_THAT(cuts->at(1).kept, ElementsAre(Range{0, kRank}, Range{0, 64}, Range{0, 1}));
}

TEST_F(AdapterPlanTest, LeavesOutNormsAndWhatTheRankDoesNotHold) {
  Halve();
  Tensors adapter = PairFor(head_);
  adapter.push_back({"blk.0.attn_norm.weight", {64, 1, 1}});
  EXPECT_TRUE(PlanAdapter(adapter, model_)->empty());
}

TEST_F(AdapterPlanTest, RefusesToCutThroughABlock) {
  Tensors adapter = PairFor(down_);
  adapter[0].block_columns = 32;
  EXPECT_EQ(RefusalOf(adapter), "");
  Halve();
  EXPECT_THAT(RefusalOf(adapter), HasSubstr("cut through the blocks"));
}

TEST_F(AdapterPlanTest, NamesEachMisfit) {
  const Tensors pair = PairFor(up_);
  EXPECT_THAT(RefusalOf({}), HasSubstr("no tensors"));
  EXPECT_THAT(RefusalOf({up_}), HasSubstr("neither an A nor a B"));
  EXPECT_THAT(RefusalOf({pair[1]}), HasSubstr("only one of A and B"));
  EXPECT_THAT(RefusalOf({pair[0], {pair[1].name, {kRank + 1, 96, 1}}}), HasSubstr("no product"));
  EXPECT_THAT(RefusalOf(PairFor({up_.name, {64, 128, 1}})),
              HasSubstr("is 64 x 128 x 1, and this one's is 64 x 96 x 1"));
}

TEST_F(AdapterPlanTest, TrustsThatAnUnlistedWeightIsInAnotherFile) {
  const Tensors adapter = PairFor({"blk.9.ffn_up.weight", up_.size});
  EXPECT_THAT(RefusalOf(adapter), HasSubstr("this one has no blk.9.ffn_up.weight"));
  model_.is_complete = false;
  EXPECT_EQ(RefusalOf(adapter), "");
}

TEST_F(AdapterPlanTest, ChangesEmbeddingsOnlyInAWholeModelWithItsOwnHead) {
  const Tensors adapter = {{"token_embd.weight.lora_a", {kRank, 300, 1}},
                           {"token_embd.weight.lora_b", {kRank, 64, 1}}};
  EXPECT_EQ(RefusalOf(adapter), "");
  Halve();
  EXPECT_THAT(RefusalOf(adapter), HasSubstr("needs tp 1"));
  model_ = {.all = {embeddings_}};
  EXPECT_THAT(RefusalOf(adapter), HasSubstr("also uses as its output head"));
}

TEST_F(AdapterPlanTest, ChangesNoExpertsThatAreDivided) {
  model_.divides_experts = true;
  EXPECT_THAT(RefusalOf(PairFor(experts_)), HasSubstr("needs ep 1"));
  EXPECT_EQ(RefusalOf(PairFor(up_)), "");
}

}  // namespace
}  // namespace tandem::worker::split
