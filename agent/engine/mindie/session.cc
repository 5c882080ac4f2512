#include "agent/engine/mindie/session.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "agent/engine/mindie/decode_legs.h"
#include "agent/engine/mindie/linker.h"
#include "agent/engine/mindie/peer_finder.h"
#include "agent/engine/mindie/prefill_legs.h"
#include "agent/engine/mindie/result_stream.h"
#include "common/sleep.h"

namespace tandem::agent::mindie {
namespace {

constexpr auto kLinkInterval = std::chrono::seconds(1);

// A server queues as many again as it runs.
uint32_t MaxRequestsOfServer(const Settings& settings) {
  return 2 * settings.max_batch_size * (settings.distributed ? 1 : settings.dp);
}

class MindieSession final : public Session {
 public:
  explicit MindieSession(const SessionOptions& options)
      : options_(options),
        is_decode_(options.config.role() == v1::ROLE_DECODE),
        fleet_{.servers = options.servers,
               .max_requests_of_server = MaxRequestsOfServer(options.settings),
               .stopper = Stopper(options.settings.model_name)},
        prefill_legs_(fleet_),
        mailboxes_(options.servers.size(), fleet_.max_requests_of_server),
        finder_(options.config, options.peer_names),
        view_(ViewOf({})) {
    for (const Endpoint& server : fleet_.servers) {
      fleet_.conducts.emplace_back(server.ranks, options.fail);
    }
  }

  void Start() {
    const std::stop_token stop = fleet_.closure.token();
    threads_.emplace_back([this, stop] { finder_.Run(stop); });
    threads_.emplace_back([this, stop] { fleet_.stopper.Run(stop); });
    threads_.emplace_back([this, stop] { KeepLinked(stop); });
    options_.publish(options_.settings.OfferOf(options_.roster));
  }

  [[nodiscard]] View view() const override {
    const std::lock_guard lock(mutex_);
    return view_;
  }

  Status ServePrefill(const v1::PrefillRequest& request,
                      ReplyStream<v1::PrefillResult>& leg) override {
    v1::MindieDestination destination;
    if (!destination.ParseFromString(request.destination()) ||
        destination.request_id().find_first_not_of("0123456789abcdef") != std::string::npos) {
      return Error{Code::kFailedPrecondition, "the destination is not MindIE's"};
    }
    // The server would give a first token, and only decode would then fail.
    if (std::ranges::count(view().links->peer_ids, destination.roster_id()) == 0) {
      return Error{Code::kUnavailable, "it is not linked with that decode instance"};
    }
    return prefill_legs_.Serve(request.verbatim(), destination, leg);
  }

  Status ServeDecode(DecodeLeg& leg) override {
    return ServeDecodeLeg(fleet_, mailboxes_, options_.roster.id(), leg);
  }

  void Close(const Error& reason) override {
    options_.publish({});
    fleet_.closure.Close(reason);
  }

 private:
  void KeepLinked(const std::stop_token& stop) {
    Linker linker(options_.config, options_.settings.OfferOf(options_.roster), fleet_.servers);
    std::vector<std::jthread> streams;
    for (; !stop.stop_requested(); Sleep(kLinkInterval, stop)) {
      const Linker::State state = linker.Advance(finder_.offers(), stop);
      // A server has no results until it is a decode.
      if (is_decode_ && state.assigned && streams.empty()) {
        streams = FollowResults();
      }
      View next = ViewOf(state);
      const std::lock_guard lock(mutex_);
      next.serves = next.serves || view_.serves;
      view_ = std::move(next);
    }
  }

  std::vector<std::jthread> FollowResults() {
    // Longer than the hang timeout, so that a frozen server is called that.
    const auto longest_outage = 2 * std::chrono::seconds(options_.config.hang_timeout_seconds());
    std::vector<std::jthread> streams;
    streams.reserve(fleet_.servers.size());
    for (size_t index = 0; index < fleet_.servers.size(); ++index) {
      streams.emplace_back(FollowResultStream,
                           ResultStream{fleet_, mailboxes_, index, longest_outage, options_.fail});
    }
    return streams;
  }

  [[nodiscard]] View ViewOf(const Linker::State& state) const {
    const char* peer = is_decode_ ? "prefill" : "decode";
    View view{.lacks_peer = !state.has_peers, .links = Links{options_.roster.id(), state.linked}};
    if (!state.has_peers) {
      view.lacks = fmt::format("a {} instance of revision {}, without which MindIE loads nothing",
                               peer, options_.config.revision());
    } else if (state.linked.empty()) {
      view.lacks = fmt::format("the model, and a link with a {} instance{}", peer,
                               state.obstacle.empty() ? "" : " (" + state.obstacle + ")");
    } else if (is_decode_ && !mailboxes_.all_connected()) {
      view.lacks = "the servers' /dresult connections";
    } else {
      view.serves = true;
    }
    return view;
  }

  const SessionOptions options_;
  const bool is_decode_;
  Fleet fleet_;
  PrefillLegs prefill_legs_;
  Mailboxes mailboxes_;
  PeerFinder finder_;

  mutable std::mutex mutex_;
  View view_;

  // They end with the closure.
  std::vector<std::jthread> threads_;
};

}  // namespace

std::shared_ptr<Session> OpenSession(const SessionOptions& options) {
  const auto session = std::make_shared<MindieSession>(options);
  session->Start();
  return session;
}

}  // namespace tandem::agent::mindie
