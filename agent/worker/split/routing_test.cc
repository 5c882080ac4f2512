#include "agent/worker/split/routing.h"

#include <gmock/gmock.h>

#include <cmath>

namespace tandem::worker::split {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::FloatEq;
using testing::IsEmpty;
using testing::IsNan;

TEST(Routing, KeepsOnlyThePicksOfItsOwnExperts) {
  Routing routing(4, 2, {.first = 2, .count = 2});
  const float three = std::log(3.0F);
  routing.Route(std::vector<float>{0, -9, -9, three,  // One of ours.
                                   5, 4, 3, 2,        // None.
                                   -9, -9, 7, 7});    // Both.
  EXPECT_THAT(routing.picks(),
              ElementsAre(FieldsAre(0, 1, FloatEq(0.75)), FieldsAre(2, 0, FloatEq(0.5)),
                          FieldsAre(2, 1, FloatEq(0.5))));
  EXPECT_THAT(routing.touched_tokens(), ElementsAre(0, 2));

  routing.Route(std::vector<float>{1, 1, 1, 1});
  EXPECT_THAT(routing.picks(), IsEmpty());
  EXPECT_THAT(routing.touched_tokens(), IsEmpty());
}

TEST(Routing, DoesNotHideANanScore) {
  Routing routing(3, 1, {.first = 1, .count = 2});
  routing.Route(std::vector<float>{5, 1, NAN});
  EXPECT_THAT(routing.picks(), ElementsAre(FieldsAre(0, 1, IsNan())));
}

}  // namespace
}  // namespace tandem::worker::split
