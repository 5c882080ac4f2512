#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "agent/health/health.h"
#include "common/clock.h"

namespace tandem::agent {

// What routers are told about this instance: whether it takes requests, and how many it has. Any
// thread may use it.
class LoadBoard {
 public:
  enum class Readiness { kNotReady, kRecovering, kReady };

  struct View {
    Readiness readiness = Readiness::kNotReady;
    uint32_t legs_of_other_routers = 0;
    std::optional<Links> links;
    // Shared, since a view is made and compared at the start and end of each leg.
    std::shared_ptr<const std::vector<std::string>> adapters;

    bool operator==(const View&) const = default;
  };

  // Counts one leg for as long as it lives.
  class Entry {
   public:
    Entry(LoadBoard& board, std::string router_id);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

    // The board was sealed first, so the leg must not begin.
    [[nodiscard]] bool too_late() const { return too_late_; }

   private:
    LoadBoard& board_;
    std::string router_id_;
    bool too_late_ = false;
  };

  void Set(Readiness readiness, const std::optional<Links>& links = std::nullopt);
  void SetAdapters(const std::vector<std::string>& names);

  // Ends a drain if there is no leg, in one step: a leg that began between the count and the exit
  // could give its client a token and then be lost.
  [[nodiscard]] bool SealIfIdle();

  // Ends every Await, now and later.
  void Close();

  [[nodiscard]] uint32_t legs() const;

  // The view for one router, as soon as it differs from `last`, or else at the deadline. Nothing
  // once the board is closed.
  std::optional<View> Await(const std::string& router_id, const std::optional<View>& last,
                            TimePoint deadline);

 private:
  void Count(const std::string& router_id, int change);

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Readiness readiness_ = Readiness::kNotReady;
  std::optional<Links> links_;
  std::shared_ptr<const std::vector<std::string>> adapters_ =
      std::make_shared<const std::vector<std::string>>();
  bool sealed_ = false;
  bool closed_ = false;
  // `legs_` is the sum of the map, which holds no zeros.
  std::map<std::string, uint32_t> legs_by_router_;
  uint32_t legs_ = 0;
};

}  // namespace tandem::agent
