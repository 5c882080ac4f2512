#include "agent/engine/native/group_keeper.h"

#include "agent/engine/native/rank_commands.h"
#include "agent/engine/native/tenure.h"
#include "agent/health/restart_budget.h"
#include "common/log.h"
#include "common/sleep.h"

namespace tandem::agent {
namespace {

// A rank's peers and its own agent see it fail at about the same moment.
constexpr auto kVerdictPatience = std::chrono::milliseconds(200);
// A rank is killed after 3 s, but giving back a device's memory can take far longer.
constexpr auto kGoneTimeout = std::chrono::seconds(60);

// The legs that use a group keep its life alive.
struct ServingLife {
  std::shared_ptr<GroupLife> life;
  std::optional<RankGroup> group;
};

// How a life went.
struct Course {
  v1::Fault fault;
  Duration served = Duration::zero();
  bool blames_model = false;
};

class GroupKeeper {
 public:
  GroupKeeper(const Leadership& leadership, uint32_t group, const std::stop_token& stop)
      : leadership_(leadership),
        config_(leadership.config),
        ledger_(leadership.ledger),
        group_(group),
        ranks_(Topology::Of(config_.native()).Group(group)),
        stop_(stop),
        budget_(config_.max_restarts(), std::chrono::seconds(config_.restart_window_seconds())) {}

  void Run() {
    Status status;
    while (status.ok() && !stop_.stop_requested()) {
      status = LiveOnce();
    }
    if (!stop_.stop_requested() && status.error().code != Code::kAborted) {
      log::Error("giving up on {}: {}", NameRanks(ranks_.List()), status.error().message);
      ledger_.GiveUp(status.error().message);
    }
  }

 private:
  // An error means that there will be no next life; kAborted, that the whole instance is ending.
  Status LiveOnce() {
    Followers& followers = leadership_.switchboard.followers();
    if (const Status present = followers.AwaitPods(ranks_, stop_); !present.ok()) {
      return has_launched_ ? present : Dismiss(present.error().message);
    }
    has_launched_ = true;
    const std::shared_ptr<GroupLife> life = leadership_.switchboard.Begin(group_);
    const std::stop_callback end_life(stop_, [&] {
      life->Abandon(MakeFault(v1::Fault::CAUSE_REPORTED, {}, "the instance is shutting down"));
    });
    ledger_.Launch(group_, life->epoch());
    life->Order(v1::GroupOrder::GOAL_START);
    const Course course = LoadAndServe(life);
    if (stop_.stop_requested()) {
      InterruptRanks(ranks_, life->executor());
      return {};
    }
    if (course.blames_model && ledger_.standing() == v1::STANDING_LOADING) {
      return Dismiss(course.fault.message(),
                     {course.fault.ranks().begin(), course.fault.ranks().end()});
    }
    TANDEM_RETURN_IF_ERROR(ClearUp(*life, course.fault));
    return BackOff(course);
  }

  Course LoadAndServe(const std::shared_ptr<GroupLife>& life) {
    if (!life->AwaitLaunch(std::chrono::seconds(config_.startup_timeout_seconds()))) {
      return FailedStart(*life);
    }
    Course course;
    // While the ranks reload: the group whose request that is.
    std::shared_ptr<RankGroup> asker;
    while (LoadAndServeOnce(life, asker, course)) {
    }
    if (asker) {
      asker->reload().Answer(Error{Code::kUnavailable, course.fault.message()});
    }
    return course;
  }

  // True if the ranks have unloaded, to load again. Otherwise `course` has the fault.
  bool LoadAndServeOnce(const std::shared_ptr<GroupLife>& life, std::shared_ptr<RankGroup>& asker,
                        Course& course) {
    const TimePoint load_start = Now();
    const LoadOptions options{.step = asker ? asker->loop().last_step() + 1 : 0,
                              .log_level = leadership_.groups.log_level()};
    const Loading loading =
        LoadRanks(config_, ranks_, life->executor(), leadership_.weights, options);
    const Result<KvLayout> layout =
        loading.shares.ok() ? KvLayout::Of(ranks_, *loading.shares) : loading.shares.error();
    if (!layout.ok()) {
      const Duration served = course.served;
      course = FailedLoad(*life, loading, layout.error());
      course.served = served;
      return false;
    }
    const auto serving = std::make_shared<ServingLife>();
    serving->life = life;
    serving->group.emplace(
        config_, life->executor(),
        LoadedGroup{ranks_, *layout, loading.shares->front().fingerprint(), options.step,
                    std::ranges::all_of(*loading.shares, &v1::ModelShare::can_cut_kv)},
        leadership_.metrics, leadership_.wake);
    const std::shared_ptr<RankGroup> group(serving, &*serving->group);

    Tenure tenure(leadership_, group_, *life, group);
    const Status opened = tenure.Open();
    const TimePoint start = Now();
    if (opened.ok()) {
      ledger_.Serve(group_, *loading.shares, start - load_start);
      log::Info("epoch {} of {} serves", ShownEpoch(life->epoch()), NameRanks(ranks_.List()));
    }
    if (const std::shared_ptr<RankGroup> earlier = std::exchange(asker, group)) {
      earlier->reload().Answer(opened);
    }
    const bool reloads = opened.ok() && tenure.AwaitReload() && tenure.DrainAndUnload();
    course.served += Now() - start;
    if (!reloads) {
      // First, so that no request is seated while the verdict is out.
      tenure.Close(life->Verdict({}).message());
      course.fault = Judge(*life);
      life->Abandon(course.fault);
      group->loop().Stop(course.fault);
    }
    return reloads;
  }

