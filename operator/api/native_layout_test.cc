#include <fmt/core.h>
#include <gmock/gmock.h>

#include "operator/api/testing/ascend.h"

namespace tandem::api::testing {
namespace {

using ::testing::HasSubstr;

Parsed ParseOn(const std::string& scene, const std::string& spec) {
  return ParsePDDeployment(AscendObject("engine: native, scene: " + scene + ", " + spec));
}

std::string Shape(const Layout& layout) {
  const Parallelism& degrees = layout.parallelism;
  return fmt::format("{}x{}: dp {} tp {} ep {} moeTp {}", layout.pods, layout.ranks_per_pod,
                     degrees.dp, degrees.tp, degrees.ep, degrees.moe_tp);
}

// Decode's shape, or the mistakes.
std::string Outcome(const std::string& decode, const std::string& scene = "cpu") {
  const Parsed parsed = ParseOn(scene, "decode: {" + decode + "}");
  return parsed.deployment ? Shape(parsed.deployment->spec.decode.layout) : Describe(parsed.errors);
}

TEST(NativeLayout, OnCpusRanksShareAPodUnlessACountSaysOtherwise) {
  EXPECT_EQ(Outcome(""), "1x1: dp 1 tp 1 ep 1 moeTp 1");
  EXPECT_EQ(Outcome("parallelism: {dp: 2, tp: 3}"), "1x6: dp 2 tp 3 ep 1 moeTp 3");
  EXPECT_EQ(Outcome("parallelism: {dp: 2, tp: 3}, podsPerReplica: 3"),
            "3x2: dp 2 tp 3 ep 1 moeTp 3");
  EXPECT_EQ(Outcome("parallelism: {dp: 2, tp: 3}, ranksPerPod: 1"), "6x1: dp 2 tp 3 ep 1 moeTp 3");
  EXPECT_EQ(Outcome("parallelism: {dp: 64, tp: 16}"), "16x64: dp 64 tp 16 ep 1 moeTp 16");
}

TEST(NativeLayout, OnDevicesPodsAreAsFullAsWholeGroupsAllow) {
  EXPECT_EQ(Outcome("", "a910b"), "1x1: dp 1 tp 1 ep 1 moeTp 1");
  EXPECT_EQ(Outcome("parallelism: {dp: 8, tp: 3}", "a910b"), "4x6: dp 8 tp 3 ep 1 moeTp 3");
  EXPECT_EQ(Outcome("parallelism: {tp: 16}", "a910b"), "2x8: dp 1 tp 16 ep 1 moeTp 16");
  EXPECT_THAT(Outcome("parallelism: {tp: 16}, podsPerReplica: 1", "a910b"),
              HasSubstr("a node of the scene a910b has 8"));
}

TEST(NativeLayout, ExpertsAreDividedWithinAGroup) {
  for (const std::string experts : {"ep: 2", "moeTp: 4", "ep: 2, moeTp: 4"}) {
    EXPECT_EQ(Outcome("parallelism: {dp: 2, tp: 8, " + experts + "}"),
              "1x16: dp 2 tp 8 ep 2 moeTp 4");
  }
}

TEST(NativeLayout, ARefusalHasTheReasonAndTheFix) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"parallelism: {cp: 2}", "cp: is 2, but the native engine does not split a prompt"},
      {"parallelism: {tp: 2, sp: 2}", "remove it, and raise tp to divide the KV cache"},
      {"parallelism: {pp: 2}", "runs every layer on each rank; remove it"},
      {"parallelism: {tp: 17}", "at most 16 ranks; lower it"},
      {"parallelism: {dp: 2, tp: 2, ep: 4}", "across dp ranks; raise tp, or use ep 1 or 2"},
      {"parallelism: {tp: 4, ep: 3}", "ep 3 does not divide tp 4; use ep 1 or 2 or 4"},
      {"parallelism: {tp: 4, moeTp: 3}", "moeTp 3 does not divide tp 4"},
      {"parallelism: {tp: 4, ep: 2, moeTp: 1}", "remove it, or use moeTp 2"},
      {"parallelism: {dp: 65, tp: 16}", "= 1040 ranks, and an instance has at most 1024"},
      {"parallelism: {dp: 67}", "podsPerReplica 67 x ranksPerPod 1, and the limits are 64 x 64"},
      {"parallelism: {dp: 65}, podsPerReplica: 1", "ranksPerPod 65, and the limits"},
      {"podsPerReplica: 2", "in the 4k tier, dp 1 x tp 1 = 1 rank, which 2 does not divide"},
      {"parallelism: {tp: 4}, ranksPerPod: 3", "which 3 does not divide; set it to 1 or 2 or 4"},
      {"parallelism: {tp: 2}, ranksPerPod: 2, podsPerReplica: 2", "whose dp x tp is 4"},
  };
  for (const auto& [decode, expected] : cases) {
    const FieldErrors errors = ParseOn("cpu", "decode: {" + decode + "}").errors;
    EXPECT_EQ(errors.size(), 1U) << Describe(errors);
    EXPECT_THAT(Describe(errors), HasSubstr(expected));
  }
}

TEST(NativeLayout, LongerSequencesOnCpusGetMoreRanksAndFewerSlots) {
  for (const auto& [length, ranks, slots] :
       {std::tuple(16, 1, 8), std::tuple(4096, 1, 8), std::tuple(4097, 2, 4),
        std::tuple(65536, 2, 2), std::tuple(kMaxSeqLenRange.max, 2, 1)}) {
    const Spec spec = ParseOn("cpu", fmt::format("maxSeqLen: {}", length)).deployment.value().spec;
    EXPECT_EQ(spec.prefill.layout.parallelism.tp, ranks) << length;
    EXPECT_EQ(spec.decode.layout.parallelism.dp, ranks) << length;
    EXPECT_EQ(std::get<NativeConfig>(spec.decode.config).max_batch_size, slots) << length;
  }
}

TEST(NativeLayout, ATierThatSplitsTheModelSaysHowToUndoThat) {
  EXPECT_THAT(Describe(ParseOn("cpu", "maxSeqLen: 8192").notes), HasSubstr("set it to {tp: 1}"));
  const Parsed undone = ParseOn("cpu", "maxSeqLen: 8192, prefill: {parallelism: {tp: 1}}");
  EXPECT_EQ(undone.deployment.value().spec.prefill.layout.WorldSize(), 1);
  EXPECT_EQ(Describe(undone.notes), "");
}

TEST(NativeOnAscend, HasItsOwnDefaultsAndNeedsAnImage) {
  const Spec spec = ParseOn("a910_93", "maxSeqLen: 200000").deployment.value().spec;
  EXPECT_EQ(spec.model.family, kGenericFamily);
  EXPECT_TRUE(spec.tls.mutual);
  EXPECT_EQ(std::get<NativeConfig>(spec.prefill.config).weight_type, "f16");
  EXPECT_THAT(Describe(ParseOn("a910b", "image: null").errors), HasSubstr("CANN backend"));
}

TEST(WorkerCommand, IsRefusedWhereTheEngineStartsItsOwnRanks) {
  EXPECT_EQ(Describe(ParsePDDeployment(AscendObject("decode: {workerCommand: [x]}")).errors),
            "spec.decode.workerCommand: the mindie engine starts its ranks itself; remove it");
}

}  // namespace
}  // namespace tandem::api::testing
