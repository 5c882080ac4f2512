#include <gmock/gmock.h>

#include <cstdlib>
#include <future>
#include <latch>

#include "operator/kube/testing/scratch_folder.h"
#include "operator/kube/testing/tls_server.h"
#include "operator/kube/transport.h"

namespace tandem::kube {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;
using testing::Identity;
using testing::Issue;
using testing::Peer;
using testing::TlsServer;

void Echo(const Peer& peer) {
  peer.Respond(peer.request);
}

void SendOnePartAndIdle(const Peer& peer) {
  peer.BeginChunks();
  peer.WriteChunk("first");
  EXPECT_TRUE(peer.AwaitHangUp());
}

Status Discard(const ResponseHead& /*head*/, std::string_view /*part*/) {
  return {};
}

class TransportTest : public ::testing::Test {
 protected:
  Result<std::string> Fetch(Transport& transport, const Request& request = {.target = "/"}) const {
    std::string body;
    const BodySink append = [&](const ResponseHead& /*head*/, std::string_view part) {
      body += part;
      return Status();
    };
    TANDEM_RETURN_IF_ERROR(transport.Send(request, credentials_, append, {}));
    return body;
  }

  Result<std::string> Fetch(const Endpoint& endpoint,
                            const Request& request = {.target = "/"}) const {
    return Fetch(**MakeHttpTransport(endpoint), request);
  }

  Result<ResponseHead> Stream(const TlsServer& server, const BodySink& sink,
                              const std::stop_token& stop = {}) const {
    return (*MakeHttpTransport({server.Url()}))->Send({.target = "/"}, credentials_, sink, stop);
  }

