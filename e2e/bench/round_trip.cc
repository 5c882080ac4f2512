// Prints the mean nanoseconds of back-to-back round trips between an agent and its ranks'
// processes. Every rank gets the message, the first sends it back, and the others answer with
// nothing.
//
//   round-trip-bench ring|mailbox|spin BYTES RANKS [AGENT_CORE RANKS_CORE]

#include <fmt/core.h>
#include <sys/mman.h>

#include <atomic>
#include <cstring>
#include <map>
#include <optional>
#include <vector>

#include "agent/shm/segment.h"
#include "common/exit_code.h"
#include "e2e/bench/mailbox/mailbox.h"

namespace tandem::bench {
namespace {

// Many times round a ring.
constexpr auto kWarmUpTime = std::chrono::milliseconds(50);
constexpr auto kMeasuredTime = std::chrono::milliseconds(200);
constexpr int kTripsBetweenLooks = 100;
constexpr auto kTimeout = std::chrono::minutes(1);

struct Setup {
  std::string message;
  size_t ranks = 1;
  std::optional<int> ranks_core;

  void StartRank(const std::function<void()>& serve) const {
    StartChild([&] {
      if (ranks_core) {
        PinTo(*ranks_core);
      }
      serve();
    });
  }
};

// `trip` leaves the answer in its argument.
template <typename Trip>
double MeanNanoseconds(const Setup& setup, const Trip& trip) {
  std::string answer;
  double mean = 0;
  for (const Duration length : {kWarmUpTime, kMeasuredTime}) {
    const TimePoint start = Now();
    int trips = 0;
    for (; Now() - start < length; trips += kTripsBetweenLooks) {
      for (int index = 0; index < kTripsBetweenLooks; ++index) {
        trip(answer);
      }
    }
    mean = ToSeconds(Now() - start) * 1e9 / trips;
  }
  if (answer != setup.message) {
    Abort("the message came back changed");
  }
  return mean;
}

void Require(const Status& status) {
  if (!status.ok()) {
    Abort(status.error().message);
  }
}

double OverRings(const Setup& setup) {
  const TimePoint deadline = After(kTimeout);
  std::vector<shm::Segment> segments;
  std::vector<shm::Ring> to_ranks;
  std::vector<shm::Ring> from_ranks;
  for (size_t rank = 0; rank < setup.ranks; ++rank) {
    const shm::Segment& segment = segments.emplace_back(*shm::Segment::Create());
    shm::Ring& requests = to_ranks.emplace_back(segment.ToRank(shm::Channel::kExecute));
    shm::Ring& replies = from_ranks.emplace_back(segment.ToAgent(shm::Channel::kExecute));
    setup.StartRank([&] {
      for (std::string request; requests.Await(request).ok();) {
        Require(replies.Write(rank == 0 ? request : std::string_view(), deadline));
      }
    });
  }
  std::string nothing;
  return MeanNanoseconds(setup, [&](std::string& answer) {
    for (shm::Ring& ring : to_ranks) {
      Require(ring.Write(setup.message, deadline));
    }
    for (size_t rank = 0; rank < setup.ranks; ++rank) {
      Require(from_ranks[rank].Await(rank == 0 ? answer : nothing));
    }
  });
}

double OverMailbox(const Setup& setup) {
  Mailbox& mailbox = Mailbox::Create(setup.ranks);
  for (size_t rank = 0; rank < setup.ranks; ++rank) {
    setup.StartRank([&] {
      for (std::string request;;) {
        mailbox.Fetch(rank, request);
        mailbox.Reply(rank, request);
      }
    });
  }
  return MeanNanoseconds(setup, [&](std::string& answer) {
    mailbox.Broadcast(setup.message);
    mailbox.CollectReply([&answer](std::string_view reply) { answer = reply; });
  });
}

// The limit: a counter beside one buffer, and a core that does nothing but watch it.
struct alignas(4096) SpinSlot {
  void Write(uint64_t turn, std::string_view message) {
    std::memcpy(bytes.data(), message.data(), message.size());
    written.store(turn, std::memory_order_release);
  }

  void Read(uint64_t turn, std::string& message) const {
    while (written.load(std::memory_order_acquire) != turn) {
    }
    std::memcpy(message.data(), bytes.data(), message.size());
  }

  std::atomic<uint64_t> written;
  alignas(64) std::array<char, Mailbox::kMaxMessageBytes> bytes;
};

double OverSpin(const Setup& setup) {
  void* memory = mmap(nullptr, 2 * sizeof(SpinSlot), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED || setup.ranks != 1) {
    Abort("a spin needs its memory, and exactly one rank");
  }
  SpinSlot& requests = static_cast<SpinSlot*>(memory)[0];
  SpinSlot& replies = static_cast<SpinSlot*>(memory)[1];
  setup.StartRank([&] {
    std::string request(setup.message.size(), 0);
    for (uint64_t turn = 1;; ++turn) {
      requests.Read(turn, request);
      replies.Write(turn, request);
    }
  });
  uint64_t turn = 0;
  return MeanNanoseconds(setup, [&](std::string& answer) {
    answer.resize(setup.message.size());
    requests.Write(++turn, setup.message);
    replies.Read(turn, answer);
  });
}

}  // namespace
}  // namespace tandem::bench

int main(int argc, char** argv) {
  namespace bench = tandem::bench;
  const std::vector<std::string> words(argv + 1, argv + argc);
  bench::Setup setup{.message = std::string(std::stoul(words.at(1)), 'x'),
                     .ranks = std::stoul(words.at(2))};
  if (words.size() > 3) {
    bench::PinTo(std::stoi(words[3]));
    setup.ranks_core = std::stoi(words.at(4));
  }
  const std::map<std::string, double (*)(const bench::Setup&)> kinds = {
      {"ring", bench::OverRings}, {"mailbox", bench::OverMailbox}, {"spin", bench::OverSpin}};
  fmt::print("{}\n", kinds.at(words[0])(setup));
  return tandem::kExitOk;
}
