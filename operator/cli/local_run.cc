#include "operator/cli/local_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "common/exit_code.h"
#include "common/files.h"
#include "common/http/client.h"
#include "operator/cli/preflight.h"
#include "operator/cli/supervisor.h"
#include "operator/render/launch.h"
#include "operator/render/render.h"

namespace tandem::cli {
namespace {

using nlohmann::json;

constexpr const char* kLoopback = "127.0.0.1";
// For steps that take under a second on an idle machine.
constexpr auto kStepTimeout = std::chrono::seconds(60);
// Short, since a signal is not noticed during a request.
constexpr auto kProbeTimeout = std::chrono::seconds(1);

// An agent or the router, once it listens.
struct Member {
  HostPort address;
  HostPort probes;
};

Ending Failure(const Error& error) {
  return {kExitFailure, error.message};
}

bool IsReady(const Member& member) {
  const auto response = http::Get(member.probes, "/readyz", kProbeTimeout);
  return response.ok() && response->status == 200;
}

double LoadProgress(const Member& agent) {
  const auto response = http::Get(agent.probes, "/status", kProbeTimeout);
  const json status = json::parse(response.ok() ? response->body : "", nullptr, false);
  return status.is_object() ? status.value("loadProgress", 0.0) : 0.0;
}

// The stages of `tandem up`, in order.
class LocalRun {
 public:
  LocalRun(const api::PDDeployment& deployment, const ScratchFolder& scratch, Console& console,
           Supervisor& supervisor)
      : deployment_(deployment), scratch_(scratch), console_(console), supervisor_(supervisor) {}

  Interruption Start(std::uint16_t port) {
    if (auto ending = PrepareModel()) {
      return ending;
    }
    for (const api::Role role : api::kEngineRoles) {
      if (auto ending = StartAgents(role)) {
        return ending;
      }
    }
    if (auto ending = WaitForModel()) {
      return ending;
    }
    return StartRouter(port);
  }

  [[nodiscard]] std::string Url() const {
    return fmt::format("http://{}/v1", router_.address.ToString());
  }

 private:
  Interruption PrepareModel() {
    const api::Spec& spec = deployment_.spec;
    const std::string link = scratch_.PathOf("model.gguf");
    Launch launch = {"prepare", "tandem-model",
                     render::PrepareArguments(spec, spec.model.location, link), spec.prefill.env};
    launch.env.insert(launch.env.end(), spec.decode.env.begin(), spec.decode.env.end());
    console_.Print("Preparing the model\n");
    if (auto ending = supervisor_.RunStep(launch)) {
      return ending;
    }
    // Errors then name a file that the user knows.
    std::error_code error;
    model_file_ = std::filesystem::read_symlink(link, error);
    if (error) {
      return Ending{kExitFailure, fmt::format("cannot follow {}: {}", link, error.message())};
    }
    return std::nullopt;
  }

  Interruption StartAgents(api::Role role) {
    const std::string revision = render::Render(deployment_, {}).revision;
    const std::string config_file = scratch_.PathOf(fmt::format("{}.json", api::RoleName(role)));
    const json config = render::AgentConfig(deployment_, role, revision, model_file_);
    if (const Status written = WriteFileAtomically(config_file, config.dump()); !written.ok()) {
      return Failure(written.error());
    }
    const api::EngineRole& settings = api::EngineRoleOf(deployment_.spec, role);
    for (int index = 0; index < settings.pods.replicas; ++index) {
      const std::string name = fmt::format("{}-{}", api::RoleName(role), index);
      if (auto ending = StartInstance(name, settings, config_file)) {
        return ending;
      }
    }
    return std::nullopt;
  }

  // The leader comes first, since its port is known only once it listens.
  Interruption StartInstance(const std::string& name, const api::EngineRole& settings,
                             const std::string& config_file) {
    for (int member = 0; member < settings.layout.pods; ++member) {
      const bool leads = member == 0;
      Launch launch = {
          leads ? name : fmt::format("{}-{}", name, member), "tandem-agent",
          render::MemberArguments(name, member, leads ? "" : leaders_.back().address.ToString()),
          settings.env};
      launch.arguments.insert(launch.arguments.begin(), {"run", "--config=" + config_file});
      if (auto ending = StartMember(launch, 0, (leads ? leaders_ : followers_).emplace_back())) {
        return ending;
      }
    }
    return std::nullopt;
  }

