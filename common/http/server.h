#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "common/clock.h"
#include "common/host_port.h"
#include "common/http/message.h"
#include "common/http/rejection.h"
#include "common/http/task.h"
#include "common/result.h"

namespace boost::asio {
class io_context;
}  // namespace boost::asio

namespace tandem::http {

class ServerTls;

// One request and its answer: either Respond, or Write any number of times and then EndStream.
class Exchange {
 public:
  virtual ~Exchange() = default;

  [[nodiscard]] virtual const Request& request() const = 0;

  virtual Task<void> Respond(Response response) = 0;

  // Sends a part of a text/event-stream; the first call sends a 200 header with it.
  virtual Task<void> Write(std::string part) = 0;
  virtual Task<void> EndStream() = 0;

  // Whether the client has hung up, or has stopped reading for the transfer timeout.
  [[nodiscard]] virtual bool disconnected() const = 0;

  // Calls `callback` once when that happens. Null withdraws it.
  virtual void OnDisconnect(std::function<void()> callback) = 0;
};

struct ServerOptions {
  HostPort address;
  std::function<Task<void>(Exchange&)> handle;
  // Words the answer to a request that never reaches `handle`.
  std::function<Response(const Refusal&)> refuse;
  // Judges a request before its body is read.
  std::function<std::optional<Refusal>(const Request&)> admit = [](const Request&) {
    return std::nullopt;
  };
  std::function<void(Rejection)> note_rejection = [](Rejection) {};
  // Asked for each new connection. Null for plain HTTP.
  std::function<std::shared_ptr<ServerTls>()> tls;

  size_t max_body_bytes = 1024;
  // Of all the requests that are being read or answered.
  size_t max_total_body_bytes = 1 << 20;
  size_t max_connections = 256;
  // At that limit, a new connection takes the place of the oldest instead of being refused.
  bool drops_oldest = false;
  // For a request's body to arrive, and for the client to take one part of an answer.
  Duration transfer_timeout = std::chrono::seconds(60);
};

// An HTTP/1.1 server. It and its handlers run on the one thread that runs `loop`.
class Server {
 public:
  static Result<std::unique_ptr<Server>> Listen(boost::asio::io_context& loop,
                                                ServerOptions options);
  virtual ~Server() = default;

  [[nodiscard]] virtual uint16_t port() const = 0;

  // From now on, each answer says that its connection closes, and it does. Any thread may call
  // this.
  virtual void StopKeepingAlive() = 0;

  // Any thread may ask these two. A request counts from the arrival of its header.
  [[nodiscard]] virtual size_t active_requests() const = 0;
  // When a client last connected or had the end of an answer. Nothing if none is connected.
  [[nodiscard]] virtual std::optional<TimePoint> last_activity() const = 0;
};

}  // namespace tandem::http
