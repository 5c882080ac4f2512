#include "router/instances/table.h"

#include <gmock/gmock.h>

namespace tandem::router {
namespace {

using testing::ElementsAre;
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
    *instance->state.mutable_release() = rpc::OwnRelease();
    instance->present = true;
    table_.Add(instance);
    added_[address] = instance;
    return instance->state;
  }

  std::string NextDecode() { return table_.PickDecode({.model = "m"})->instance().address; }

  Result<Assignment> PickPrefill(const std::string& revision, const Strikes& strikes = {}) {
    Instance decode;
    decode.state.set_revision(revision);
    *decode.state.mutable_release() = rpc::OwnRelease();
    return table_.PickPrefill(decode, strikes);
  }

  InstanceTable table_;
  std::map<std::string, std::shared_ptr<Instance>> added_;
};

TEST_F(InstanceTableTest, EqualsTakeTurns) {
  Add("p", v1::ROLE_PREFILL);
  Add("a", v1::ROLE_DECODE);
  Add("b", v1::ROLE_DECODE);
  EXPECT_EQ(NextDecode(), "a");
  EXPECT_EQ(NextDecode(), "b");
  EXPECT_EQ(NextDecode(), "a");
}

TEST_F(InstanceTableTest, PairsInstancesThatNeedLinksOnlyOnceBothHaveOne) {
  v1::Links& prefill = *Add("p", v1::ROLE_PREFILL).mutable_links();
  v1::Links& decode = *Add("d", v1::ROLE_DECODE).mutable_links();
  prefill.set_id(1);
  decode.set_id(2);
  decode.add_peer_ids(1);
  EXPECT_FALSE(table_.HasReadyPair());
  EXPECT_EQ(table_.ReleaseConflict(), "");
  prefill.add_peer_ids(2);
  EXPECT_TRUE(table_.HasReadyPair());
}

TEST_F(InstanceTableTest, KeepsWhatOnlyAnExternalEngineTakesFromTheNativeOne) {
  Add("p", v1::ROLE_PREFILL);
  v1::InstanceState& decode = Add("d", v1::ROLE_DECODE);
  EXPECT_FALSE(table_.CanServe({.model = "m", .verbatim_only = true}));
  decode.set_verbatim(true);
  EXPECT_TRUE(table_.CanServe({.model = "m", .verbatim_only = true}));
}

TEST_F(InstanceTableTest, CountsItsOwnLegsAndThoseOfOtherRouters) {
  Add("a", v1::ROLE_PREFILL);
  Add("b", v1::ROLE_PREFILL).set_legs_of_other_routers(2);
  const auto first = PickPrefill("r1");
  const auto second = PickPrefill("r1");
  EXPECT_EQ(first->instance().address, "a");
  EXPECT_EQ(second->instance().address, "a");
  EXPECT_EQ(PickPrefill("r1")->instance().address, "b");
}

TEST_F(InstanceTableTest, PairsOnlyReadyInstancesOfOneRevision) {
  Add("old-prefill", v1::ROLE_PREFILL, "r1");
  Add("new-decode", v1::ROLE_DECODE, "r2");
  v1::InstanceState& loading = Add("new-prefill", v1::ROLE_PREFILL, "r2");
  loading.set_ready(false);
  EXPECT_FALSE(table_.HasReadyPair());
  EXPECT_EQ(table_.PickDecode({.model = "m"}).error().code, Code::kUnavailable);
  loading.set_ready(true);
  EXPECT_EQ(NextDecode(), "new-decode");
  EXPECT_EQ(PickPrefill("r2")->instance().address, "new-prefill");
}

TEST_F(InstanceTableTest, CallsAModelUnknownOnlyWhenItKnowsOthers) {
  EXPECT_EQ(table_.PickDecode({.model = "other"}).error().code, Code::kUnavailable);
  Add("p", v1::ROLE_PREFILL);
  EXPECT_EQ(table_.PickDecode({.model = "other"}).error().code, Code::kNotFound);
  EXPECT_THAT(table_.PickDecode({.model = "other"}).error().message, HasSubstr("serves 'm'"));
}

