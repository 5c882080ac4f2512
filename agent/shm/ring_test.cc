#include "agent/shm/ring.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <random>
#include <thread>

#include "agent/shm/link.h"
#include "agent/shm/segment.h"

namespace tandem::shm {
namespace {

using testing::HasSubstr;

TimePoint Patiently() {
  return After(std::chrono::seconds(60));
}

std::string RandomMessage(std::mt19937& random, size_t max_size) {
  std::string message(random() % (max_size + 1), '\0');
  for (char& byte : message) {
    byte = static_cast<char>(random());
  }
  return message;
}

class RingTest : public testing::Test {
 protected:
  RingState state_{};
  std::array<char, 61> data_{};
  Ring ring_{state_, data_};
  std::string message_;
};

TEST_F(RingTest, KeepsMessagesWholeAcrossTheWrap) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    const std::string sent = RandomMessage(random, data_.size() - 4);
    ASSERT_TRUE(ring_.Write(sent, Now()).ok());
    ASSERT_TRUE(ring_.Read(message_, Now()).ok());
    ASSERT_EQ(message_, sent);
  }
}

TEST_F(RingTest, CarriesMessagesLargerThanItselfBetweenThreads) {
  constexpr int kCount = 300;
  const std::jthread writer([this] {
    Ring own_side(state_, data_);
    std::mt19937 random(2);
    for (int index = 0; index < kCount; ++index) {
      ASSERT_TRUE(own_side.Write(RandomMessage(random, 400), Patiently()).ok());
    }
  });
  std::mt19937 random(2);
  for (int index = 0; index < kCount; ++index) {
    ASSERT_TRUE(ring_.Read(message_, Patiently()).ok());
    ASSERT_EQ(message_, RandomMessage(random, 400));
  }
}

TEST_F(RingTest, StaysUsableAfterAnIdleTimeout) {
  EXPECT_EQ(ring_.Read(message_, Now()).error().code, Code::kDeadlineExceeded);
  ASSERT_TRUE(ring_.Write("later", Now()).ok());
  ASSERT_TRUE(ring_.Read(message_, Now()).ok());
  EXPECT_EQ(message_, "later");
}

TEST_F(RingTest, NeverShowsAHalfWrittenMessage) {
  EXPECT_EQ(ring_.Write(std::string(100, 'x'), Now()).error().code, Code::kDeadlineExceeded);
  EXPECT_EQ(ring_.Read(message_, Patiently()).error().code, Code::kDataLoss);
  EXPECT_EQ(message_, "");
}

TEST_F(RingTest, GivesUpOnATruncatedMessageLongBeforeAFarDeadline) {
  ring_.set_waiting({.limit = std::chrono::milliseconds(10)});
  data_[0] = 20;
  state_.written = 10;
  EXPECT_EQ(ring_.Read(message_, After(std::chrono::hours(1))).error().code, Code::kDataLoss);
  EXPECT_TRUE(ring_.closed());
}

TEST_F(RingTest, JoinsPartsIntoOneMessage) {
  EXPECT_FALSE(ring_.AwaitReadable(Now()));
  ASSERT_TRUE(ring_.WriteParts({"one", "", " two"}, Now()).ok());
  EXPECT_TRUE(ring_.AwaitReadable(Now()));
  ASSERT_TRUE(ring_.Read(message_, Now()).ok());
  EXPECT_EQ(message_, "one two");
}

TEST_F(RingTest, KnowsWhetherAWriteWouldWait) {
  ASSERT_TRUE(ring_.Write("123456", Now()).ok());
  EXPECT_TRUE(ring_.HasRoomFor(47));
  EXPECT_FALSE(ring_.HasRoomFor(48));
  ASSERT_TRUE(ring_.Write(std::string(47, 'x'), Now()).ok());
  EXPECT_FALSE(ring_.HasRoomFor(0));
  ring_.Close();
  EXPECT_TRUE(ring_.HasRoomFor(48));
}

TEST_F(RingTest, ASpinEndsAtTheDeadline) {
  ring_.set_waiting({.spin = std::chrono::hours(1)});
  EXPECT_EQ(ring_.Read(message_, After(std::chrono::milliseconds(1))).error().code,
            Code::kDeadlineExceeded);
}

TEST_F(RingTest, CloseWakesAReaderAfterItHasTakenWhatWasSent) {
  ASSERT_TRUE(ring_.Write("last", Now()).ok());
  const std::jthread closer([this] { ring_.Close(); });
  ASSERT_TRUE(ring_.Read(message_, Patiently()).ok());
  EXPECT_EQ(message_, "last");
  EXPECT_EQ(ring_.Read(message_, Patiently()).error().code, Code::kUnavailable);
  EXPECT_EQ(ring_.Write("more", Patiently()).error().code, Code::kUnavailable);
}

TEST_F(RingTest, RefusesAnImpossibleWritePosition) {
  state_.written = 1000;
  EXPECT_THAT(ring_.Read(message_, Now()).error().message, HasSubstr("impossible position"));
}

