#include <fmt/core.h>
#include <gmock/gmock.h>

#include "operator/api/testing/ascend.h"

namespace tandem::api::testing {
namespace {

using ::testing::HasSubstr;

// Pods x ranks, then dp cp tp sp pp, then ep and moeTp.
std::string Shape(const Layout& layout) {
  const Parallelism& degrees = layout.parallelism;
  return fmt::format("{}x{}: {} {} {} {} {}, {} {}", layout.pods, layout.ranks_per_pod, degrees.dp,
                     degrees.cp, degrees.tp, degrees.sp, degrees.pp, degrees.ep, degrees.moe_tp);
}

std::string PrefillShape(const std::string& spec) {
  return Shape(AscendDeployment(spec).spec.prefill.layout);
}

std::string Mistakes(const std::string& spec) {
  return Describe(ParsePDDeployment(AscendObject(spec)).errors);
}

TEST(Layout, TheSmallestTierThatHoldsTheLengthIsChosen) {
  for (const auto& [length, tier] :
       {std::pair(16, "16k"), std::pair(18000, "16k"), std::pair(18001, "64k"),
        std::pair(68000, "64k"), std::pair(68001, "128k"), std::pair(134000, "128k")}) {
    const Spec spec = AscendDeployment(fmt::format("maxSeqLen: {}", length)).spec;
    EXPECT_EQ(spec.tier, tier);
    EXPECT_EQ(spec.max_seq_len, length);
  }
  EXPECT_THAT(Mistakes("maxSeqLen: 134001"), HasSubstr("largest tier of the scene a910b"));
}

TEST(Layout, TheTierShapesPrefill) {
  EXPECT_EQ(PrefillShape(""), "2x8: 2 1 8 1 1, 4 4");
  EXPECT_EQ(PrefillShape("scene: a910_93"), "1x16: 2 1 8 1 1, 16 1");
  for (const std::string length : {"maxSeqLen: 68000", "maxSeqLen: 134000"}) {
    EXPECT_EQ(PrefillShape(length), "2x8: 1 2 8 8 1, 16 1");
    EXPECT_EQ(PrefillShape(length + ", scene: a910_93"), "1x16: 1 2 8 8 1, 16 1");
  }
}

TEST(Layout, DecodeFollowsItsPods) {
  EXPECT_EQ(Shape(AscendDeployment().spec.decode.layout), "4x8: 32 1 1 1 1, 32 1");
  EXPECT_EQ(
      Shape(AscendDeployment("scene: a910_93, decode: {podsPerReplica: 8}").spec.decode.layout),
      "8x16: 128 1 1 1 1, 128 1");
  const Parsed unusual = ParsePDDeployment(AscendObject("decode: {podsPerReplica: 1}"));
  EXPECT_EQ(Shape(unusual.deployment.value().spec.decode.layout), "1x8: 8 1 1 1 1, 8 1");
  EXPECT_THAT(Describe(unusual.notes), HasSubstr("meant for 4 or 8 pods, not 1"));
}

TEST(Layout, PodsFollowTheUsersParallelism) {
  EXPECT_EQ(PrefillShape("prefill: {parallelism: {dp: 4, tp: 8}}"), "4x8: 4 1 8 1 1, 32 1");
  EXPECT_EQ(PrefillShape("prefill: {parallelism: {tp: 8, pp: 2}}"), "2x8: 1 1 8 1 2, 8 1");
  EXPECT_EQ(
      PrefillShape("model: {family: generic}, prefill: &r {parallelism: {tp: 2}}, decode: *r"),
      "1x2: 1 1 2 1 1, 1 2");
}

TEST(Layout, OtherSpellingsMeanTheirScenes) {
  for (const auto& [spelling, scene] :
       {std::pair("910B", "a910b"), std::pair("800I_A2", "a910b"), std::pair("910b", "a910b"),
        std::pair("910-93", "a910_93"), std::pair("800I_A3", "a910_93")}) {
    EXPECT_EQ(AscendDeployment(fmt::format("scene: {}", spelling)).spec.scene, scene);
  }
}

TEST(Layout, AnErrorHasTheFieldTheArithmeticAndTheNearestValues) {
  const auto prefill = [](const std::string& fields) { return Mistakes("prefill: " + fields); };
  EXPECT_EQ(prefill("{podsPerReplica: 4}"),
            "spec.prefill.podsPerReplica: in the 16k tier, dp 2 x cp 1 x tp 8 = 16 ranks, but "
            "podsPerReplica 4 x ranksPerPod 8 = 32; set podsPerReplica to 2, or parallelism to "
            "{dp: 4, cp: 1, tp: 8, sp: 1, ep: 8, moeTp: 4}");
  EXPECT_EQ(prefill("{parallelism: {dp: 2, tp: 16}}"),
            "spec.prefill.parallelism.tp: tp 16 is more than a pod's 8 ranks, yet not all 32 of "
            "the instance; use tp 8 with dp 4, or tp 4 with dp 8");
  EXPECT_THAT(prefill("{parallelism: {dp: 2, tp: 8, ep: 4, moeTp: 2}}"),
              HasSubstr("ep 4 x moeTp 2 = 8, but dp 2 x cp 1 x tp 8 = 16 ranks; use moeTp 2 with "
                        "ep 8"));
  EXPECT_THAT(prefill("{parallelism: {dp: 2, cp: 2, tp: 4, sp: 4}}"), HasSubstr("cp 2 needs dp 1"));
  EXPECT_THAT(prefill("{parallelism: {cp: 2, tp: 8}}"), HasSubstr("cp 2 needs sp = tp"));
  EXPECT_THAT(prefill("{parallelism: {tp: 8, sp: 4}}"), HasSubstr("sp 4 must equal tp 8"));
  EXPECT_THAT(prefill("{parallelism: {dp: 2, tp: 4, pp: 2}}"), HasSubstr("pp 2 needs tp x pp"));
  EXPECT_THAT(prefill("{ranksPerPod: 16}"), HasSubstr("a node of the scene a910b has 8"));
  EXPECT_THAT(prefill("{replicas: 501}"), HasSubstr("= 1002 pods"));
  EXPECT_THAT(prefill("{parallelism: {dp: 512, cp: 512, tp: 512, pp: 512}}"),
              HasSubstr("= 68719476736 ranks"));
  EXPECT_THAT(Mistakes("decode: {parallelism: {cp: 2, tp: 8, sp: 8}}"), HasSubstr("only prefill"));
  EXPECT_THAT(Mistakes("decode: {podsPerReplica: 61}"), HasSubstr("set it to 60 or less"));
  EXPECT_THAT(Mistakes("model: {family: generic}"), HasSubstr("decode.parallelism: is required"));
}

TEST(Layout, ATemplateCannotAskForOtherDevicesThanTheRanksNeed) {
  const auto with = [](const std::string& resources) {
    return Mistakes("prefill: {template: {spec: {containers: [{name: engine, resources: " +
                    resources + "}]}}}");
  };
  EXPECT_THAT(with("{limits: {huawei.com/Ascend910: 1}}"),
              HasSubstr("is 1, but a pod has 8 ranks"));
  EXPECT_THAT(with("{requests: {huawei.com/Ascend910: 0}}"), HasSubstr("list resources.claims"));
  EXPECT_EQ(with("{limits: {huawei.com/Ascend910: '8', cpu: 2}}"), "");
}

}  // namespace
}  // namespace tandem::api::testing