TEST_F(InstanceTableTest, PrefersABusyInstanceToOneThatHasJustFailed) {
  Add("idle", v1::ROLE_PREFILL);
  Add("busy", v1::ROLE_PREFILL).set_legs_of_other_routers(9);
  EXPECT_EQ(PickPrefill("r1", {{"idle", 1}})->instance().address, "busy");
  EXPECT_EQ(PickPrefill("r1", {{"idle", 1}, {"busy", 1}})->instance().address, "idle");
}

TEST_F(InstanceTableTest, KeepsToARevisionIfAsked) {
  Add("p", v1::ROLE_PREFILL, "r2");
  Add("d", v1::ROLE_DECODE, "r2");
  EXPECT_TRUE(table_.PickDecode({.model = "m", .revision = "r2"}).ok());
  EXPECT_THAT(table_.PickDecode({.model = "m", .revision = "r1"}).error().message,
              HasSubstr("of revision r1"));
}

TEST_F(InstanceTableTest, LeavesOutRevisionsThatAreTooShortOrFull) {
  for (const auto& [revision, limit] : {std::pair("short", 64), {"long", 128}}) {
    Add(std::string(revision) + "-prefill", v1::ROLE_PREFILL, revision);
    Add(revision, v1::ROLE_DECODE, revision).set_max_seq_len(limit);
  }
  for (int turn = 0; turn < 3; ++turn) {
    EXPECT_EQ(table_.PickDecode({.model = "m", .max_seq_len_above = 64})->instance().address,
              "long");
    EXPECT_EQ(table_.PickDecode({.model = "m", .full_revisions = {"long"}})->instance().address,
              "short");
  }
  EXPECT_FALSE(table_.CanServe({.model = "m", .max_seq_len_above = 128}));
}

TEST_F(InstanceTableTest, ListsARenamedModelForAsLongAsAPairServesIt) {
  v1::InstanceState& old_prefill = Add("old-prefill", v1::ROLE_PREFILL);
  Add("old-decode", v1::ROLE_DECODE);
  Add("new-prefill", v1::ROLE_PREFILL, "r2").set_model("n");
  EXPECT_THAT(table_.Models(), ElementsAre("m"));
  EXPECT_EQ(table_.PickDecode({.model = "n"}).error().code, Code::kUnavailable);
  Add("new-decode", v1::ROLE_DECODE, "r2").set_model("n");
  EXPECT_THAT(table_.Models(), ElementsAre("m", "n"));
  old_prefill.set_ready(false);
  EXPECT_THAT(table_.Models(), ElementsAre("n"));
  added_["old-prefill"]->present = false;
  added_["old-decode"]->present = false;
  EXPECT_EQ(table_.PickDecode({.model = "m"}).error().code, Code::kNotFound);
}

TEST_F(InstanceTableTest, PairsOnlyReleasesThatWorkTogether) {
  Add("d", v1::ROLE_DECODE);
  v1::InstanceState& prefill = Add("p", v1::ROLE_PREFILL);
  prefill.mutable_release()->set_version("9.9.9");
  prefill.mutable_release()->set_protocol(99);
  EXPECT_TRUE(table_.HasReadyPair());
  EXPECT_EQ(table_.ReleaseConflict(), "");
  prefill.mutable_release()->set_oldest_protocol(99);
  EXPECT_THAT(table_.PickDecode({.model = "m"}).error().message,
              HasSubstr("which runs release 9.9.9 (protocol 99)"));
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
  const auto held = PickPrefill("r1");
  table_.Remove("p");
  EXPECT_EQ(held->instance().address, "p");
  EXPECT_FALSE(PickPrefill("r1").ok());
}

}  // namespace
}  // namespace tandem::router
