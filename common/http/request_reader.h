#pragma once

#include <boost/asio/buffer.hpp>
#include <memory>
#include <optional>
#include <string>

#include "common/http/message.h"
#include "common/http/rejection.h"

namespace tandem::http {

// Turns one connection's bytes into requests, within limits. It does no I/O.
class RequestReader {
 public:
  static constexpr size_t kMaxHeaderBytes = 32 * 1024;

  explicit RequestReader(size_t max_body_bytes);
  ~RequestReader();

  // Starts on the next request. Bytes that came early are kept for it.
  void Begin();
  // Frees all that it holds.
  void Discard();

  // Room for more bytes, and then how many came.
  boost::asio::mutable_buffer Prepare(size_t max_bytes);
  void Commit(size_t bytes);
  [[nodiscard]] bool has_input() const;

  // Goes as far as the bytes allow, but stops once at the header's end.
  [[nodiscard]] std::optional<Refusal> Parse();
  [[nodiscard]] bool has_header() const;
  [[nodiscard]] bool is_done() const;

  // These need the header. The request has no body yet.
  [[nodiscard]] Request Header() const;
  [[nodiscard]] bool expects_continue() const;
  [[nodiscard]] bool takes_chunks() const;
  [[nodiscard]] bool keeps_alive() const;

  [[nodiscard]] size_t body_bytes() const;
  std::string TakeBody();

 private:
  struct State;

  const size_t max_body_bytes_;
  std::unique_ptr<State> state_;
};

}  // namespace tandem::http