  Course FailedLoad(GroupLife& life, const Loading& loading, const Error& error) const {
    const auto blamed = loading.failed_ranks.empty() ? ranks_.List() : loading.failed_ranks;
    life.Abandon(MakeFault(v1::Fault::CAUSE_START, blamed, error.message));
    Course course = FailedStart(life);
    course.blames_model |=
        error.code != Code::kUnavailable && course.fault.cause() == v1::Fault::CAUSE_START;
    return course;
  }

  Course FailedStart(GroupLife& life) const {
    v1::Fault fault = Judge(life);
    if (fault.cause() == v1::Fault::CAUSE_STUCK) {
      // Loading has no measure of progress, only the startup timeout.
      fault.set_cause(v1::Fault::CAUSE_START);
      return {fault};
    }
    // Those that can stop several groups must read the same in all.
    const bool is_shared =
        fault.cause() == v1::Fault::CAUSE_POD_LOST || fault.cause() == v1::Fault::CAUSE_DEVICE;
    if (!is_shared && fault.cause() != v1::Fault::CAUSE_START) {
      *fault.mutable_message() += " while loading " + config_.model().path();
    }
    // llama.cpp meets some kinds of corrupt file with an assertion or a bad access.
    return {.fault = fault, .blames_model = fault.crashed()};
  }

  Status ClearUp(GroupLife& life, const v1::Fault& fault) {
    ledger_.Fail(group_, fault);
    log::Error("{}; stopping epoch {} of {}", fault.message(), ShownEpoch(life.epoch()),
               NameRanks(ranks_.List()));
    InterruptRanks(ranks_, life.executor());
    life.Order(v1::GroupOrder::GOAL_STOP);
    TANDEM_ASSIGN_OR_RETURN(const auto endings, life.AwaitGone(kGoneTimeout, stop_));
    ledger_.Bury(group_, endings);
    return {};
  }

  Status BackOff(const Course& course) {
    const std::optional<Duration> delay = budget_.Spend(course.served);
    if (!delay) {
      return budget_.UsedUp(course.fault.message());
    }
    if (*delay > Duration::zero()) {
      log::Info("starting {} again in {:g} s", NameRanks(ranks_.List()), ToSeconds(*delay));
      Sleep(*delay, stop_);
    }
    return {};
  }

  // The pods of `model_ranks` blame their model.
  Status Dismiss(const std::string& reason, const std::vector<uint32_t>& model_ranks = {}) const {
    v1::Dismissal dismissal;
    dismissal.set_failure(reason);
    dismissal.mutable_bad_model_ranks()->Add(model_ranks.begin(), model_ranks.end());
    if (!stop_.stop_requested()) {
      leadership_.dismiss(dismissal);
    }
    return Error{Code::kAborted, reason};
  }

  v1::Fault Judge(GroupLife& life) const {
    // When a node goes, each of its connections times out at a moment of its own.
    if (const v1::Fault first = life.Verdict({}); first.cause() == v1::Fault::CAUSE_UNREACHABLE) {
      const uint32_t pod = Topology::Of(config_.native()).PodOf(first.ranks(0));
      leadership_.switchboard.followers().DropIfQuiet(pod);
    }
    return life.Verdict(stop_.stop_requested() ? Duration::zero() : kVerdictPatience);
  }

  const Leadership& leadership_;
  const v1::AgentConfig& config_;
  Ledger& ledger_;
  const uint32_t group_;
  const RankRange ranks_;
  const std::stop_token stop_;
  RestartBudget budget_;
  bool has_launched_ = false;
};

}  // namespace

void KeepGroup(const Leadership& leadership, uint32_t group, const std::stop_token& stop) {
  GroupKeeper(leadership, group, stop).Run();
}

}  // namespace tandem::agent