TEST_F(RingTest, RefusesAnImpossibleReadPosition) {
  state_.consumed = 5;
  EXPECT_THAT(ring_.Write("x", Now()).error().message, HasSubstr("impossible position"));
}

TEST_F(RingTest, RefusesAnImpossibleLength) {
  data_.fill('\xFF');
  state_.written = 4;
  EXPECT_THAT(ring_.Read(message_, Now()).error().message, HasSubstr("over the limit"));
}

TEST(Segment, EchoesThroughAnotherProcess) {
  const Segment segment = *Segment::Create();
  const pid_t child = fork();
  if (child == 0) {
    const Segment attached = *Segment::Attach(UniqueFd(dup(segment.fd())));
    std::string message;
    while (attached.ToRank(Channel::kKv).Read(message, Patiently()).ok() &&
           attached.ToAgent(Channel::kKv).Write(message, Patiently()).ok()) {
    }
    _exit(0);
  }
  std::mt19937 random(3);
  for (const size_t max_size : {0, 64, 4096, 3 << 20}) {
    const std::string sent = RandomMessage(random, max_size);
    std::string echoed;
    EXPECT_TRUE(segment.ToRank(Channel::kKv).Write(sent, Patiently()).ok());
    EXPECT_TRUE(segment.ToAgent(Channel::kKv).Read(echoed, Patiently()).ok());
    EXPECT_TRUE(echoed == sent);
  }
  segment.CloseRings();
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Segment, CannotBeResized) {
  EXPECT_NE(ftruncate(Segment::Create()->fd(), 0), 0);
}

TEST(Segment, NamesBothVersionsWhenTheyDiffer) {
  const Segment segment = *Segment::Create();
  const uint32_t version = 99;
  ASSERT_EQ(pwrite(segment.fd(), &version, sizeof version, 8), 4);
  EXPECT_THAT(Segment::Attach(UniqueFd(dup(segment.fd()))).error().message,
              HasSubstr("has version 99, and this rank speaks 3"));
}

TEST(Segment, TellsTheRankWhoItIs) {
  const Segment segment = *Segment::Create({.rank = 5, .threads = 3});
  const RankIdentity identity = Segment::Attach(UniqueFd(dup(segment.fd())))->identity();
  EXPECT_EQ(identity.rank, 5);
  EXPECT_EQ(identity.threads, 3);
}

TEST(Segment, KeepsItsRingsApart) {
  const Segment segment = *Segment::Create();
  std::vector<Ring> rings;
  for (const Channel channel :
       {Channel::kExecute, Channel::kControl, Channel::kKv, Channel::kRecovery, Channel::kError}) {
    rings.push_back(segment.ToRank(channel));
    rings.push_back(segment.ToAgent(channel));
  }
  const auto filling = [](size_t index) {
    return std::string((index < 6 ? 512 : 32) * 1024 - 4, 'a' + index);
  };
  for (size_t index = 0; index < rings.size(); ++index) {
    ASSERT_TRUE(rings[index].Write(filling(index), Now()).ok());
    EXPECT_FALSE(rings[index].HasRoomFor(0));
  }
  segment.CloseRings();
  for (size_t index = 0; index < rings.size(); ++index) {
    std::string message;
    ASSERT_TRUE(rings[index].Read(message, Now()).ok());
    EXPECT_TRUE(message == filling(index)) << index;
    EXPECT_TRUE(rings[index].closed());
  }
}

TEST(Link, CarriesMessagesBothWaysAfterAMove) {
  Link created = *Link::Create();
  Ring to_member = created.ToMember();
  const Link root = std::move(created);
  const Link member = *Link::Attach(UniqueFd(dup(root.fd())));
  ASSERT_TRUE(to_member.Write("down", Now()).ok());
  ASSERT_TRUE(member.ToRoot().Write("up", Now()).ok());
  std::string message;
  ASSERT_TRUE(member.ToMember().Read(message, Now()).ok());
  EXPECT_EQ(message, "down");
  ASSERT_TRUE(root.ToRoot().Read(message, Now()).ok());
  EXPECT_EQ(message, "up");
}

TEST(Link, IsNotInheritedOnceAttached) {
  const Link link = *Link::Attach(UniqueFd(dup(Link::Create()->fd())));
  EXPECT_EQ(fcntl(link.fd(), F_GETFD), FD_CLOEXEC);
}

TEST(Link, IsNotMistakenForASegment) {
  EXPECT_THAT(Link::Attach(UniqueFd(dup(Segment::Create()->fd()))).error().message,
              HasSubstr("is not a link between ranks"));
}

TEST(Link, LeavesTheRootOfSixteenUnderEightMebibytes) {
  EXPECT_LT(Segment::bytes() + 15 * Link::bytes(), 8 << 20);
}

}  // namespace
}  // namespace tandem::shm
