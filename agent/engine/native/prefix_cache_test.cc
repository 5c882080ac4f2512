#include "agent/engine/native/prefix_cache.h"

#include <gmock/gmock.h>

namespace tandem::agent {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// Runs of one token each, given as its id and their length.
std::vector<int32_t> Runs(std::initializer_list<std::pair<int32_t, size_t>> runs) {
  std::vector<int32_t> tokens;
  for (const auto& [token, length] : runs) {
    tokens.insert(tokens.end(), length, token);
  }
  return tokens;
}

TEST(PrefixCache, FindsTheLongestStartButForThePromptsLastToken) {
  PrefixCache cache({.tokens = 1000});
  ASSERT_TRUE(cache.Offer(1, "", Runs({{1, 40}, {2, 10}})));
  ASSERT_TRUE(cache.Offer(2, "", Runs({{1, 40}, {3, 60}})));
  const auto found = cache.Find("", Runs({{1, 40}, {2, 5}, {4, 5}}));
  ASSERT_TRUE(found);
  EXPECT_EQ(std::tie(found->sequence, found->length, found->common), std::tuple(1U, 50U, 45U));
  EXPECT_EQ(cache.Find("", Runs({{1, 40}, {3, 60}}))->common, 99);
  EXPECT_FALSE(cache.Find("", Runs({{1, 31}, {5, 50}})));
  EXPECT_FALSE(cache.Find("an adapter", Runs({{1, 40}, {3, 60}})));
}

TEST(PrefixCache, ATurnReplacesTheOneBeforeAndARepeatAddsNothing) {
  PrefixCache cache({.tokens = 1000});
  ASSERT_TRUE(cache.Offer(1, "", Runs({{1, 40}})));
  ASSERT_TRUE(cache.Offer(2, "an adapter", Runs({{1, 40}})));
  ASSERT_TRUE(cache.Offer(3, "", Runs({{1, 40}, {2, 10}})));
  EXPECT_THAT(cache.TakeForgotten(), ElementsAre(1));
  EXPECT_FALSE(cache.Offer(4, "", Runs({{1, 40}, {2, 10}})));
  EXPECT_FALSE(cache.Offer(5, "", Runs({{1, 35}})));
  EXPECT_THAT(cache.TakeForgotten(), IsEmpty());
}

TEST(PrefixCache, ForgetsTheLeastRecentlyUsedToStayWithinItsBound) {
  PrefixCache cache({.tokens = 100});
  ASSERT_TRUE(cache.Offer(1, "", Runs({{1, 40}})));
  ASSERT_TRUE(cache.Offer(2, "", Runs({{2, 40}})));
  cache.Touch(1);
  EXPECT_FALSE(cache.Offer(3, "", Runs({{3, 101}})));
  ASSERT_TRUE(cache.Offer(4, "", Runs({{4, 40}})));
  EXPECT_THAT(cache.TakeForgotten(), ElementsAre(2));
  EXPECT_FALSE(PrefixCache({}).Offer(1, "", Runs({{1, 40}})));
}

TEST(PrefixCache, InASharedPoolNothingLongerThanThePromptIsLoaded) {
  PrefixCache cache({.tokens = 1000, .fits_within_prompt = true});
  ASSERT_TRUE(cache.Offer(1, "", Runs({{1, 40}, {2, 40}})));
  EXPECT_FALSE(cache.Find("", Runs({{1, 40}, {3, 39}})));
  EXPECT_TRUE(cache.Find("", Runs({{1, 40}, {3, 40}})));
}

}  // namespace
}  // namespace tandem::agent
