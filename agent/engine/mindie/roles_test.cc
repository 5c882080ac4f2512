#include "agent/engine/mindie/roles.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "agent/engine/mindie/rank_table.h"

namespace tandem::agent::mindie {
namespace {

using nlohmann::json;
using ::testing::HasSubstr;

// Two pods of two chips.
v1::Offer OfferOf(uint32_t dp, uint64_t id = 5) {
  v1::Offer offer;
  offer.set_dp(dp);
  offer.mutable_roster()->set_id(id);
  for (int number = 0; number < 2; ++number) {
    v1::PodInventory& pod = *offer.mutable_roster()->add_pods();
    pod.set_pod_ip(fmt::format("10.1.0.{}", number));
    pod.set_host_ip(fmt::format("10.0.0.{}", number));
    pod.set_super_pod_id(number);
    for (const int chip_id : {4, 6}) {
      v1::Chip& chip = *pod.add_chips();
      chip.set_id(std::to_string(chip_id));
      chip.set_ip(fmt::format("192.168.{}.{}", number, chip_id));
      chip.set_super_device_id("9");
    }
  }
  return offer;
}

TEST(Units, AGroupThatSpansPodsHasOneIdOnBoth) {
  const std::vector<Unit> units = UnitsOf(OfferOf(1), v1::ROLE_PREFILL, false);
  ASSERT_EQ(units.size(), 1);
  EXPECT_THAT(units[0].dp_ids, testing::ElementsAre(60000));
  const json& group = units[0].nodes[1]["dp_inst_list"][0];
  EXPECT_EQ(group["dp_inst_id"], 60000);
  EXPECT_EQ(group["device"][1], json::parse(R"({"device_id": "6", "device_ip": "192.168.1.6",
                                                "device_logical_id": "1", "rank_id": "3"})"));
}

TEST(Units, EachDistributedServerIsOne) {
  v1::Offer offer = OfferOf(4);
  offer.set_distributed(true);
  std::set<uint64_t> ids;
  for (const Unit& unit : UnitsOf(offer, v1::ROLE_DECODE, true)) {
    ASSERT_EQ(unit.nodes.size(), 1);
    EXPECT_EQ(*unit.dp_ids.begin() % 10000, 0);
    ids.insert(unit.dp_ids.begin(), unit.dp_ids.end());
  }
  EXPECT_EQ(ids.size(), 4);
}

TEST(Units, APrefillsIdsFitIn32BitsAndADecodesLieAbove) {
  for (const uint64_t id : {uint64_t{1}, uint64_t{428470}, uint64_t{429495}, UINT64_MAX}) {
    const uint64_t prefill = *UnitsOf(OfferOf(4, id), v1::ROLE_PREFILL, false)[0].dp_ids.rbegin();
    EXPECT_LE(prefill, UINT32_MAX);
    EXPECT_GT(*UnitsOf(OfferOf(4, id), v1::ROLE_DECODE, false)[0].dp_ids.begin(), prefill);
  }
}

TEST(Offers, OfAnImpossibleShapeAreRefused) {
  EXPECT_TRUE(CheckOffer(OfferOf(2)).ok());
  EXPECT_FALSE(CheckOffer(OfferOf(0)).ok());
  EXPECT_FALSE(CheckOffer(OfferOf(3)).ok());
  v1::Offer uneven = OfferOf(1);
  uneven.mutable_roster()->mutable_pods(1)->clear_chips();
  EXPECT_FALSE(CheckOffer(uneven).ok());
}

TEST(RankTable, TellsTwoPodsOfOneNodeApart) {
  v1::Roster roster = OfferOf(1).roster();
  EXPECT_EQ(json::parse(FormatRankTable(roster, false))["server_list"][1]["server_id"], "10.0.0.1");
  roster.mutable_pods(1)->set_host_ip("10.0.0.0");
  const json table = json::parse(FormatRankTable(roster, true));
  EXPECT_EQ(table["version"], "1.2");
  EXPECT_EQ(table["server_list"][1]["server_id"], "10.1.0.1");
  EXPECT_EQ(table["super_pod_list"][1],
            json::parse(R"({"super_pod_id": "1", "server_list": [{"server_id": "10.1.0.1"}]})"));
}

TEST(RankTable, NeedsEachChipsAddressAndSuperPod) {
  v1::PodInventory pod = OfferOf(1).roster().pods(0);
  pod.clear_super_pod_id();
  EXPECT_TRUE(CheckChips(pod, false).ok());
  EXPECT_THAT(CheckChips(pod, true).error().message, HasSubstr("super_pod_id"));
  pod.mutable_chips(1)->clear_ip();
  EXPECT_THAT(CheckChips(pod, false).error().message, HasSubstr("device_ip for NPU 6"));
}

}  // namespace
}  // namespace tandem::agent::mindie
