#include "router/instances/discovery.h"

#include "common/log.h"
#include "common/rpc/release.h"
#include "router/instances/stream_call.h"
// After task.h, which mends Boost's includes.
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace tandem::router {
namespace {

namespace asio = boost::asio;
using Addresses = std::map<std::string, HostPort>;

constexpr auto kResolveInterval = std::chrono::seconds(1);
constexpr auto kRewatchDelay = std::chrono::milliseconds(250);
// For an agent that has named no limit of its own.
constexpr auto kDefaultSilenceLimit = std::chrono::seconds(10);

Duration SilenceLimit(const v1::InstanceState& state) {
  const std::chrono::milliseconds named(state.silence_limit_milliseconds());
  return named.count() > 0 ? named : kDefaultSilenceLimit;
}

const char* Describe(const v1::InstanceState& state) {
  if (state.ready()) {
    return "ready";
  }
  return state.recovering() ? "recovering" : "not ready";
}

bool IsRefusal(const Status& status) {
  return !status.ok() && status.error().code == Code::kFailedPrecondition;
}

Loss LossOf(const v1::InstanceState& state, const Error& error) {
  return {.error = {Code::kUnavailable, error.Within(state.instance()).message},
          .silent = error.code == Code::kDeadlineExceeded};
}

class Discovery {
 public:
  Discovery(CompletionQueue& queue, InstanceTable& table, DiscoveryOptions options)
      : queue_(queue),
        table_(table),
        options_(std::move(options)),
        resolver_(queue.loop()),
        answers_(options_.targets.size()) {}

  Task<void> Run() {
    while (true) {
      Addresses listed;
      for (size_t index = 0; index < answers_.size(); ++index) {
        co_await Resolve(options_.targets[index], answers_[index]);
        listed.insert(answers_[index].begin(), answers_[index].end());
      }
      Forget(listed);
      Meet(listed);
      co_await Sleep(kResolveInterval);
    }
  }

 private:
  // When DNS is down, the last answer stands. A name with no record is an answer: no instances.
  Task<void> Resolve(const HostPort& target, Addresses& answer) {
    boost::system::error_code error;
    const std::string port = std::to_string(target.port);
    const auto entries = co_await resolver_.async_resolve(
        target.host, port, asio::ip::tcp::resolver::numeric_service,
        asio::redirect_error(asio::use_awaitable, error));
    if (error && error != asio::error::host_not_found) {
      log::Warn("cannot resolve {}: {}", target.host, error.message());
      co_return;
    }
    answer.clear();
    for (const auto& entry : entries) {
      const HostPort address{entry.endpoint().address().to_string(), target.port};
      answer[address.ToString()] = address;
    }
  }

  // An agent's own word counts for more than DNS: one that says that it is ready or recovering
  // stays. So does one with legs of ours, since only its Watch can tell that they are lost.
  void Forget(const Addresses& listed) {
    for (auto entry = watched_.begin(); entry != watched_.end();) {
      const Instance& instance = *entry->second;
      if (listed.contains(entry->first) || instance.state.ready() || instance.state.recovering() ||
          instance.own_legs > 0) {
        ++entry;
        continue;
      }
      log::Info("{} is no longer listed", entry->first);
      table_.Remove(entry->first);
      entry = watched_.erase(entry);
      table_.NoteChange(Now());
    }
  }

  void Meet(const Addresses& listed) {
    for (const auto& [text, address] : listed) {
      if (watched_.contains(text)) {
        continue;
      }
      const auto instance = std::make_shared<Instance>();
      instance->address = text;
      watched_[text] = instance;
      table_.Add(instance);
      asio::co_spawn(queue_.loop(), Follow(instance, address), RethrowIfAny);
    }
  }

  // An address may leave and return, as another Instance, before this one's watch has noticed.
  [[nodiscard]] bool IsWatched(const std::shared_ptr<Instance>& instance) const {
    const auto found = watched_.find(instance->address);
    return found != watched_.end() && found->second == instance;
  }

  Task<void> Follow(std::shared_ptr<Instance> instance, HostPort address) {
    // By code: the words for one dead address vary from try to try.
    std::optional<Code> last_complaint;
    while (IsWatched(instance)) {
      const Status status = co_await Watch(instance, address);
      const bool was_ready = instance->state.ready();
      // One that refuses this release is there, although its watch ends at once.
      instance->present = instance->present && IsRefusal(status) && !instance->IsUsable();
      instance->state.set_ready(false);
      instance->state.set_recovering(false);
      table_.NoteChange(Now());
      if (!status.ok() && (was_ready || status.error().code != last_complaint)) {
        last_complaint = status.error().code;
        log::Write(was_ready ? log::Level::kWarn : log::Level::kInfo,
                   fmt::format("cannot follow {}: {}", instance->address, status.error().message));
      }
      co_await Sleep(kRewatchDelay);
    }
  }

  Task<Status> Watch(std::shared_ptr<Instance> instance, HostPort address) {
    // Otherwise the last channel may hold a dead connection, with stale states in it.
    const bool keeps_channel = rpc::IsStillConnecting(instance->channel);
    if (!keeps_channel) {
      auto channel = rpc::MakeChannel(address);
      if (!channel.ok()) {
        co_return channel.error();
      }
      instance->channel = *channel;
    }
    v1::WatchRequest request;
    *request.mutable_caller() = options_.caller;
    WatchCall call(queue_, *instance, &v1::Instance::Stub::PrepareAsyncWatch, request);
    if (keeps_channel) {
      call.WaitForConnection();
    }
    Status status = co_await call.Start(SilenceLimit(instance->state));
    v1::InstanceState state;
    bool heard = false;
    while (status.ok() && IsWatched(instance)) {
      status = co_await call.Read(state, SilenceLimit(instance->state));
      if (status.ok() && IsWatched(instance)) {
        heard = true;
        Update(*instance, state);
      }
    }
    if (heard && !status.ok()) {
      instance->on_loss.Notify(LossOf(instance->state, status.error()));
    }
    co_return status;
  }

  void Update(Instance& instance, const v1::InstanceState& state) {
    const bool changed = state.ready() != instance.state.ready() ||
                         state.recovering() != instance.state.recovering();
    const bool relinked =
        state.links().SerializeAsString() != instance.state.links().SerializeAsString();
    const bool has_other_adapters =
        !std::ranges::equal(state.adapters(), instance.state.adapters());
    instance.state = state;
    instance.present = true;
    if (changed) {
      log::Info("{} at {} is {}; it runs revision {} on {}", state.instance(), instance.address,
                Describe(state), state.revision(), rpc::NameRelease(state.release()));
    }
    if (changed || relinked || has_other_adapters) {
      table_.NoteChange(Now());
    }
  }

  Task<void> Sleep(Duration delay) {
    asio::steady_timer timer(queue_.loop(), delay);
    co_await timer.async_wait(asio::use_awaitable);
  }

  CompletionQueue& queue_;
  InstanceTable& table_;
  DiscoveryOptions options_;
  asio::ip::tcp::resolver resolver_;
  // By target.
  std::vector<Addresses> answers_;
  std::map<std::string, std::shared_ptr<Instance>> watched_;
};

Task<void> Discover(CompletionQueue& queue, InstanceTable& table, DiscoveryOptions options) {
  Discovery discovery(queue, table, std::move(options));
  co_await discovery.Run();
}

}  // namespace

void StartDiscovery(CompletionQueue& queue, InstanceTable& table, DiscoveryOptions options) {
  asio::co_spawn(queue.loop(), Discover(queue, table, std::move(options)), RethrowIfAny);
}

}  // namespace tandem::router
