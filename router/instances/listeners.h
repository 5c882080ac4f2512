#pragma once

#include <functional>
#include <list>
#include <utility>

namespace tandem::router {

// Those who want to hear of an event. For the event loop's thread only.
template <typename... Args>
class Listeners {
 public:
  using Callback = std::function<void(Args...)>;

  // Listens for as long as it lives. The list must outlive it.
  class Entry {
   public:
    Entry(Listeners& listeners, Callback callback)
        : callbacks_(listeners.callbacks_),
          position_(callbacks_.insert(callbacks_.end(), std::move(callback))) {}
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() { callbacks_.erase(position_); }

   private:
    std::list<Callback>& callbacks_;
    typename std::list<Callback>::iterator position_;
  };

  // A callback must not make or destroy an Entry.
  void Notify(Args... args) const {
    for (const Callback& callback : callbacks_) {
      callback(args...);
    }
  }

 private:
  std::list<Callback> callbacks_;
};

}  // namespace tandem::router
