#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "common/clock.h"
#include "common/result.h"
#include "operator/kube/config.h"

namespace tandem::kube {

// PEM. Each may be empty.
struct TlsMaterial {
  std::string authority;
  std::string certificate;
  std::string key;

  bool operator==(const TlsMaterial&) const = default;
};

struct Credentials {
  std::string token;
  TlsMaterial tls;

  bool operator==(const Credentials&) const = default;
};

struct Request {
  std::string method = "GET";
  // The path and query, already percent-encoded.
  std::string target;
  std::string content_type;
  std::string body;
  // For the whole exchange. The API server gives up on a request after 60 s.
  Duration timeout = std::chrono::seconds(65);
};

struct ResponseHead {
  int status = 0;
  // The Retry-After header, or empty.
  std::string retry_after;
};

// Takes the next part of a body. An error ends the exchange, and becomes its result.
using BodySink = std::function<Status(const ResponseHead& head, std::string_view part)>;

// HTTP to one API server. Any number of threads may use it at once.
class Transport {
 public:
  virtual ~Transport() = default;

  // Returns once the whole body has gone to `sink`, on the calling thread; a slow sink slows the
  // server down. Any HTTP status is a success, and redirects are not followed. Fails with
  // kUnavailable, kDeadlineExceeded or kCancelled, after which a write may still have been made.
  virtual Result<ResponseHead> Send(const Request& request, const Credentials& credentials,
                                    const BodySink& sink, const std::stop_token& stop) = 0;
};

Result<std::unique_ptr<Transport>> MakeHttpTransport(const Endpoint& endpoint);

}  // namespace tandem::kube
