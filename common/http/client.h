#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/clock.h"
#include "common/host_port.h"
#include "common/http/message.h"
#include "common/result.h"

namespace tandem::http {

// A client's certificate, and the authority that must have signed the server's. The server's name
// is not checked, since pods are reached by their addresses.
class ClientTls;

// All three are PEM files, and the key is not encrypted.
struct TlsFiles {
  std::string authority;
  std::string certificate;
  std::string key;
};

Result<std::shared_ptr<ClientTls>> LoadClientTls(const TlsFiles& files);

struct Target {
  // The host is an IP address.
  HostPort address;
  // Null for plain HTTP.
  std::shared_ptr<ClientTls> tls;
};

// A GET, or with a body a POST of JSON. The texts must outlive the response.
struct Query {
  std::string_view path;
  std::string_view body;
  std::vector<std::pair<std::string_view, std::string_view>> headers;
};

// When to give up waiting: with kDeadlineExceeded at the deadline, otherwise with kCancelled.
struct Patience {
  TimePoint deadline;
  std::stop_token stop;
  // If set, it is asked 20 times a second.
  std::function<bool()> abandoned;
};

// A blocking HTTP/1.1 client, for one thread and one request at a time. It keeps its connection if
// it can. Any HTTP status is a success. kUnavailable means that the server was not reached, and
// kDataLoss that it broke off, or that its answer was malformed or too long.
class Client {
 public:
  explicit Client(Target target);
  ~Client();

  // Only the status and the body are filled in.
  Result<Response> Fetch(const Query& query, const Patience& patience, size_t max_body_bytes);

  // Fetch in steps. Send gives the status, and Read the body's next bytes, or none at its end.
  Result<int> Send(const Query& query, const Patience& patience);
  Result<std::string> Read(const Patience& patience);
  Result<std::string> ReadAll(const Patience& patience, size_t max_bytes);

 private:
  class Connection;

  Error Fail(const Error& error);

  const Target target_;
  std::unique_ptr<Connection> connection_;
  // The request in progress, for errors.
  std::string context_;
};

// One GET over plain HTTP, for probe ports. The body may be up to 8 MB.
Result<Response> Get(const HostPort& server, std::string_view path, Duration timeout);

}  // namespace tandem::http
