#include "router/instances/table.h"

#include <gmock/gmock.h>

namespace tandem::router {
namespace {

using testing::HasSubstr;

class InstanceTableTest : public testing::Test {
 protected:
  v1::InstanceState& Add(const std::string& address, v1::Role role,
                         const std::string& revision = "r1") {
    const auto instance = std::make_shared<Instance>();
    instance->address = address;
    instance->state.set_role(role);
    instance->state.set_revision(revision);
    instance->state.set_model("m");
    instance->state.set_ready(true);
    table_.Add(instance);
    return instance->state;
  }

  std::string NextDecode() { return table_.PickDecode("m")->instance().address; }

  InstanceTable table_;
};

TEST_F(InstanceTableTest, EqualsTakeTurns) {
  Add("p", v1::ROLE_PREFILL);
  Add("a", v1::ROLE_DECODE);
  Add("b", v1::ROLE_DECODE);
  EXPECT_EQ(NextDecode(), "a");
  EXPECT_EQ(NextDecode(), "b");
  EXPECT_EQ(NextDecode(), "a");
}

TEST_F(InstanceTableTest, CountsItsOwnLegsAndThoseOfOtherRouters) {
  Add("a", v1::ROLE_PREFILL);
  Add("b", v1::ROLE_PREFILL).set_legs_of_other_routers(2);
  const auto first = table_.PickPrefill("r1");
  const auto second = table_.PickPrefill("r1");
  EXPECT_EQ(first->instance().address, "a");
  EXPECT_EQ(second->instance().address, "a");
  EXPECT_EQ(table_.PickPrefill("r1")->instance().address, "b");
}

TEST_F(InstanceTableTest, PairsOnlyReadyInstancesOfOneRevision) {
  Add("old-prefill", v1::ROLE_PREFILL, "r1");
  Add("new-decode", v1::ROLE_DECODE, "r2");
  v1::InstanceState& loading = Add("new-prefill", v1::ROLE_PREFILL, "r2");
  loading.set_ready(false);
  EXPECT_FALSE(table_.HasReadyPair());
  EXPECT_EQ(table_.PickDecode("m").error().code, Code::kUnavailable);
  loading.set_ready(true);
  EXPECT_EQ(NextDecode(), "new-decode");
  EXPECT_EQ(table_.PickPrefill("r2")->instance().address, "new-prefill");
}

TEST_F(InstanceTableTest, CallsAModelUnknownOnlyWhenItKnowsOthers) {
  EXPECT_EQ(table_.PickDecode("other").error().code, Code::kUnavailable);
  Add("p", v1::ROLE_PREFILL);
  EXPECT_EQ(table_.PickDecode("other").error().code, Code::kNotFound);
  EXPECT_THAT(table_.PickDecode("other").error().message, HasSubstr("serves 'm'"));
}

TEST_F(InstanceTableTest, PrefersABusyInstanceToOneThatHasJustFailed) {
  Add("idle", v1::ROLE_PREFILL);
  Add("busy", v1::ROLE_PREFILL).set_legs_of_other_routers(9);
  EXPECT_EQ(table_.PickPrefill("r1", {{"idle", 1}})->instance().address, "busy");
  EXPECT_EQ(table_.PickPrefill("r1", {{"idle", 1}, {"busy", 1}})->instance().address, "idle");
}

TEST_F(InstanceTableTest, KeepsToARevisionIfAsked) {
  Add("p", v1::ROLE_PREFILL, "r2");
  Add("d", v1::ROLE_DECODE, "r2");
  EXPECT_TRUE(table_.PickDecode("m", "r2").ok());
  EXPECT_THAT(table_.PickDecode("m", "r1").error().message, HasSubstr("of revision r1"));
}

TEST_F(InstanceTableTest, HopesForAPairAfterLosingOneAndWhileAnInstanceRecovers) {
  const TimePoint start = TimePoint() + std::chrono::hours(1);
  const auto grace = std::chrono::seconds(60);
  v1::InstanceState& prefill = Add("p", v1::ROLE_PREFILL);
  table_.NoteChange(start);
  EXPECT_LT(table_.HopeUntil(grace), start);

  Add("d", v1::ROLE_DECODE);
  table_.NoteChange(start);
  table_.Remove("d");
  table_.NoteChange(start + grace);
  table_.NoteChange(start + 5 * grace);
  EXPECT_EQ(table_.HopeUntil(grace), start + 2 * grace);

  prefill.set_recovering(true);
  EXPECT_EQ(table_.HopeUntil(grace), TimePoint::max());
}

TEST_F(InstanceTableTest, AnAssignmentOutlivesTheInstancesRemoval) {
  Add("p", v1::ROLE_PREFILL);
  const auto held = table_.PickPrefill("r1");
  table_.Remove("p");
  EXPECT_EQ(held->instance().address, "p");
  EXPECT_FALSE(table_.PickPrefill("r1").ok());
}

}  // namespace
}  // namespace tandem::router
