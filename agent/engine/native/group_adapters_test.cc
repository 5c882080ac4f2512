#include "agent/engine/native/group_adapters.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "agent/engine/testing/fixed_call.h"

namespace tandem::agent {
namespace {

using Lacking = GroupAdapters::Lacking;
using testing::HasSubstr;

std::string FingerprintOf(const std::string& name) {
  return "content of /adapters/" + name;
}

v1::Adapter Named(const std::string& name) {
  v1::Adapter adapter;
  adapter.set_name(name);
  adapter.set_path(name);
  adapter.set_scale(1);
  adapter.set_fingerprint(FingerprintOf(name));
  return adapter;
}

v1::Adapter Merged(const std::string& name) {
  v1::Adapter adapter = Named(name);
  adapter.set_merge(true);
  return adapter;
}

v1::AdapterSet SetOf(const std::vector<v1::Adapter>& adapters) {
  v1::AdapterSet set;
  set.mutable_adapters()->Add(adapters.begin(), adapters.end());
  return set;
}

// The ranks load every file but the one called "corrupt".
class GroupAdaptersTest : public testing::Test {
 protected:
  void Order(const std::vector<v1::Adapter>& adapters) {
    const std::string digest = std::to_string(++orders_);
    adapters_.SetOrder({digest, SetOf(adapters)});
    std::unique_lock lock(mutex_);
    ASSERT_TRUE(changed_.wait_for(lock, std::chrono::seconds(30), [&] {
      return adapters_.catalog() && adapters_.catalog()->digest == digest;
    }));
  }

  Result<GroupAdapters::Hold> Bring(const v1::Adapter& adapter, Lacking lacking) {
    return adapters_.Exactly(SetOf({adapter}), lacking, FixedCall());
  }

  Result<std::string> Load(const std::string& path) {
    if (path.ends_with("corrupt")) {
      return Error{Code::kInvalidArgument, "it is not GGUF"};
    }
    ++loads_;
    return "content of " + path;
  }

  void OnChange() {
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
  }

  int orders_ = 0;
  std::atomic<int> loads_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  GroupAdapters adapters_{"/adapters",
                          {.load = [this](uint32_t, const std::string& path,
                                          const std::stop_token&) { return Load(path); },
                           .unload = [](uint32_t) {}},
                          [this] { OnChange(); }};
  std::jthread tending_{[this](const std::stop_token& stop) { adapters_.Tend(stop); }};
};

TEST_F(GroupAdaptersTest, ServeTheRestBesideOneThatCannotBeLoaded) {
  Order({Named("corrupt"), Named("poet")});
  EXPECT_EQ(adapters_.catalog()->entries.at(0).failure,
            "cannot load /adapters/corrupt: it is not GGUF");
  EXPECT_EQ(adapters_.ByName("corrupt").error().code, Code::kUnavailable);
  EXPECT_EQ(adapters_.ByName("poet")->set.adapters(0).fingerprint(), FingerprintOf("poet"));
}

TEST_F(GroupAdaptersTest, GiveTheBaseModelThoseThatAreMerged) {
  Order({Merged("poet"), Named("lawyer"), Merged("pirate")});
  const Result<GroupAdapters::Hold> base = adapters_.ByName("");
  ASSERT_EQ(base->set.adapters_size(), 2);
  EXPECT_EQ(base->set.adapters(1).name(), "pirate");
  EXPECT_EQ(adapters_.ByName("poet")->applied.size(), 1);

  Order({Named("poet")});
  EXPECT_TRUE(adapters_.ByName("")->applied.empty());
}

TEST_F(GroupAdaptersTest, RescaleWithoutLoadingOrChangingARequestInFlight) {
  v1::Adapter poet = Named("poet");
  Order({poet});
  const Result<GroupAdapters::Hold> in_flight = adapters_.ByName("poet");
  poet.set_scale(0.5);
  Order({poet});
  EXPECT_EQ(adapters_.ByName("poet")->applied.at(0).scale(), 0.5);
  EXPECT_EQ(Bring(in_flight->set.adapters(0), Lacking::kFails)->applied.at(0).scale(), 1);
  EXPECT_EQ(loads_, 1);
}

TEST_F(GroupAdaptersTest, LoadWhatARequestBringsWithoutOfferingIt) {
  Order({});
  EXPECT_EQ(Bring(Named("poet"), Lacking::kFails)->applied.size(), 1);
  EXPECT_FALSE(adapters_.ByName("poet").ok());
}

TEST_F(GroupAdaptersTest, RefuseARequestThatBeganWithAnotherContent) {
  Order({Named("poet")});
  v1::Adapter earlier = Named("poet");
  earlier.set_fingerprint("an earlier content");
  const Result<GroupAdapters::Hold> hold = Bring(earlier, Lacking::kFails);
  EXPECT_EQ(hold.error().code, Code::kUnavailable);
  EXPECT_THAT(hold.error().message, HasSubstr("differs from the file that the request began with"));
}

TEST_F(GroupAdaptersTest, DropOnlyAMergedOneAndOnlyIfAsked) {
  EXPECT_TRUE(Bring(Merged("corrupt"), Lacking::kDropsMerged)->applied.empty());
  EXPECT_FALSE(Bring(Merged("corrupt"), Lacking::kFails).ok());
  EXPECT_FALSE(Bring(Named("corrupt"), Lacking::kDropsMerged).ok());
}

TEST_F(GroupAdaptersTest, RefuseAPathThatLeavesTheirFolder) {
  EXPECT_EQ(Bring(Named("../poet"), Lacking::kFails).error().code, Code::kInvalidArgument);
  EXPECT_EQ(loads_, 0);
}

TEST_F(GroupAdaptersTest, LeaveNoRequestWaitingOnceStopped) {
  tending_.request_stop();
  tending_.join();
  EXPECT_THAT(Bring(Named("poet"), Lacking::kFails).error().message,
              HasSubstr("the ranks have stopped"));
}

}  // namespace
}  // namespace tandem::agent
