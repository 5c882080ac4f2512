#include "agent/worker/sampler.h"

#include <gmock/gmock.h>

#include <cmath>
#include <map>

namespace tandem::worker {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Key;
using testing::Pair;

std::vector<float> Logits() {
  return {std::log(0.1F) + 5, std::log(0.6F) + 5, std::log(0.3F) + 5, -INFINITY};
}

v1::Sampling Settings(float temperature, float top_p = 1, uint32_t top_k = 0) {
  v1::Sampling sampling;
  sampling.set_temperature(temperature);
  sampling.set_top_p(top_p);
  sampling.set_top_k(top_k);
  return sampling;
}

std::map<int32_t, double> Frequencies(const v1::Sampling& sampling,
                                      const std::vector<float>& logits = Logits()) {
  constexpr int kDraws = 5000;
  Sampler sampler;
  std::map<int32_t, double> frequencies;
  for (uint32_t position = 0; position < kDraws; ++position) {
    frequencies[*sampler.Pick(logits, sampling, position)] += 1.0 / kDraws;
  }
  return frequencies;
}

auto Share(int32_t token, double share) {
  return Pair(token, DoubleNear(share, 0.025));
}

TEST(Sampler, FollowsTheDistribution) {
  EXPECT_THAT(Frequencies(Settings(1)), ElementsAre(Share(0, 0.1), Share(1, 0.6), Share(2, 0.3)));
}

TEST(Sampler, SharpensWithALowerTemperature) {
  EXPECT_THAT(Frequencies(Settings(0.5)),
              ElementsAre(Share(0, 0.01 / 0.46), Share(1, 0.36 / 0.46), Share(2, 0.09 / 0.46)));
  EXPECT_THAT(Frequencies(Settings(1e-30)), ElementsAre(Key(1)));
  EXPECT_THAT(Frequencies(Settings(0)), ElementsAre(Key(1)));
}

TEST(Sampler, TopKAndTopPKeepTheLikeliest) {
  const auto first_two = ElementsAre(Share(1, 2.0 / 3), Share(2, 1.0 / 3));
  EXPECT_THAT(Frequencies(Settings(1, 1, 2)), first_two);
  EXPECT_THAT(Frequencies(Settings(1, 0.7)), first_two);
  EXPECT_THAT(Frequencies(Settings(1, 0)), ElementsAre(Key(1)));
  // Of what top-k leaves, the likeliest alone has two thirds.
  EXPECT_THAT(Frequencies(Settings(1, 0.65, 2)), ElementsAre(Key(1)));
}

TEST(Sampler, FindsANucleusWiderThanItsFirstSort) {
  const auto frequencies = Frequencies(Settings(1, 0.5), std::vector<float>(200, 0));
  EXPECT_EQ(frequencies.size(), 100);
  EXPECT_EQ(frequencies.rbegin()->first, 99);
}

TEST(Sampler, DependsOnSeedAndPositionOnly) {
  const std::vector<float> flat(1000, 0);
  v1::Sampling sampling = Settings(1);
  Sampler used;
  const int32_t earlier = *used.Pick(flat, sampling, 8);
  const int32_t token = *used.Pick(flat, sampling, 9);
  EXPECT_NE(token, earlier);
  EXPECT_EQ(*Sampler().Pick(flat, sampling, 9), token);
  sampling.set_seed(1);
  EXPECT_NE(*Sampler().Pick(flat, sampling, 8), token);
  EXPECT_NE(*Sampler().Pick(flat, sampling, 9), token);
}

TEST(Sampler, ReportsLogprobsFromBeforeTemperature) {
  v1::Sampling sampling = Settings(0.1, 1, 1);
  sampling.set_top_logprobs(2);
  Sampler sampler;
  const v1::Token token =
      sampler.Describe(*sampler.Pick(Logits(), sampling, 0), Logits(), sampling);
  EXPECT_NEAR(token.logprob(), std::log(0.6), 1e-5);
  ASSERT_EQ(token.candidates_size(), 2);
  EXPECT_EQ(token.candidates(1).id(), 2);
  EXPECT_NEAR(token.candidates(1).logprob(), std::log(0.3), 1e-5);
}

TEST(Sampler, RefusesLogitsThatAreNotFinite) {
  for (const std::vector<float>& logits : {std::vector<float>{1, NAN}, {INFINITY, 0}, {}}) {
    EXPECT_FALSE(Sampler().Pick(logits, Settings(0), 0).ok());
  }
}

TEST(Sampler, FindsTheFirstHighestAndANanWhereverTheyAre) {
  for (size_t place = 0; place < 37; ++place) {
    std::vector<float> logits(37, -INFINITY);
    logits[place] = logits.back() = -1;
    EXPECT_EQ(*Sampler().Pick(logits, {}, 0), place);
    logits.assign(37, 0);
    logits[place] = NAN;
    EXPECT_FALSE(Sampler().Pick(logits, {}, 0).ok()) << place;
  }
}

}  // namespace
}  // namespace tandem::worker
