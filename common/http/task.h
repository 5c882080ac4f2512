#pragma once

// Boost 1.74's awaitable.hpp uses std::exchange without including this.
#include <exception>
#include <utility>
// Keep it first.
#include <boost/asio/awaitable.hpp>

namespace tandem {

// A coroutine on an Asio event loop.
//
// GCC 12 destroys some temporaries twice when they are made inside a co_await expression (braced
// aggregates and lambdas). Give those a name on the line before.
template <typename T>
using Task = boost::asio::awaitable<T>;

// For co_spawn. Our coroutines return their errors, so an exception is a bug and ends the process.
inline void RethrowIfAny(const std::exception_ptr& exception) {
  if (exception) {
    std::rethrow_exception(exception);
  }
}

}  // namespace tandem
