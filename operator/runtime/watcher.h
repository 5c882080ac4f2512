#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <variant>

#include "common/clock.h"
#include "operator/kube/client.h"

namespace tandem::runtime {

// What a Watcher keeps up to date.
class Mirror {
 public:
  virtual ~Mirror() = default;

  // A list counts only once it ends. One that is begun again is forgotten.
  virtual void BeginList() = 0;
  virtual void AddListed(nlohmann::json object) = 0;
  virtual void EndList(const std::string& resource_version) = 0;

  // The server does not serve the kind at all. That holds until the next list ends.
  virtual void MarkAbsent() = 0;

  virtual void Apply(kube::Change change, nlohmann::json object) = 0;
};

// Lists a selection, then follows it. It lists again only when the server cannot resume.
class Watcher {
 public:
  // How often it looks for an optional kind that is absent.
  static constexpr Duration kAbsenceInterval = std::chrono::seconds(5);

  Watcher(kube::Client& client, kube::Selection selection, Mirror& mirror,
          std::function<TimePoint()> now = Now);

  // Makes one list or one watch, and says how long to wait before the next step.
  Duration Step();

  void Run(const std::stop_token& stop);

  // Makes a missing CRD or right an answer for the mirror, where otherwise it is an error. A
  // missing right is logged once, with `loss`: what does not work without it.
  void TolerateAbsence(std::string loss) { loss_ = std::move(loss); }

 private:
  struct Listing {};
  struct Watching {
    std::string resource_version;
  };
  using State = std::variant<Listing, Watching>;

  struct Transition {
    State next;
    Status outcome;
    // Unless the outcome is an error.
    Duration pause{};
  };

  Transition Advance(const Listing& state);
  Transition Advance(Watching state);
  Duration BackOff();

  kube::Client& client_;
  const kube::Selection selection_;
  Mirror& mirror_;
  const std::function<TimePoint()> now_;

  // Nothing unless the kind is optional.
  std::optional<std::string> loss_;
  // Whether a refusal has been logged since the last whole list.
  bool is_refused_ = false;
  State state_;
  Duration backoff_{};
  TimePoint last_failure_;
};

}  // namespace tandem::runtime
