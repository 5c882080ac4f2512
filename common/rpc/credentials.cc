#include "common/rpc/credentials.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_certificate_verifier.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <array>
#include <mutex>

#include "common/rpc/library_log.h"
#include "common/tls/identity.h"
#include "common/unique_fd.h"

namespace tandem::rpc {
namespace {

namespace experimental = grpc::experimental;

constexpr unsigned kRereadSeconds = 1;

// gRPC 1.51 takes new certificates only from files, and takes broken ones too. So it is given
// copies of those that have been checked, in memory, under a path that stays the same.
class MemoryFile {
 public:
  Status Replace(std::string_view content) {
    UniqueFd next(memfd_create("tandem-tls", MFD_CLOEXEC));
    if (!next.valid() || write(next.get(), content.data(), content.size()) != std::ssize(content)) {
      return ErrnoError("cannot copy the certificates");
    }
    // gRPC reads the key and the certificate apart, and again if this changed in between.
    ++version_;
    const std::array<timespec, 2> times = {timespec{version_, 0}, timespec{version_, 0}};
    futimens(next.get(), times.data());
    if (!fd_.valid()) {
      fd_ = std::move(next);
    } else if (dup3(next.get(), fd_.get(), O_CLOEXEC) < 0) {
      return ErrnoError("cannot replace the certificates");
    }
    return {};
  }

  [[nodiscard]] std::string path() const { return fmt::format("/proc/self/fd/{}", fd_.get()); }

 private:
  UniqueFd fd_;
  time_t version_ = 0;
};

struct Protection {
  Result<std::optional<tls::Date>> Adopt(const tls::SecretFiles& files) {
    TANDEM_ASSIGN_OR_RETURN(tls::Identity next, tls::Identity::ReadForPeers(files, tls::Today()));
    const std::lock_guard lock(mutex);
    TANDEM_RETURN_IF_ERROR(authorities.Replace(next.authorities));
    TANDEM_RETURN_IF_ERROR(pair.Replace(next.chain + next.key));
    identity = std::move(next);
    return std::optional(identity.expiry);
  }

  // Guards the next three.
  std::mutex mutex;
  tls::Identity identity;
  MemoryFile authorities;
  MemoryFile pair;
  // Null without TLS. They are set before there are other threads to read them.
  std::shared_ptr<grpc::ChannelCredentials> channel;
  std::shared_ptr<grpc::ServerCredentials> server;
};

// Never destroyed, since gRPC's threads outlive main.
Protection& OwnProtection() {
  static Protection& protection = *new Protection();
  return protection;
}

// In place of the check of a host name: peers are dialled by addresses that no certificate has.
class PeerVerifier final : public experimental::ExternalCertificateVerifier {
 public:
  bool Verify(experimental::TlsCustomVerificationCheckRequest* request,
              std::function<void(grpc::Status)> /*callback*/, grpc::Status* verdict) override {
    const grpc::string_ref certificate = request->peer_cert();
    Protection& protection = OwnProtection();
    const std::lock_guard lock(protection.mutex);
    const Status admitted = protection.identity.AdmitPeer({certificate.data(), certificate.size()});
    *verdict = admitted.ok() ? grpc::Status::OK
                             : grpc::Status(grpc::UNAUTHENTICATED, admitted.error().message);
    return true;
  }

  void Cancel(experimental::TlsCustomVerificationCheckRequest* /*request*/) override {}
};

void MakeCredentials(Protection& protection) {
  const std::string pair = protection.pair.path();
  const auto provider = std::make_shared<experimental::FileWatcherCertificateProvider>(
      pair, pair, protection.authorities.path(), kRereadSeconds);
  const auto verifier = experimental::ExternalCertificateVerifier::Create<PeerVerifier>();
  const auto configure = [&](experimental::TlsCredentialsOptions& options) {
    options.watch_root_certs();
    options.watch_identity_key_cert_pairs();
    options.set_certificate_verifier(verifier);
  };

  experimental::TlsChannelCredentialsOptions channel;
  channel.set_certificate_provider(provider);
  configure(channel);
  channel.set_verify_server_certs(true);
  channel.set_check_call_host(false);
  protection.channel = experimental::TlsCredentials(channel);

  experimental::TlsServerCredentialsOptions server(provider);
  configure(server);
  server.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  protection.server = experimental::TlsServerCredentials(server);
}

}  // namespace

Result<std::unique_ptr<tls::SecretWatch>> DemandCertificates(const std::string& folder,
                                                             prometheus::Registry& registry) {
  if (folder.empty()) {
    return std::unique_ptr<tls::SecretWatch>();
  }
  RelayLibraryLog();
  Protection& protection = OwnProtection();
  const auto adopt = std::bind_front(&Protection::Adopt, &protection);
  TANDEM_ASSIGN_OR_RETURN(auto watch,
                          tls::SecretWatch::Start({"management", folder, adopt}, registry));
  MakeCredentials(protection);
  return watch;
}

bool DemandsCertificates() {
  return OwnProtection().server != nullptr;
}

std::shared_ptr<grpc::ChannelCredentials> ChannelCredentials() {
  const auto& protecting = OwnProtection().channel;
  return protecting ? protecting : grpc::InsecureChannelCredentials();
}

std::shared_ptr<grpc::ServerCredentials> ServerCredentials() {
  const auto& protecting = OwnProtection().server;
  return protecting ? protecting : grpc::InsecureServerCredentials();
}

}  // namespace tandem::rpc
