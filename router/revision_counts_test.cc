#include "router/revision_counts.h"

#include <gtest/gtest.h>
#include <prometheus/registry.h>

namespace tandem::router {
namespace {

TEST(RevisionCounts, KeepsOnlyTheSeriesThatWereCountedLast) {
  prometheus::Registry registry;
  auto& family = prometheus::BuildCounter().Name("requests").Register(registry);
  RevisionCounts counts(family);
  for (int rollout = 0; rollout < 20; ++rollout) {
    counts.Increment("lasting");
    counts.Increment(std::to_string(rollout));
  }
  EXPECT_EQ(family.Collect().at(0).metric.size(), RevisionCounts::kMaxSeries);
  EXPECT_FALSE(family.Has({{"revision", "0"}}));
  EXPECT_TRUE(family.Has({{"revision", "19"}}));
  EXPECT_EQ(family.Add({{"revision", "lasting"}}).Value(), 20);
}

}  // namespace
}  // namespace tandem::router
