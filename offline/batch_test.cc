#include "offline/batch.h"

#include <gmock/gmock.h>

#include <latch>

namespace tandem::offline {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::vector<size_t> Numbers(const std::vector<Batch::Done>& done) {
  std::vector<size_t> numbers(done.size());
  std::ranges::transform(done, numbers.begin(), &Batch::Done::line_number);
  return numbers;
}

TEST(Batch, ALineWaitsForThoseBeforeIt) {
  const std::vector<Line> lines = SplitLines("slow\n\nb\nc").value();
  std::latch others(2);
  std::latch release(1);
  std::latch all(3);
  const auto work = [&](const Line& line, const std::stop_token&) -> Result<Completion> {
    line.text == "slow" ? release.wait() : others.count_down();
    return Completion();
  };
  Batch batch(lines, work, [&] { all.count_down(); });
  batch.Start(2);
  others.wait();
  EXPECT_THAT(batch.Take(), IsEmpty());
  release.count_down();
  all.wait();
  EXPECT_THAT(Numbers(batch.Take()), ElementsAre(1, 3, 4));
}

TEST(Batch, AnErrorEndsTheWorkAndKeepsWhatIsComplete) {
  const std::vector<Line> lines = SplitLines("a\nfails\nc").value();
  std::latch two(2);
  const auto work = [](const Line& line, const std::stop_token&) -> Result<Completion> {
    return line.text == "fails" ? Error{Code::kUnavailable, "gone"} : Result(Completion());
  };
  Batch batch(lines, work, [&] { two.count_down(); });
  batch.Start(1);
  two.wait();
  EXPECT_THAT(Numbers(batch.Stop()), ElementsAre(1));
  EXPECT_EQ(batch.error().value().message, "gone");
}

}  // namespace
}  // namespace tandem::offline
