// The only file that uses cpprestsdk.

#include <cpprest/http_client.h>
#include <cpprest/producerconsumerstream.h>
#include <pplx/threadpool.h>

#include <condition_variable>
#include <mutex>

#include "common/ip_address.h"
#include "common/version.h"
#include "operator/kube/tls.h"
#include "operator/kube/transport.h"

namespace tandem::kube {
namespace {

using web::http::http_response;
using web::http::client::http_client;

// Most answers fit, so the library reads them to their end without waiting for the caller's thread.
constexpr size_t kReadAheadBytes = 64 << 10;

// What passes from the library's thread to the caller's. Once kReadAheadBytes are on offer, the
// library reads no further until they have been taken, so a slow caller holds the server back.
class Handover {
 public:
  void SetHead(ResponseHead head) {
    const std::lock_guard lock(mutex_);
    head_ = std::move(head);
    if (!offered_.empty()) {
      changed_.notify_one();
    }
  }

  pplx::task<size_t> Offer(std::string_view part) {
    const std::lock_guard lock(mutex_);
    if (abandoned_) {
      return pplx::task_from_result(part.size());
    }
    offered_ += part;
    changed_.notify_one();
    if (offered_.size() < kReadAheadBytes) {
      return pplx::task_from_result(part.size());
    }
    held_back_ = Write{.size = part.size()};
    return pplx::create_task(held_back_->done);
  }

  void Finish(Status outcome) {
    const std::lock_guard lock(mutex_);
    outcome_ = std::move(outcome);
    changed_.notify_one();
  }

  Result<ResponseHead> Drain(const BodySink& sink, TimePoint deadline,
                             const std::stop_token& stop) {
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait_until(lock, stop, deadline,
                          [&] { return outcome_ || (head_ && !offered_.empty()); });
      if (stop.stop_requested()) {
        return Error{Code::kCancelled, "cancelled"};
      }
      if (outcome_ && offered_.empty()) {
        return outcome_->ok() ? Result<ResponseHead>(*head_) : outcome_->error();
      }
      if (!head_ || offered_.empty() || Now() >= deadline) {
        return Error{Code::kDeadlineExceeded, "timed out"};
      }
      const ResponseHead head = *head_;
      const std::string bytes = std::exchange(offered_, {});
      LetLibraryGoOn();
      lock.unlock();
      TANDEM_RETURN_IF_ERROR(sink(head, bytes));
    }
  }

  // Lets the library run on to the closed socket, and so free the request.
  void Abandon() {
    const std::lock_guard lock(mutex_);
    abandoned_ = true;
    LetLibraryGoOn();
  }

 private:
  struct Write {
    size_t size = 0;
    pplx::task_completion_event<size_t> done;
  };

  // Needs the lock.
  void LetLibraryGoOn() {
    if (const std::optional<Write> write = std::exchange(held_back_, std::nullopt)) {
      write->done.set(write->size);
    }
  }

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<ResponseHead> head_;
  std::string offered_;
  std::optional<Write> held_back_;
  std::optional<Status> outcome_;
  bool abandoned_ = false;
};

// The library's own response buffer grows without bound. This one keeps its interface, and sends
// every write to a Handover instead.
class HandoverBuffer final
    : public concurrency::streams::details::basic_producer_consumer_buffer<uint8_t> {
 public:
  explicit HandoverBuffer(std::shared_ptr<Handover> handover)
      : basic_producer_consumer_buffer(/*alloc_size=*/1), handover_(std::move(handover)) {}

 protected:
  pplx::task<size_t> _putn(const uint8_t* bytes, size_t count) override {
    return handover_->Offer({reinterpret_cast<const char*>(bytes), count});
  }

 private:
  std::shared_ptr<Handover> handover_;
};

// Runs one of the library's steps, and turns what it throws into an error.
template <typename Step>
Status Guarded(const Step& step) {
  try {
    step();
    return {};
  } catch (const web::http::http_exception& failure) {
    // The error code is of no use here: it is often OpenSSL's, filed as an errno.
    std::string message = std::string("the connection failed: ") + failure.what();
    if (message.find("SSL handshake") != std::string::npos) {
      message +=
          "; check the certificate authority, and that the server's certificate has this "
          "name or tls-server-name";
    }
    return Error{Code::kUnavailable, message};
  } catch (const std::exception& failure) {
    return Error{Code::kUnavailable, failure.what()};
  }
}

// Continuations must not block, and must look at their task: an unseen exception ends the process.
void Follow(const pplx::task<http_response>& sent, const std::shared_ptr<Handover>& handover) {
  sent.then([handover](const http_response& response) {
        ResponseHead head{.status = response.status_code()};
        if (const auto found = response.headers().find("Retry-After");
            found != response.headers().end()) {
          head.retry_after = found->second;
        }
        handover->SetHead(std::move(head));
        return response.content_ready();
      })
      .then([handover](const pplx::task<http_response>& ended) {
        handover->Finish(Guarded([&] { ended.get(); }));
      });
}

// The library hands "[::1]" to the resolver and the certificate check as it is. It does read a bare
// IPv6 address, provided that a port follows.
web::uri WithoutBrackets(const web::uri& url) {
  const std::string& host = url.host();
  if (!host.starts_with('[') || !host.ends_with(']')) {
    return url;
  }
  const int default_port = url.scheme() == "https" ? 443 : 80;
  return web::uri_builder(url)
      .set_host(host.substr(1, host.size() - 2))
      .set_port(url.port() > 0 ? url.port() : default_port)
      .to_uri();
}

class CpprestTransport final : public Transport {
 public:
  CpprestTransport(Endpoint endpoint, web::uri url)
      : endpoint_(std::move(endpoint)), url_(std::move(url)) {}

