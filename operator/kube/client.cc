#include "operator/kube/client.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <nlohmann/json.hpp>
#include <utility>

#include "common/sleep.h"
#include "operator/kube/fields.h"
#include "operator/kube/nesting.h"
#include "operator/kube/status_error.h"

namespace tandem::kube {
namespace {

using nlohmann::json;

// A parsed page takes several times its size, so pages are smaller than client-go's 500.
constexpr int kPageSize = 100;
constexpr size_t kMaxResponseBytes = 64 << 20;
constexpr size_t kMaxErrorBytes = 1 << 20;
constexpr unsigned kMaxRetryAfterSeconds = 60;
// A watch that outlives its duration by this much is on a dead connection.
constexpr auto kWatchGrace = std::chrono::seconds(5);

std::string Escape(std::string_view text) {
  std::string escaped;
  for (const unsigned char letter : text) {
    if (std::isalnum(letter) != 0 || letter == '-' || letter == '.' || letter == '_') {
      escaped += static_cast<char>(letter);
    } else {
      escaped += fmt::format("%{:02X}", letter);
    }
  }
  return escaped;
}

// "&name=value", or nothing for an empty value.
std::string Parameter(std::string_view name, std::string_view value) {
  return value.empty() ? "" : fmt::format("&{}={}", name, Escape(value));
}

std::string CollectionPath(const Resource& resource, const std::string& namespace_name) {
  const bool has_group = resource.api_version.find('/') != std::string_view::npos;
  const std::string scope = namespace_name.empty() ? "" : "/namespaces/" + Escape(namespace_name);
  return fmt::format("/{}/{}{}/{}", has_group ? "apis" : "api", resource.api_version, scope,
                     resource.plural);
}

std::string ObjectPath(const Resource& resource, const ObjectKey& key) {
  return CollectionPath(resource, key.namespace_name) + "/" + Escape(key.name);
}

std::string SelectionTarget(const Selection& selection, const std::string& query) {
  return CollectionPath(selection.resource, selection.namespace_name) + "?" + query +
         Parameter("labelSelector", selection.label_selector) +
         Parameter("fieldSelector", selection.field_selector);
}

bool IsSuccess(const ResponseHead& head) {
  return head.status >= 200 && head.status < 300;
}

std::optional<Duration> RetryDelay(const ResponseHead& head) {
  const std::string& text = head.retry_after;
  unsigned seconds = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), seconds);
  if ((head.status != 429 && head.status < 500) || parsed.ec != std::errc()) {
    return std::nullopt;
  }
  return std::chrono::seconds(std::min(seconds, kMaxRetryAfterSeconds));
}

Status Append(std::string& body, std::string_view part, size_t max_bytes) {
  if (body.size() + part.size() > max_bytes) {
    return Error{Code::kResourceExhausted, fmt::format("the answer exceeds {} bytes", max_bytes)};
  }
  body += part;
  return {};
}

}  // namespace

Result<std::unique_ptr<Client>> Client::Connect(const Config& config, ClientOptions options) {
  TANDEM_ASSIGN_OR_RETURN(auto transport, MakeHttpTransport(config.endpoint));
  auto client = std::make_unique<Client>(std::move(transport), config, std::move(options));
  TANDEM_RETURN_IF_ERROR(client->credentials_.Current(client->options_.stop));
  return client;
}

Client::Client(std::unique_ptr<Transport> transport, Config config, ClientOptions options)
    : transport_(std::move(transport)),
      server_(config.endpoint.url),
      credentials_(std::move(config)),
      options_(std::move(options)) {}

Result<json> Client::Get(const Resource& resource, const ObjectKey& key) {
  return Call({.target = ObjectPath(resource, key)});
}

Result<std::string> Client::GetPodPage(const PodPage& page) {
  const Request request = {
      .target = fmt::format("{}:{}/proxy{}", ObjectPath(kPods, page.pod), page.port, page.path),
      .timeout = page.timeout};
  std::string body;
  const auto collect = [&](std::string_view part) { return Append(body, part, page.max_bytes); };
  TANDEM_RETURN_IF_ERROR(Stream(request, collect, /*max_retries=*/0));
  return body;
}

Result<std::string> Client::List(const Selection& selection,
                                 const std::function<void(json)>& on_item) {
  std::string token;
  while (true) {
    // Naming no resource version asks for the latest state, so a restart cannot go back in time.
    const std::string query = fmt::format("limit={}{}", kPageSize, Parameter("continue", token));
    TANDEM_ASSIGN_OR_RETURN(json page, Call({.target = SelectionTarget(selection, query)}));
    std::string version = TextAt(page, {"metadata", "resourceVersion"});
    if (version.empty()) {
      return Error{Code::kDataLoss, server_ + " did not answer with a Kubernetes list"};
    }
    for (json& item : page["items"]) {
      on_item(std::move(item));
    }
    token = TextAt(page, {"metadata", "continue"});
    if (token.empty()) {
      return version;
    }
  }
}

