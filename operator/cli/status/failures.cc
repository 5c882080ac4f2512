#include "operator/cli/status/failures.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

namespace tandem::cli {
namespace {

using std::chrono::milliseconds;

constexpr auto kQuietSpell = std::chrono::minutes(10);
// A leader notices within this that a follower's process has ended.
constexpr auto kNoticeDelay = std::chrono::seconds(3);

// These reasons come from whoever runs the pod, who alone knows how it ended.
bool IsPodEnding(const api::AgentFailure& cause) {
  return cause.reason == kAgentDied || cause.reason == "OOMKilled" ||
         cause.reason == "PodDeleted" || cause.reason == "PodFailed";
}

// Whether `loss` is how a leader saw the `ending` of its follower.
bool IsEcho(const FailureReport& loss, const FailureReport& ending) {
  return loss.cause.reason == "PodLost" && IsPodEnding(ending.cause) && ending.run.empty() &&
         loss.pod == ending.pod && std::chrono::abs(TimeOf(loss) - TimeOf(ending)) < kNoticeDelay;
}

bool IsSameEvent(const FailureReport& known, const FailureReport& news) {
  if (known.instance != news.instance) {
    return false;
  }
  const bool same_id =
      !news.run.empty() && known.run == news.run && known.cause.id == news.cause.id;
  return same_id || IsEcho(known, news) || IsEcho(news, known);
}

void CopyEnding(const api::AgentFailure& from, api::AgentFailure& to) {
  to.reason = from.reason;
  to.message = from.message;
  to.exit_code = from.exit_code;
  to.signal = from.signal;
  to.last_lines = from.last_lines;
}

// Its pod and node stay, since the pod of that name may have moved.
void Complete(FailureReport& known, FailureReport news) {
  if (news.run.empty()) {
    CopyEnding(news.cause, known.cause);
    return;
  }
  if (IsPodEnding(known.cause)) {
    CopyEnding(known.cause, news.cause);
  }
  known.run = std::move(news.run);
  known.cause = std::move(news.cause);
}

}  // namespace

std::string FormatFailureTime(kube::WallTime time) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(time);
  std::string text = kube::FormatTime(whole);
  const milliseconds rest = std::chrono::floor<milliseconds>(time - whole);
  return text.insert(text.size() - 1, fmt::format(".{:03}", rest.count()));
}

kube::WallTime TimeOf(const FailureReport& failure) {
  const std::string& text = failure.cause.time;
  const auto whole = kube::ParseTime(text);
  double fraction = 0;
  if (const size_t point = text.find('.'); whole && point != std::string::npos) {
    std::from_chars(text.data() + point, text.data() + text.size(), fraction,
                    std::chars_format::fixed);
  }
  return whole.value_or(kube::WallTime()) +
         std::chrono::round<milliseconds>(std::chrono::duration<double>(fraction));
}

FailureReport FailureOf(const InstanceReport& instance, const std::string& run,
                        const api::AgentFailure& cause) {
  FailureReport failure = {.instance = instance.name, .run = run, .cause = cause};
  if (cause.pod < std::ssize(instance.pods)) {
    failure.pod = instance.pods[cause.pod].name;
    failure.node = instance.pods[cause.pod].node;
  }
  return failure;
}

const FailureReport* FindFailure(const std::vector<FailureReport>& failures,
                                 const FailureReport& wanted) {
  // An entry that has the leader's id goes before one that is merely close in time.
  const FailureReport* found = nullptr;
  for (const FailureReport& known : failures) {
    if (IsSameEvent(known, wanted) && (found == nullptr || !known.run.empty())) {
      found = &known;
    }
  }
  return found;
}

void MergeFailure(std::vector<FailureReport>& failures, FailureReport news) {
  if (const FailureReport* found = FindFailure(failures, news)) {
    Complete(failures[found - failures.data()], std::move(news));
    return;
  }
  const auto later = std::ranges::upper_bound(failures, TimeOf(news), {}, TimeOf);
  failures.insert(later, std::move(news));
}

std::size_t FirstOfTrouble(const std::vector<FailureReport>& failures, std::size_t index) {
  std::size_t first = index;
  for (std::size_t earlier = index + 1; earlier-- > 0;) {
    if (failures[earlier].instance != failures[index].instance) {
      continue;
    }
    if (failures[earlier].began_open_trouble) {
      return earlier;
    }
    if (TimeOf(failures[first]) - TimeOf(failures[earlier]) <= kQuietSpell) {
      first = earlier;
    }
  }
  return first;
}

void TrimFailures(std::vector<FailureReport>& failures, std::size_t limit) {
  while (failures.size() > limit) {
    // The newer half always stays.
    const std::size_t half = failures.size() / 2;
    std::size_t index = 0;
    while (index < half && FirstOfTrouble(failures, index) == index) {
      ++index;
    }
    failures.erase(failures.begin() + static_cast<std::ptrdiff_t>(index < half ? index : 0));
  }
}

}  // namespace tandem::cli
