#include "operator/api/placement.h"

#include <gmock/gmock.h>

#include "operator/api/testing/ascend.h"

namespace tandem::api {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr Gang kGang = Gang::kVolcano;

// The errors, or else the notes, about a spec for a910_93.
std::string Verdict(const Placement& placement, const std::string& fields) {
  Spec spec = testing::AscendDeployment("scene: a910_93, " + fields).spec;
  spec.placement = placement;
  FieldErrors errors;
  FieldErrors notes;
  CheckPlacement(spec, errors, notes);
  return errors.empty() ? "note: " + Describe(notes) : Describe(errors);
}

std::string WithGang(const std::string& pod_template) {
  return Verdict({kGang}, "decode: {template: " + pod_template + "}");
}

std::string Annotated(const std::string& annotation) {
  return WithGang("{metadata: {annotations: {" + annotation + "}}}");
}

auto IsError(const std::string& text) {
  return ::testing::AllOf(Not(::testing::StartsWith("note: ")), HasSubstr(text));
}

auto IsNote(const std::string& text) {
  return ::testing::AllOf(::testing::StartsWith("note: "), HasSubstr(text));
}

TEST(CheckPlacement, RefusesWhatDefeatsAGang) {
  EXPECT_THAT(WithGang("{spec: {schedulerName: default-scheduler}}"),
              IsError("spec.decode.template.spec.schedulerName: Kubernetes' own"));
  EXPECT_THAT(WithGang("{spec: {nodeName: a}}"), IsError("bypasses the scheduler"));
  EXPECT_THAT(Annotated("scheduling.k8s.io/group-name: mine"), IsError("is set by Tandem"));
  EXPECT_THAT(Annotated("scheduling.volcano.sh/queue-name: A_b"), IsError("not a queue's name"));
  EXPECT_THAT(Annotated("volcano.sh/network-topology-mode: firm"), IsError("use hard or soft"));
  EXPECT_THAT(Annotated("volcano.sh/network-topology-highest-tier: 1st"), IsError("not a tier"));
}

TEST(CheckPlacement, LeavesATemplateAloneWithoutAGang) {
  EXPECT_THAT(Verdict({}, R"(decode: {template: {spec: {schedulerName: default-scheduler},
                         metadata: {annotations: {scheduling.k8s.io/group-name: mine}}}})"),
              IsNote(""));
}

TEST(CheckPlacement, ABlockIsAnEqualShareOfWholePods) {
  for (const std::string block : {"0", "8", "48", "128", "x"}) {
    EXPECT_THAT(Annotated("sp-block: '" + block + "'"), IsError("4 pods x 16 devices = 64"));
  }
  EXPECT_THAT(Annotated("sp-block: '32'"), IsNote(""));
  EXPECT_THAT(Verdict({kGang}, "prefill: {ranksPerPod: 8}"),
              IsNote("spec.prefill.ranksPerPod: is 8"));
}

TEST(CheckPlacement, NotesWhatMayNotDoAsMeant) {
  EXPECT_THAT(WithGang("{spec: {schedulerName: other}}"), IsNote("is a Volcano scheduler"));
  EXPECT_THAT(Verdict({}, "decode: {}"), IsNote("only Volcano reads sp-block"));
  EXPECT_THAT(WithGang("{}"), Not(HasSubstr("Volcano")));
  EXPECT_THAT(Verdict({.topology_key = "rack"}, R"(decode: {template: {spec: {affinity: {
                  podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{}]}}}}})"),
              IsNote("make them preferences"));
}

}  // namespace
}  // namespace tandem::api
