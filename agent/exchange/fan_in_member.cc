#include <fmt/core.h>

#include <tuple>

#include "agent/exchange/fan_in.h"
#include "agent/exchange/term.h"

namespace tandem::exchange {
namespace {

// A term up to this size is sent unasked. If the step has failed it stays unread for a while, so
// the ring must hold several.
constexpr size_t kMaxUnaskedBytes = 32 * 1024;

FanIn::Loss LossIn(const Message& notice) {
  FanIn::Loss loss{.message = std::string(notice.text)};
  for (size_t index = 0; index < notice.header.number_count; ++index) {
    loss.ranks.push_back(ItemAt<uint32_t>(notice.numbers, index));
  }
  return loss;
}

}  // namespace

Status FanIn::SumAsMember(const Tensor& tensor) {
  Peer& root = peers_.front();
  awaited_rank_ = root.rank();
  const Message term = TermMessage(tensor, selected_rows_);
  if (term.numbers.size() + term.values.size() > kMaxUnaskedBytes) {
    TANDEM_RETURN_IF_ERROR(AskRoot({.header = {.kind = Kind::kOffer}}, tensor));
    if (!root.message().Is(Kind::kGoAhead)) {
      return LoseRoot("sent a wrong answer to an offer", tensor);
    }
    root.Drop();
  }
  TANDEM_RETURN_IF_ERROR(AskRoot(term, tensor));
  if (const Status status = CheckSum(root.message(), tensor); !status.ok()) {
    return LoseRoot("sent " + status.error().message, tensor);
  }
  if (!tensor.values.empty()) {
    std::memcpy(tensor.values.data(), root.message().values.data(), tensor.values.size_bytes());
  }
  return {};
}

Status FanIn::AskRoot(const Message& message, const Tensor& tensor) {
  Peer& root = peers_.front();
  const Duration patience = 2 * options_.timeout;
  const TimePoint deadline = After(patience);
  Result<bool> answered = root.Await(turn_, Now(), deadline);
  if (answered.ok() && !*answered) {
    // If this fails, the root may still say why: it names a lost rank before it closes the links.
    std::ignore = root.Send(turn_, message, deadline);
    const TimePoint start = Now();
    answered = root.Await(turn_, deadline, deadline);
    options_.note_wait(root.rank(), start);
  }
  if (!answered.ok()) {
    return LoseRoot("closed or broke its link", tensor);
  }
  if (!*answered) {
    return LoseRoot(fmt::format("did not answer within {:g} s", ToSeconds(patience)), tensor);
  }

  const Message& answer = root.message();
  if (answer.Is(Kind::kLoss) && !answer.numbers.empty()) {
    return Lose(LossIn(answer));
  }
  if (answer.turn() != turn_) {
    return LoseRoot(
        fmt::format("answered for round {} of step {}", answer.header.round, answer.header.step),
        tensor);
  }
  if (answer.Is(Kind::kFailure)) {
    failure_ = {CodeFromNumber(answer.header.code), std::string(answer.text)};
    return *failure_;
  }
  return {};
}

Error FanIn::LoseRoot(std::string_view what_it_did, const Tensor& tensor) {
  return Lose({options_.first_rank}, what_it_did, tensor);
}

}  // namespace tandem::exchange