  const Identity authority_ = Issue("cluster");
  const Identity loopback_ = Issue("server", &authority_, "IP:127.0.0.1");
  Credentials credentials_{.token = "secret", .tls = {.authority = authority_.certificate_pem}};
};

TEST_F(TransportTest, SendsTheTargetAsItIsAfterTheServersPath) {
  const TlsServer server(loopback_, Echo);
  const std::string request =
      *Fetch({server.Url() + "/clusters/a"}, {.target = "/api?selector=a%3Db%2Fc&limit=1"});
  EXPECT_THAT(request, HasSubstr("GET /clusters/a/api?selector=a%3Db%2Fc&limit=1 HTTP/1.1"));
  EXPECT_THAT(request, HasSubstr("Bearer secret\r\n"));
}

TEST_F(TransportTest, TrustsTheSystemsRootsOnlyWithoutAClusterAuthority) {
  const Identity public_authority = Issue("public");
  const testing::ScratchFolder folder;
  setenv("SSL_CERT_FILE", folder.Write("roots", public_authority.certificate_pem).c_str(), 1);
  const TlsServer server(Issue("server", &public_authority, "IP:127.0.0.1"), Echo);

  EXPECT_THAT(Fetch({server.Url()}).error().message, HasSubstr("certificate authority"));
  credentials_.tls.authority.clear();
  EXPECT_TRUE(Fetch({server.Url()}).ok());
  unsetenv("SSL_CERT_FILE");
}

TEST_F(TransportTest, VerifiesTheTlsServerNameInPlaceOfTheHost) {
  const TlsServer server(Issue("server", &authority_, "DNS:api.test"), [](const Peer& peer) {
    peer.Respond(SSL_get_servername(peer.tls, TLSEXT_NAMETYPE_host_name));
  });
  EXPECT_FALSE(Fetch({server.Url()}).ok());
  EXPECT_FALSE(Fetch({.url = server.Url(), .tls_server_name = "other.test"}).ok());
  EXPECT_EQ(*Fetch({.url = server.Url(), .tls_server_name = "api.test"}), "api.test");
}

TEST_F(TransportTest, SkipsVerificationWhenAsked) {
  const TlsServer server(Issue("stranger"), Echo);
  EXPECT_FALSE(Fetch({server.Url()}).ok());
  EXPECT_TRUE(Fetch({.url = server.Url(), .skip_verification = true}).ok());
}

// The mapped form reaches loopback even on a machine without IPv6.
TEST_F(TransportTest, ReachesAndVerifiesAnIpv6Literal) {
  const TlsServer server(Issue("server", &authority_, "IP:::ffff:7f00:1"), Echo);
  EXPECT_THAT(*Fetch({server.Url("[::ffff:127.0.0.1]")}), HasSubstr("GET / "));
}

TEST_F(TransportTest, PresentsANewClientCertificateAtOnce) {
  const TlsServer server(loopback_, [](const Peer& peer) { peer.Respond(peer.ClientName()); });
  const auto transport = *MakeHttpTransport({server.Url()});
  for (const std::string name : {"before", "after"}) {
    const Identity client = Issue(name, &authority_);
    credentials_.tls.certificate = client.certificate_pem;
    credentials_.tls.key = client.key_pem;
    EXPECT_EQ(*Fetch(*transport), name);
  }
}

TEST_F(TransportTest, ReturnsARedirectWithoutFollowingIt) {
  const TlsServer server(loopback_, [](const Peer& peer) {
    peer.Respond("", 302, "Location: /elsewhere\r\nretry-after: 7\r\n");
  });
  const ResponseHead head = *Stream(server, Discard);
  EXPECT_EQ(head.status, 302);
  EXPECT_EQ(head.retry_after, "7");
}

TEST_F(TransportTest, ASlowReaderHoldsTheServerBack) {
  // Far more than the sockets' buffers hold.
  constexpr size_t kParts = 4096;
  const std::string part(64 << 10, 'x');
  std::promise<size_t> parts_until_blocked;
  const TlsServer server(loopback_, [&](const Peer& peer) {
    peer.BeginChunks();
    size_t sent = 0;
    while (sent < kParts && WaitForFd(SSL_get_fd(peer.tls), POLLOUT, After(500ms))) {
      peer.WriteChunk(part);
      ++sent;
    }
    parts_until_blocked.set_value(sent);
    peer.WriteChunk("");
  });
  const std::shared_future<size_t> sent = parts_until_blocked.get_future();
  size_t received = 0;
  const auto stall = [&](const ResponseHead& /*head*/, std::string_view bytes) {
    sent.wait();
    received += bytes.size();
    return Status();
  };
  ASSERT_TRUE(Stream(server, stall).ok());
  EXPECT_LT(sent.get(), kParts);
  EXPECT_EQ(received, sent.get() * part.size());
}

TEST_F(TransportTest, AQuietWatchOutlivesTheLibrarysDefaultTimeout) {
  const TlsServer server(loopback_, [](const Peer& peer) {
    peer.BeginChunks();
    EXPECT_FALSE(peer.AwaitHangUp(31s));
    peer.WriteChunk("late");
    peer.WriteChunk("");
  });
  EXPECT_EQ(*Fetch({server.Url()}), "late");
}

TEST_F(TransportTest, MoreBlockedReadersThanTheLibraryHasThreadsStarveNoOne) {
  constexpr int kWatches = 48;
  const TlsServer server(loopback_, SendOnePartAndIdle);
  std::latch all_reading(kWatches);
  std::vector<std::jthread> readers;
  readers.reserve(kWatches);
  for (int index = 0; index < kWatches; ++index) {
    readers.emplace_back([&] {
      const auto ended = Stream(server, [&](const ResponseHead& /*head*/, std::string_view) {
        all_reading.arrive_and_wait();
        return Error{Code::kAborted, "enough"};
      });
      EXPECT_EQ(ended.error().message, "enough");
    });
  }
}

TEST_F(TransportTest, ADeadlineEndsASilentWatchAndClosesItsSocket) {
  const TlsServer server(loopback_, SendOnePartAndIdle);
  EXPECT_EQ(Fetch({server.Url()}, {.target = "/", .timeout = 300ms}).error().code,
            Code::kDeadlineExceeded);
}

TEST_F(TransportTest, AStopEndsAWatchAndClosesItsSocket) {
  const TlsServer server(loopback_, SendOnePartAndIdle);
  std::stop_source stop;
  const auto request_stop = [&](const ResponseHead& /*head*/, std::string_view /*part*/) {
    stop.request_stop();
    return Status();
  };
  EXPECT_EQ(Stream(server, request_stop, stop.get_token()).error().code, Code::kCancelled);
}

TEST_F(TransportTest, ABodyCutShortOrARefusedConnectionIsUnavailable) {
  std::string url;
  {
    const TlsServer server(loopback_, [](const Peer& peer) {
      peer.BeginChunks();
      peer.WriteChunk("half");
    });
    url = server.Url();
    EXPECT_EQ(Fetch({url}).error().code, Code::kUnavailable);
  }
  EXPECT_EQ(Fetch({url}).error().code, Code::kUnavailable);
}

TEST_F(TransportTest, RefusesABadEndpoint) {
  for (const char* url : {"", "ftp://127.0.0.1", "https://", "https://a b"}) {
    EXPECT_THAT(MakeHttpTransport({url}).error().message, HasSubstr("not an http or https URL"));
  }
  EXPECT_FALSE(MakeHttpTransport({.url = "https://127.0.0.1", .tls_server_name = "a\r\nb"}).ok());
}

}  // namespace
}  // namespace tandem::kube
