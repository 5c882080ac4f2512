#include "operator/runtime/store.h"

#include <gmock/gmock.h>

namespace tandem::runtime {
namespace {

using kube::Change;
using nlohmann::json;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

struct Item {
  kube::ObjectMeta meta;
  json object;
};

json Object(const std::string& name, int version, const std::string& owner = "owner",
            const std::string& uid = "first") {
  const json reference = {{"name", owner}, {"uid", owner}, {"controller", true}};
  return {{"metadata",
           {{"namespace", "space"},
            {"name", name},
            {"uid", uid},
            {"resourceVersion", std::to_string(version)},
            {"managedFields", "bulky"},
            {"ownerReferences", json::array({reference})}}}};
}

class StoreTest : public ::testing::Test {
 protected:
  void List(const std::vector<json>& objects, int version) {
    store_.BeginList();
    for (const json& object : objects) {
      store_.AddListed(object);
    }
    store_.EndList(std::to_string(version));
  }

  std::vector<std::string> Owned(const std::string& owner = "owner",
                                 const std::string& space = "space") const {
    std::vector<std::string> names;
    for (const Item& item : store_.ControlledBy({.key = {space, owner}, .uid = owner})) {
      names.push_back(item.meta.key.name);
    }
    return names;
  }

  std::set<std::string> notified_owners_;
  Store<Item> store_{
      [](const json& object) {
        return Item{kube::MetaOf(object), object};
      },
      [this](const kube::ObjectMeta& meta) { notified_owners_.insert(meta.controller.name); }};
};

TEST_F(StoreTest, AListShowsOnlyOnceItEndsAndReportsWhatVanished) {
  EXPECT_FALSE(store_.synced());
  List({Object("gone", 1, "bereft")}, 1);
  notified_owners_.clear();
  store_.BeginList();
  store_.AddListed(Object("abandoned", 2));
  EXPECT_THAT(Owned(), IsEmpty());

  List({Object("new", 3)}, 3);
  EXPECT_TRUE(store_.synced());
  EXPECT_THAT(Owned(), ElementsAre("new"));
  EXPECT_THAT(Owned("bereft"), IsEmpty());
  EXPECT_THAT(notified_owners_, ElementsAre("bereft", "owner"));
  EXPECT_FALSE(store_.Find({"space", "new"})->object["metadata"].contains("managedFields"));
}

TEST_F(StoreTest, TheIndexFollowsAChangeOfOwnerAndBothAreTold) {
  List({Object("a", 1)}, 1);
  notified_owners_.clear();
  store_.Apply(Change::kModified, Object("a", 2, "other"));
  EXPECT_THAT(Owned(), IsEmpty());
  EXPECT_THAT(Owned("other"), ElementsAre("a"));
  EXPECT_THAT(Owned("other", "elsewhere"), IsEmpty());
  EXPECT_THAT(notified_owners_, ElementsAre("other", "owner"));
}

TEST_F(StoreTest, OurWriteSurvivesLateEventsOfItsPredecessor) {
  List({}, 7);
  store_.RecordWrite(Object("a", 10, "owner", "second"));
  store_.Apply(Change::kAdded, Object("a", 8));
  store_.Apply(Change::kDeleted, Object("a", 9));
  EXPECT_EQ(store_.Find({"space", "a"})->meta.uid, "second");
}

TEST_F(StoreTest, ALateAnswerDoesNotReviveWhatTheWatchSawDeleted) {
  List({}, 1);
  store_.Apply(Change::kAdded, Object("a", 2));
  store_.Apply(Change::kDeleted, Object("a", 3));
  store_.RecordWrite(Object("a", 2));
  EXPECT_THAT(Owned(), IsEmpty());
}

TEST_F(StoreTest, AListKeepsOnlyTheWritesThatItIsTooOldToHave) {
  List({Object("lost-in-a-restore", 900)}, 1);
  store_.BeginList();
  store_.RecordWrite(Object("deleted-since", 4));
  store_.RecordWrite(Object("newer", 6));
  store_.EndList("5");
  EXPECT_THAT(Owned(), ElementsAre("newer"));
}

TEST_F(StoreTest, OurDeletionSticksToThatObjectAlone) {
  List({Object("a", 1)}, 1);
  store_.RecordDeletion(kube::MetaOf(Object("a", 1)));
  store_.Apply(Change::kModified, Object("a", 2));
  EXPECT_TRUE(store_.Find({"space", "a"})->meta.deleting);

  store_.Apply(Change::kAdded, Object("a", 4, "owner", "second"));
  store_.RecordDeletion(kube::MetaOf(Object("a", 1)));
  EXPECT_FALSE(store_.Find({"space", "a"})->meta.deleting);
}

}  // namespace
}  // namespace tandem::runtime