  Interruption WaitForModel() {
    // The agents enforce the start-up timeout, and can say more when it passes.
    const auto timeout = std::chrono::seconds(deployment_.spec.startup_timeout_seconds);
    return supervisor_.WaitFor("the model to load", timeout + kStepTimeout, [&] {
      const bool ready =
          std::ranges::all_of(leaders_, IsReady) && std::ranges::all_of(followers_, IsReady);
      double total = 0;
      for (const Member& agent : leaders_) {
        total += LoadProgress(agent);
      }
      console_.ShowProgress("Loading the model", total / static_cast<double>(leaders_.size()));
      return ready;
    });
  }

  Interruption StartRouter(std::uint16_t port) {
    std::vector<std::string> instances;
    instances.reserve(leaders_.size());
    for (const Member& agent : leaders_) {
      instances.push_back(agent.address.ToString());
    }
    const Launch launch = {"router-0", "tandem-router",
                           render::RouterArguments(deployment_, instances)};
    if (auto ending = StartMember(launch, port, router_)) {
      return ending;
    }
    return supervisor_.WaitFor("the router to reach the agents", kStepTimeout,
                               [&] { return IsReady(router_); });
  }

  Interruption StartMember(Launch launch, std::uint16_t port, Member& member) {
    const std::string port_file = scratch_.PathOf(launch.name + ".ports");
    launch.arguments.push_back(fmt::format("--listen={}:{}", kLoopback, port));
    launch.arguments.push_back(fmt::format("--probe-listen={}:0", kLoopback));
    launch.arguments.push_back("--port-file=" + port_file);
    const auto pid = supervisor_.StartServer(launch);
    if (!pid.ok()) {
      return Failure(pid.error());
    }
    json ports;
    auto ending = supervisor_.WaitFor(launch.name + " to listen", kStepTimeout, [&] {
      const auto text = ReadFile(port_file, 4096);
      ports = json::parse(text.ok() ? *text : "", nullptr, false);
      return ports.is_object();
    });
    if (ending) {
      return ending;
    }
    member = {{kLoopback, ports.at("port")}, {kLoopback, ports.at("probePort")}};
    console_.Print(fmt::format("{}: pid {}, address {}, probes http://{}\n", launch.name, *pid,
                               member.address.ToString(), member.probes.ToString()));
    return std::nullopt;
  }

  const api::PDDeployment& deployment_;
  const ScratchFolder& scratch_;
  Console& console_;
  Supervisor& supervisor_;
  std::string model_file_;
  std::vector<Member> leaders_;
  std::vector<Member> followers_;
  Member router_;
};

Ending Serve(const api::PDDeployment& deployment, const UpOptions& options, Console& console) {
  for (const Status& check : {CheckRunsLocally(deployment.spec), CheckPortIsFree(options.port)}) {
    if (!check.ok()) {
      return Failure(check.error());
    }
  }
  for (const std::string& note : IgnoredSettings(deployment.spec)) {
    console.Print("Note: " + note + "\n");
  }
  const StopSignals signals;
  const auto scratch = ScratchFolder::Create();
  if (!scratch.ok()) {
    return Failure(scratch.error());
  }
  Supervisor supervisor(signals, *scratch, console, options.verbose);
  LocalRun run(deployment, *scratch, console, supervisor);
  if (auto ending = run.Start(options.port)) {
    return *ending;
  }
  console.Print(fmt::format("Serving \"{}\". Press Ctrl-C to stop.\n", deployment.spec.model.name));
  std::cout << run.Url() << std::endl;
  Ending ending = supervisor.WaitForEnding();
  if (ending.requested) {
    ending.exit_code = kExitOk;
  }
  return ending;
}

}  // namespace

int RunLocally(const api::PDDeployment& deployment, const UpOptions& options) {
  Console console;
  // Reported once the children are gone, so that it is the last thing on the screen.
  const Ending ending = Serve(deployment, options, console);
  if (!ending.message.empty()) {
    console.Print("tandem up: " + ending.message + "\n");
  }
  return ending.exit_code;
}

}  // namespace tandem::cli
