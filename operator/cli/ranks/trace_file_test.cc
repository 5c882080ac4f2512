#include "operator/cli/ranks/trace_file.h"

#include <gmock/gmock.h>

namespace tandem::cli {
namespace {

// Groups of `tp` ranks, each of whose steps took 1000 µs in all.
v1::Trace WithWaits(uint32_t tp, const std::vector<uint64_t>& waits) {
  v1::Trace trace;
  for (uint32_t rank = 0; rank < waits.size(); ++rank) {
    v1::RankTrace& recorded = *trace.add_ranks();
    recorded.set_rank(rank);
    recorded.set_group(rank / tp);
    recorded.set_step_time(1000);
    recorded.set_wait_time(waits[rank]);
  }
  return trace;
}

TEST(NameStragglers, NamesTheRankThatAloneDoesNotWait) {
  EXPECT_THAT(NameStragglers(WithWaits(3, {300, 320, 290, 600, 620, 100})),
              testing::ElementsAre("the others wait for rank 5, for 50% of their steps"));
}

TEST(NameStragglers, RanksThatAreAloneHaveNone) {
  EXPECT_THAT(NameStragglers(WithWaits(1, {0, 900})), testing::IsEmpty());
}

}  // namespace
}  // namespace tandem::cli
