#include "agent/rpc/instance_server.h"

#include <fmt/core.h>
#include <grpcpp/grpcpp.h>

#include "agent/executor/topology.h"
#include "agent/rpc/kv_client.h"
#include "agent/rpc/release_gate.h"
#include "common/rpc/credentials.h"
#include "common/rpc/settings.h"
#include "proto/instance.grpc.pb.h"

namespace tandem::agent {
namespace {

using DecodeStream = grpc::ServerReaderWriter<v1::DecodeEvent, v1::DecodeRequest>;

// Giving up on an instance costs its requests only a second prefill, so routers need not be as
// patient as the hang timeout.
constexpr std::chrono::milliseconds kLongestSilence = std::chrono::seconds(5);
constexpr int kHeartbeatsInSilence = 5;
// Lets failed calls send their reason before the rest are cancelled.
constexpr auto kShutdownGrace = std::chrono::milliseconds(500);
// For a full queue, a watch from each router, and a call from each other pod and rank.
constexpr int kSpareThreads = 4096;

Error Exiting() {
  return {Code::kUnavailable, "the agent is exiting"};
}

// Each slot may also have a leg and a transfer.
int MaxThreads(const Engine& engine) {
  return kSpareThreads + 2 * engine.capacity().slots;
}

// `Interface` is ReplyStream<Reply>, or derives from it.
template <typename Reply, typename Interface = ReplyStream<Reply>>
class GrpcReplies : public Interface {
 public:
  GrpcReplies(grpc::ServerContext& context, grpc::internal::WriterInterface<Reply>& writer)
      : context_(context), writer_(writer) {}

  [[nodiscard]] bool cancelled() const override { return context_.IsCancelled(); }

  Status Send(const Reply& reply) override {
    return writer_.Write(reply) ? Status() : CallerGone();
  }

 protected:
  grpc::ServerContext& context_;

 private:
  grpc::internal::WriterInterface<Reply>& writer_;
};

class GrpcDecodeLeg final : public GrpcReplies<v1::DecodeEvent, DecodeLeg> {
 public:
  GrpcDecodeLeg(grpc::ServerContext& context, DecodeStream& stream, const v1::DecodeRequest& first,
                KvClient& kv_client)
      : GrpcReplies(context, stream), stream_(stream), first_(first), kv_client_(kv_client) {}

  [[nodiscard]] const v1::DecodeRequest& opening() const override { return first_; }

  Result<v1::Handoff> AwaitHandoff() override {
    v1::DecodeRequest request;
    if (!stream_.Read(&request)) {
      return CallerGone();
    }
    if (!request.has_handoff()) {
      return Error{Code::kFailedPrecondition, "expected a hand-off after the reservation"};
    }
    return request.handoff();
  }

  Status PullKv(const std::string& address, const std::string& lease, Duration timeout,
                const ChunkHandler& handle) override {
    const auto child = grpc::ClientContext::FromServerContext(context_);
    child->set_deadline(std::chrono::system_clock::now() + timeout);
    return kv_client_.Pull(*child, address, lease, handle);
  }

 private:
  DecodeStream& stream_;
  const v1::DecodeRequest& first_;
  KvClient& kv_client_;
};

// What never changes while the agent runs.
v1::InstanceState LastingState(const InstanceServer::Options& options) {
  const v1::AgentConfig& config = options.config;
  v1::InstanceState state;
  state.set_instance(options.instance);
  state.set_role(config.role());
  state.set_revision(config.revision());
  state.set_model(config.model().name());
  *state.mutable_release() = rpc::OwnRelease();
  state.set_max_seq_len(config.max_seq_len());
  state.set_slots(options.engine.capacity().slots);
  state.set_verbatim(options.engine.capacity().verbatim);
  state.set_ranks(Topology::Of(config).all().count);
  return state;
}

void Show(const LoadBoard::View& view, v1::InstanceState& state) {
  state.set_ready(view.readiness == LoadBoard::Readiness::kReady);
  state.set_recovering(view.readiness == LoadBoard::Readiness::kRecovering);
  state.set_legs_of_other_routers(view.legs_of_other_routers);
  state.mutable_adapters()->Assign(view.adapters->begin(), view.adapters->end());
  state.clear_links();
  if (const std::optional<Links>& links = view.links) {
    state.mutable_links()->set_id(links->id);
    state.mutable_links()->mutable_peer_ids()->Add(links->peer_ids.begin(), links->peer_ids.end());
  }
}

class Service final : public v1::Instance::Service {
 public:
  explicit Service(const InstanceServer::Options& options) : options_(options) {}

  grpc::Status Watch(grpc::ServerContext* /*context*/, const v1::WatchRequest* request,
                     grpc::ServerWriter<v1::InstanceState>* writer) override {
    return rpc::ToGrpc(ServeWatch(request->caller(), *writer));
  }