  Result<ResponseHead> Send(const Request& request, const Credentials& credentials,
                            const BodySink& sink, const std::stop_token& stop) override {
    if (stop.stop_requested()) {
      return Error{Code::kCancelled, "cancelled"};
    }
    const auto handover = std::make_shared<Handover>();
    const pplx::cancellation_token_source cancellation;
    TANDEM_RETURN_IF_ERROR(Guarded([&] {
      web::http::http_request message = Compose(request, credentials.token);
      message.set_response_stream(
          concurrency::streams::streambuf<uint8_t>(std::make_shared<HandoverBuffer>(handover)));
      Follow(ClientFor(credentials.tls).request(message, cancellation.get_token()), handover);
    }));
    Result<ResponseHead> head = handover->Drain(sink, After(request.timeout), stop);
    if (!head.ok()) {
      // Cancelling closes the socket, which is safe only on the thread that reads it.
      crossplat::threadpool::shared_instance().service().post([cancellation, handover] {
        cancellation.cancel();
        handover->Abandon();
      });
    }
    return head;
  }

 private:
  [[nodiscard]] web::http::http_request Compose(const Request& request,
                                                const std::string& token) const {
    web::http::http_request message(request.method);
    message.set_request_uri(request.target);
    web::http::http_headers& headers = message.headers();
    headers["Accept"] = "application/json";
    headers["User-Agent"] = std::string("tandem/") + Version();
    if (!token.empty()) {
      headers["Authorization"] = "Bearer " + token;
    }
    // The library verifies the certificate against this header, when there is one.
    if (!endpoint_.tls_server_name.empty()) {
      headers["Host"] = endpoint_.tls_server_name;
    }
    if (!request.content_type.empty()) {
      message.set_body(request.body, request.content_type);
    }
    return message;
  }

  // A client keeps connections open, so new certificates need a new one.
  http_client ClientFor(const TlsMaterial& tls) {
    const std::lock_guard lock(mutex_);
    if (!client_ || tls != client_tls_) {
      client_.emplace(url_, Settings(tls));
      client_tls_ = tls;
    }
    return *client_;
  }

  [[nodiscard]] web::http::client::http_client_config Settings(const TlsMaterial& tls) const {
    web::http::client::http_client_config settings;
    // The default of 30 s would end a quiet watch. Drain keeps the real deadline.
    settings.set_timeout(std::chrono::hours(1));
    // A redirect would take the token to another host.
    settings.set_max_redirects(0);
    settings.set_validate_certificates(!endpoint_.skip_verification);
    const std::string& name =
        endpoint_.tls_server_name.empty() ? url_.host() : endpoint_.tls_server_name;
    settings.set_tlsext_sni_enabled(!ParseIpAddress(name));
    settings.set_ssl_context_callback([tls](boost::asio::ssl::context& context) {
      if (const Status configured = ConfigureTls(context.native_handle(), tls); !configured.ok()) {
        throw std::invalid_argument(configured.error().message);
      }
    });
    return settings;
  }

  const Endpoint endpoint_;
  const web::uri url_;

  std::mutex mutex_;
  std::optional<http_client> client_;
  TlsMaterial client_tls_;
};

}  // namespace

Result<std::unique_ptr<Transport>> MakeHttpTransport(const Endpoint& endpoint) {
  // The default is 40 threads. Ours only moves bytes, and with one no two handlers can race.
  static std::once_flag pool_started;
  std::call_once(pool_started, [] { crossplat::threadpool::initialize_with_threads(1); });

  web::uri url;
  const Status parsed = Guarded([&] { url = WithoutBrackets(web::uri(endpoint.url)); });
  if (!parsed.ok() || url.host().empty() || (url.scheme() != "https" && url.scheme() != "http")) {
    return Error{Code::kInvalidArgument,
                 "the server \"" + endpoint.url + "\" is not an http or https URL"};
  }
  const auto is_name_letter = [](unsigned char letter) { return std::isgraph(letter) != 0; };
  if (!std::ranges::all_of(endpoint.tls_server_name, is_name_letter)) {
    return Error{Code::kInvalidArgument, "tls-server-name is not a host name"};
  }
  return std::unique_ptr<Transport>(std::make_unique<CpprestTransport>(endpoint, url));
}

}  // namespace tandem::kube
