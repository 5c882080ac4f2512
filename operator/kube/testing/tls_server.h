#pragma once

#include <arpa/inet.h>
#include <fmt/core.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <functional>
#include <thread>
#include <utility>
#include <vector>

#include "common/files.h"
#include "common/unique_fd.h"
#include "operator/kube/testing/certificates.h"

namespace tandem::kube::testing {

// One accepted connection, whose request head has been read.
struct Peer {
  SSL* tls = nullptr;
  std::string request;

  // False once the client has gone.
  bool Write(std::string_view bytes) const {
    return SSL_write(tls, bytes.data(), static_cast<int>(bytes.size())) > 0;
  }
  void BeginChunks() const { Write("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"); }
  // An empty one ends the body.
  bool WriteChunk(std::string_view bytes) const {
    return Write(fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes));
  }
  void Respond(std::string_view body, int status = 200, std::string_view headers = "") const {
    Write(fmt::format("HTTP/1.1 {} X\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}",
                      status, body.size(), headers, body));
  }
  bool AwaitHangUp(Duration limit = std::chrono::minutes(1)) const {
    return WaitForFd(SSL_get_fd(tls), POLLRDHUP, After(limit));
  }
  [[nodiscard]] std::string ClientName() const {
    std::array<char, 64> name{};
    if (const X509* certificate = SSL_get0_peer_certificate(tls)) {
      X509_NAME_get_text_by_NID(X509_get_subject_name(certificate), NID_commonName, name.data(),
                                name.size());
    }
    return name.data();
  }
};

// Serves one request a connection on 127.0.0.1, each on a thread of its own.
class TlsServer {
 public:
  TlsServer(const Identity& identity, std::function<void(const Peer&)> handle)
      : handle_(std::move(handle)) {
    std::signal(SIGPIPE, SIG_IGN);
    SSL_CTX_use_certificate(context_.get(), identity.certificate.get());
    SSL_CTX_use_PrivateKey(context_.get(), identity.key.get());
    SSL_CTX_set_verify(context_.get(), SSL_VERIFY_PEER, [](int, X509_STORE_CTX*) { return 1; });
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(listener_.get(), generic, size) != 0 || listen(listener_.get(), SOMAXCONN) != 0 ||
        getsockname(listener_.get(), generic, &size) != 0) {
      Abort(ErrnoError("listen").message);
    }
    port_ = ntohs(address.sin_port);
    acceptor_ = std::jthread([this] { Accept(); });
  }

  ~TlsServer() { shutdown(listener_.get(), SHUT_RDWR); }

  [[nodiscard]] std::string Url(std::string_view host = "127.0.0.1") const {
    return fmt::format("https://{}:{}", host, port_);
  }

 private:
  void Accept() {
    std::vector<std::jthread> connections;
    for (int socket = 0; (socket = accept(listener_.get(), nullptr, nullptr)) >= 0;) {
      connections.emplace_back([this, socket] { Serve(UniqueFd(socket)); });
    }
  }

  void Serve(const UniqueFd& socket) {
    const std::unique_ptr<SSL, decltype(&SSL_free)> tls(SSL_new(context_.get()), SSL_free);
    SSL_set_fd(tls.get(), socket.get());
    if (SSL_accept(tls.get()) != 1) {
      return;
    }
    Peer peer{.tls = tls.get()};
    for (char letter = 0; !peer.request.ends_with("\r\n\r\n"); peer.request += letter) {
      if (SSL_read(tls.get(), &letter, 1) != 1) {
        return;
      }
    }
    handle_(peer);
  }

  std::function<void(const Peer&)> handle_;
  std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context_{SSL_CTX_new(TLS_server_method()),
                                                             SSL_CTX_free};
  UniqueFd listener_{socket(AF_INET, SOCK_STREAM, 0)};
  uint16_t port_ = 0;
  std::jthread acceptor_;
};

}  // namespace tandem::kube::testing
