// The baseline for a device's idle time: a decode agent with Tandem's own legs, execution loop and
// step runner, whose one rank works in lockstep with it over the mailbox.

#include <thread>

#include "agent/config.h"
#include "agent/engine/native/legs.h"
#include "agent/exchange/fan_in.h"
#include "agent/rpc/instance_server.h"
#include "agent/shm/endpoint.h"
#include "agent/worker/step_runner.h"
#include "common/command_line.h"
#include "common/exit_code.h"
#include "common/http/probe_server.h"
#include "common/log.h"
#include "common/rpc/credentials.h"
#include "e2e/bench/mailbox/mailbox.h"
#include "e2e/bench/stand_in/flags.h"

namespace tandem::bench {
namespace {

struct Options {
  std::string config_file;
  std::string instance;
  ServerFlags server;
  DeviceOptions device;
  int device_core = 0;
};

[[noreturn]] void ServeRank(Mailbox& mailbox, const v1::AgentConfig& config,
                            worker::Backend& backend, exchange::Exchange& alone) {
  v1::LoadModel settings;
  settings.set_slots(config.native().max_batch_size());
  settings.set_max_seq_len(config.max_seq_len());
  worker::KvBuffers buffers;
  worker::AdapterShelf adapters(backend);
  worker::Recorder recorder;
  worker::StepRunner runner({backend, alone, buffers, adapters, recorder}, settings);
  v1::RankRequest request;
  v1::RankReply reply;
  for (std::string bytes;;) {
    mailbox.Fetch(0, bytes);
    request.ParseFromString(bytes);
    reply.set_id(request.id());
    if (request.has_step()) {
      runner.Run(request.step(), *reply.mutable_step());
    } else if (const Status written = buffers.Write(request.write_kv()); written.ok()) {
      reply.mutable_write_kv();
    } else {
      *reply.mutable_failure() = shm::ToFailure(written.error());
    }
    mailbox.Reply(0, reply.SerializeAsString());
  }
}

class MailboxHost final : public agent::RankHost {
 public:
  explicit MailboxHost(Mailbox& mailbox) : mailbox_(mailbox) {}

  Status Send(agent::RankRange /*ranks*/, v1::RankRequest& request,
              TimePoint /*deadline*/) override {
    const std::string bytes = request.SerializeAsString();
    const std::lock_guard lock(mutex_);
    mailbox_.Broadcast(bytes);
    return {};
  }

  [[noreturn]] void ReceiveFor(agent::RankListener& listener) {
    for (v1::RankReply reply;;) {
      mailbox_.CollectReply(
          [&reply](std::string_view bytes) { reply.ParseFromArray(bytes.data(), bytes.size()); });
      listener.OnReply(0, reply);
    }
  }

 private:
  Mailbox& mailbox_;
  std::mutex mutex_;
};

// It supervises nothing, and runs until it is killed.
class LegsOnly final : public agent::Engine {
 public:
  LegsOnly(agent::NativeLegs& legs, uint32_t slots) : legs_(legs), slots_(slots) {}

  std::vector<grpc::Service*> services() override { return {}; }
  [[nodiscard]] agent::Capacity capacity() const override { return {.slots = slots_}; }
  [[nodiscard]] agent::EngineHealth Probe() const override { return {}; }
  void Start(uint16_t /*port*/) override {}
  void Supervise() override {}
  void Drain() override {}
  void Stop() override {}

  Status ServePrefill(const v1::PrefillRequest& request,
                      agent::ReplyStream<v1::PrefillResult>& leg) override {
    return legs_.ServePrefill(request, leg);
  }
  Status ServeDecode(agent::DecodeLeg& leg) override { return legs_.ServeDecode(leg); }
  Status ServeKv(const v1::PullKvRequest& request, agent::ReplyStream<v1::KvChunk>& peer) override {
    return legs_.ServeKv(request, peer);
  }

 private:
  agent::NativeLegs& legs_;
  const uint32_t slots_;
};

Status Serve(const Options& options) {
  TANDEM_ASSIGN_OR_RETURN(const v1::AgentConfig config, agent::LoadConfig(options.config_file));
  const uint32_t slots = config.native().max_batch_size();
  Mailbox& mailbox = Mailbox::Create(1);
  exchange::FanIn alone({}, {});
  const std::unique_ptr<worker::Backend> backend = MakeStandIn(options.device, slots, alone);
  StartChild([&] {
    PinTo(options.device_core);
    ServeRank(mailbox, config, *backend, alone);
  });

  prometheus::Registry registry;
  TANDEM_ASSIGN_OR_RETURN(const auto certificates,
                          rpc::DemandCertificates(options.server.tls_folder, registry));
  const auto metrics = agent::NativeMetrics::Register(registry, {});
  MailboxHost host(mailbox);
  agent::Executor executor;
  executor.Attach(host);
  TANDEM_ASSIGN_OR_RETURN(auto layout, agent::KvLayout::Of({}, std::array{backend->share()}));
  const auto group = std::make_shared<agent::RankGroup>(
      config, executor, agent::LoadedGroup{.layout = std::move(layout)}, metrics, [] {});
  group->loop().LimitStepsInFlight(1);
  agent::NativeLegs legs(config, metrics);
  legs.Open(0, group);

  LegsOnly engine(legs, slots);
  agent::LoadBoard board;
  board.Set(agent::LoadBoard::Readiness::kReady);
  TANDEM_ASSIGN_OR_RETURN(const auto server,
                          agent::InstanceServer::Start(
                              {options.server.listen, options.instance, config, engine, board}));
  TANDEM_RETURN_IF_ERROR(WritePortFile(options.server.port_file, server->port(), 0));
  std::thread([&] { host.ReceiveFor(executor); }).detach();
  Abort(group->loop().Run().message());
}

}  // namespace
}  // namespace tandem::bench

int main(int argc, char** argv) {
  CLI::App app("A decode agent in lockstep with its rank, for benchmarks.", "mailbox-agent");
  tandem::bench::Options options;
  CLI::App& run = *app.add_subcommand("run");
  run.add_option("--config", options.config_file)->required();
  run.add_option("--instance", options.instance)->required();
  run.add_option("--device-core", options.device_core)->required();
  tandem::AddServerFlags(run, options.server);
  tandem::bench::AddDeviceFlags(run, options.device);
  if (const auto exit_code = tandem::ParseCommandLine(app, argc, argv)) {
    return *exit_code;
  }
  tandem::log::Init("mailbox-agent");
  tandem::log::Error("{}", tandem::bench::Serve(options).error().message);
  return tandem::kExitFailure;
}
