#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "common/result.h"
#include "operator/kube/config.h"
#include "operator/kube/credential_source.h"
#include "operator/kube/object.h"
#include "operator/kube/transport.h"
#include "operator/kube/watch_decoder.h"

namespace tandem::kube {

struct Selection {
  Resource resource;
  // Empty for every namespace.
  std::string namespace_name;
  std::string label_selector;
  std::string field_selector;
};

// A page that a pod serves over plain HTTP.
struct PodPage {
  ObjectKey pod;
  int port = 0;
  // Starts with "/", and is already percent-encoded.
  std::string_view path;
  Duration timeout = std::chrono::seconds(5);
  size_t max_bytes = 1 << 20;
};

struct ClientOptions {
  // Names us in managedFields.
  std::string field_manager;
  // Ends every call, present and future, with kCancelled.
  std::stop_token stop;
  // Told of each attempt. The status is 0 when no whole answer came.
  std::function<void(std::string_view method, int status)> on_request;
  // Asked just before each attempt at a write, which fails with kCancelled if refused.
  std::function<bool()> may_write;
  // For a caller with a schedule of its own: each request gets this long, and Retry-After is not
  // obeyed.
  std::optional<Duration> timeout;
};

// Blocking calls to the API server, from any number of threads. status_error.h lists the errors.
// A call is repeated when the server sends Retry-After, and after a 401 if the credentials have
// changed; other retries are the caller's.
class Client {
 public:
  // Fails if the URL or the credentials are unusable. It does not contact the server.
  static Result<std::unique_ptr<Client>> Connect(const Config& config, ClientOptions options);

  Client(std::unique_ptr<Transport> transport, Config config, ClientOptions options);

  Result<nlohmann::json> Get(const Resource& resource, const ObjectKey& key);

  // Reads it through the API server's proxy, which needs `get` on pods/proxy. Retry-After is not
  // obeyed, so the timeout holds. The answer is from whichever pod has the name by now.
  Result<std::string> GetPodPage(const PodPage& page);

  // Hands over the latest state a page at a time, and returns its resource version. After an
  // error, the items seen so far are not a whole list.
  Result<std::string> List(const Selection& selection,
                           const std::function<void(nlohmann::json)>& on_item);

  // Reports changes after `resource_version`, until the server ends the watch after `duration`.
  Status Watch(const Selection& selection, const std::string& resource_version,
               std::chrono::seconds duration, const WatchHandler& handler);

  // The writes return the object as stored. An unknown field is an error.
  Result<nlohmann::json> Create(const Resource& resource, const nlohmann::json& object);

  // A JSON merge patch, or kAborted if the object is no longer as `seen`.
  Result<nlohmann::json> Patch(const Resource& resource, const ObjectMeta& seen,
                               nlohmann::json patch);

  // Server-side apply of all the status fields that we own, or kAborted if the object is no longer
  // as `seen`.
  Result<nlohmann::json> ApplyStatus(const Resource& resource, const ObjectMeta& seen,
                                     const nlohmann::json& status);

  // kAborted if the name now belongs to another object than `seen`.
  Status Delete(const Resource& resource, const ObjectMeta& seen);

 private:
  using PartSink = std::function<Status(std::string_view)>;

  // As in client-go.
  static constexpr int kMaxRetries = 10;

  // The body of a successful response goes to `sink`.
  Status Stream(Request request, const PartSink& sink, int max_retries = kMaxRetries);
  Result<nlohmann::json> Call(Request request);
  [[nodiscard]] std::string WriteQuery() const;

  const std::unique_ptr<Transport> transport_;
  const std::string server_;
  CredentialSource credentials_;
  const ClientOptions options_;
};

}  // namespace tandem::kube