Status Client::Watch(const Selection& selection, const std::string& resource_version,
                     std::chrono::seconds duration, const WatchHandler& handler) {
  const std::string query =
      fmt::format("watch=true&allowWatchBookmarks=true&timeoutSeconds={}{}", duration.count(),
                  Parameter("resourceVersion", resource_version));
  WatchDecoder decoder(handler);
  TANDEM_RETURN_IF_ERROR(
      Stream({.target = SelectionTarget(selection, query), .timeout = duration + kWatchGrace},
             [&](std::string_view part) { return decoder.Feed(part); }));
  return decoder.Finish();
}

Result<json> Client::Create(const Resource& resource, const json& object) {
  const std::string namespace_name = TextAt(object, {"metadata", "namespace"});
  return Call({.method = "POST",
               .target = CollectionPath(resource, namespace_name) + WriteQuery(),
               .content_type = "application/json",
               .body = ToText(object)});
}

Result<json> Client::Patch(const Resource& resource, const ObjectMeta& seen, json patch) {
  // No two objects share a resource version, so this guards the UID too.
  patch["metadata"]["resourceVersion"] = seen.resource_version;
  return Call({.method = "PATCH",
               .target = ObjectPath(resource, seen.key) + WriteQuery(),
               .content_type = "application/merge-patch+json",
               .body = ToText(patch)});
}

Result<json> Client::ApplyStatus(const Resource& resource, const ObjectMeta& seen,
                                 const json& status) {
  const json object = {{"apiVersion", resource.api_version},
                       {"kind", resource.kind},
                       {"metadata",
                        {{"name", seen.key.name},
                         {"namespace", seen.key.namespace_name},
                         {"uid", seen.uid},
                         {"resourceVersion", seen.resource_version}}},
                       {"status", status}};
  return Call({.method = "PATCH",
               .target = ObjectPath(resource, seen.key) + "/status" + WriteQuery() + "&force=true",
               .content_type = "application/apply-patch+yaml",
               .body = ToText(object)});
}

Status Client::Delete(const Resource& resource, const ObjectMeta& seen) {
  const json options = {
      {"apiVersion", "v1"}, {"kind", "DeleteOptions"}, {"preconditions", {{"uid", seen.uid}}}};
  return Stream({.method = "DELETE",
                 .target = ObjectPath(resource, seen.key),
                 .content_type = "application/json",
                 .body = ToText(options)},
                [](std::string_view /*deleted_object*/) { return Status(); });
}

Status Client::Stream(Request request, const PartSink& sink, int max_retries) {
  if (options_.timeout) {
    request.timeout = *options_.timeout;
    max_retries = 0;
  }
  TANDEM_ASSIGN_OR_RETURN(Credentials credentials, credentials_.Current(options_.stop));
  bool refreshed = false;
  for (int retries = 0;; ++retries) {
    if (request.method != "GET" && options_.may_write && !options_.may_write()) {
      return Error{Code::kCancelled, "writing has stopped"};
    }
    std::string error_body;
    const BodySink route = [&](const ResponseHead& head, std::string_view part) {
      return IsSuccess(head) ? sink(part) : Append(error_body, part, kMaxErrorBytes);
    };
    const Result<ResponseHead> head = transport_->Send(request, credentials, route, options_.stop);
    if (options_.on_request) {
      options_.on_request(request.method, head.ok() ? head->status : 0);
    }
    if (!head.ok()) {
      return head.error().Within(server_);
    }
    if (IsSuccess(*head)) {
      return {};
    }
    if (head->status == 401 && !std::exchange(refreshed, true)) {
      credentials_.Reject(credentials);
      TANDEM_ASSIGN_OR_RETURN(const Credentials fresh, credentials_.Current(options_.stop));
      if (std::exchange(credentials, fresh) != fresh) {
        continue;
      }
    }
    const std::optional<Duration> delay = RetryDelay(*head);
    if (!delay || retries >= max_retries) {
      return ErrorFromResponse(head->status, error_body);
    }
    Sleep(*delay, options_.stop);
  }
}

Result<json> Client::Call(Request request) {
  std::string body;
  TANDEM_RETURN_IF_ERROR(Stream(std::move(request), [&](std::string_view part) {
    return Append(body, part, kMaxResponseBytes);
  }));
  Result<json> object = ParseAnswer(body);
  if (!object.ok()) {
    return object.error().Within(server_);
  }
  return object;
}

std::string Client::WriteQuery() const {
  return "?fieldValidation=Strict" + Parameter("fieldManager", options_.field_manager);
}

}  // namespace tandem::kube