  grpc::Status Decode(grpc::ServerContext* context, DecodeStream* stream) override {
    v1::DecodeRequest first;
    if (!stream->Read(&first)) {
      return rpc::ToGrpc(CallerGone());
    }
    GrpcDecodeLeg leg(*context, *stream, first, kv_client_);
    return rpc::ToGrpc(ServeLeg(first.reserve(), v1::ROLE_DECODE,
                                [&] { return options_.engine.ServeDecode(leg); }));
  }

  grpc::Status Prefill(grpc::ServerContext* context, const v1::PrefillRequest* request,
                       grpc::ServerWriter<v1::PrefillResult>* writer) override {
    GrpcReplies<v1::PrefillResult> leg(*context, *writer);
    return rpc::ToGrpc(ServeLeg(request->caller(), v1::ROLE_PREFILL,
                                [&] { return options_.engine.ServePrefill(*request, leg); }));
  }

  grpc::Status PullKv(grpc::ServerContext* context, const v1::PullKvRequest* request,
                      grpc::ServerWriter<v1::KvChunk>* writer) override {
    if (const Status admitted = gate_.Admit(options_.instance, {"decode", request->release()});
        !admitted.ok()) {
      return rpc::ToGrpc(admitted);
    }
    GrpcReplies<v1::KvChunk> peer(*context, *writer);
    return rpc::ToGrpc(options_.engine.ServeKv(*request, peer));
  }

 private:
  Status ServeWatch(const v1::Caller& caller, grpc::ServerWriter<v1::InstanceState>& writer) {
    TANDEM_RETURN_IF_ERROR(Expect("deployment", caller.deployment(), options_.config.deployment()));
    v1::InstanceState state = LastingState(options_);
    if (Status admitted = AdmitRouter(caller); !admitted.ok()) {
      writer.Write(state);
      return admitted;
    }
    const std::chrono::milliseconds silence = std::min<std::chrono::milliseconds>(
        kLongestSilence, std::chrono::seconds(options_.config.hang_timeout_seconds()));
    state.set_silence_limit_milliseconds(silence.count());
    const Duration interval = silence / kHeartbeatsInSilence;
    std::optional<LoadBoard::View> view;
    while ((view = options_.board.Await(caller.router_id(), view, After(interval)))) {
      Show(*view, state);
      if (!writer.Write(state)) {
        return CallerGone();
      }
    }
    return Exiting();
  }

  // A draining instance still serves a leg that a router sent before it heard of the drain.
  Status ServeLeg(const v1::Caller& caller, v1::Role role, const std::function<Status()>& serve) {
    const v1::AgentConfig& config = options_.config;
    TANDEM_RETURN_IF_ERROR(Expect("deployment", caller.deployment(), config.deployment()));
    TANDEM_RETURN_IF_ERROR(AdmitRouter(caller));
    TANDEM_RETURN_IF_ERROR(Expect("revision", caller.revision(), config.revision()));
    TANDEM_RETURN_IF_ERROR(Expect("role", v1::Role_Name(role), v1::Role_Name(config.role())));
    const LoadBoard::Entry entry(options_.board, caller.router_id());
    if (entry.too_late()) {
      return Exiting();
    }
    return serve();
  }

  Status AdmitRouter(const v1::Caller& caller) {
    return gate_.Admit(options_.instance, {"the router", caller.release()});
  }

  static Status Expect(std::string_view field, const std::string& asked, const std::string& ours) {
    if (asked == ours) {
      return {};
    }
    return Error{
        Code::kFailedPrecondition,
        fmt::format("the call is for {} \"{}\", and this instance has \"{}\"", field, asked, ours)};
  }

  const InstanceServer::Options options_;
  ReleaseGate gate_;
  KvClient kv_client_;
};

class GrpcInstanceServer final : public InstanceServer {
 public:
  explicit GrpcInstanceServer(const Options& options) : board_(options.board), service_(options) {}

  ~GrpcInstanceServer() override {
    board_.Close();
    if (server_) {
      server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
    }
  }

  Status Listen(const Options& options) {
    HostPort address = options.address;
    // gRPC takes this wildcard to mean both families, or IPv4 where there is no IPv6.
    if (address.host.empty()) {
      address.host = "::";
    }
    grpc::ServerBuilder builder;
    rpc::ConfigureServer(builder);
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(MaxThreads(options.engine)));
    builder.AddListeningPort(address.ToString(), rpc::ServerCredentials(), &port_);
    builder.RegisterService(&service_);
    for (grpc::Service* service : options.engine.services()) {
      builder.RegisterService(service);
    }
    server_ = builder.BuildAndStart();
    if (!server_) {
      return Error{Code::kUnavailable,
                   fmt::format("cannot listen on {}: the port is taken or the address is not ours",
                               address.ToString())};
    }
    return {};
  }

  [[nodiscard]] uint16_t port() const override { return port_; }

 private:
  LoadBoard& board_;
  Service service_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

}  // namespace

Result<std::unique_ptr<InstanceServer>> InstanceServer::Start(const Options& options) {
  auto server = std::make_unique<GrpcInstanceServer>(options);
  TANDEM_RETURN_IF_ERROR(server->Listen(options));
  return std::unique_ptr<InstanceServer>(std::move(server));
}

}  // namespace tandem::agent
