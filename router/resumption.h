#pragma once

#include <optional>
#include <string>

#include "common/clock.h"
#include "common/result.h"
#include "router/instances/table.h"
#include "router/stage.h"

namespace tandem::router {

// How an attempt ended before its answer did.
struct Setback {
  Stage stage = Stage::kQueue;
  Error error;
  // The addresses of its instances. Empty for one that it had not come to pick.
  std::string decode;
  std::string prefill;
};

// Decides whether one request is tried again, when, and where rather not. It reads no clock.
class Resumption {
 public:
  // `timeout` bounds the request's waits from one token of decode's to the next, added up.
  explicit Resumption(Duration timeout) : timeout_(timeout) {}

  // The pause before the next attempt, or the error for the client.
  Result<Duration> Judge(const Setback& setback);

  // Decode has given a token. Prefill's do not count: it gives one in each attempt, even if decode
  // can never take over.
  void NoteProgress();
  // Decode has dropped the request and said how it goes on, so it counts as resumed.
  void NoteContinuation() { last_loss_ = {Code::kUnavailable, "decode ran out of memory"}; }
  void NoteWait(Duration waited) { streak_.waited += waited; }

  // How much longer the request may wait.
  [[nodiscard]] Duration patience() const;
  // The error for the client once that is nothing. `obstacle` is what keeps the request waiting.
  [[nodiscard]] Error OutOfPatience(const Error& obstacle) const;

  // Whether it has ever lost an instance.
  [[nodiscard]] bool resumed() const { return last_loss_.has_value(); }
  [[nodiscard]] bool suspect() const { return streak_.suspect; }
  [[nodiscard]] const Strikes& strikes() const { return streak_.strikes; }

 private:
  // What has happened since the last progress.
  struct Streak {
    int losses = 0;
    int corruptions = 0;
    bool suspect = false;
    Duration waited{};
    Strikes strikes;
  };

  Status CountLoss(const Error& error);
  // Marks the instances that may be at fault, and returns the pause that their marks call for.
  Duration Strike(const Setback& setback);

  Duration timeout_;
  Streak streak_;
  int suspicions_ = 0;
  std::optional<Error> last_loss_;
};

}  // namespace tandem::router
