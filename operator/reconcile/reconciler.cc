#include "operator/reconcile/reconciler.h"

#include <algorithm>
#include <utility>

#include "common/log.h"
#include "operator/kube/fields.h"
#include "operator/plan/actions.h"
#include "operator/plan/upkeep.h"

namespace tandem::reconcile {
namespace {

using Revisit = Reconciler::Revisit;

// Until its leaders have been asked, a deployment's status stays as our predecessor left it.
constexpr Duration kFirstRoundPause = std::chrono::seconds(1);

Revisit Sooner(Revisit left, Revisit right) {
  return left && right ? std::min(left, right) : (left ? left : right);
}

Revisit Until(std::optional<kube::WallTime> time, kube::WallTime now) {
  return time ? Revisit(*time - now) : std::nullopt;
}

}  // namespace

Reconciler::Reconciler(kube::Client& client, Caches& caches, LeaderPoller& leaders,
                       runtime::EventRecorder& events, render::Options options, api::Scenes scenes)
    : client_(client),
      caches_(caches),
      leaders_(leaders),
      events_(events),
      intents_({std::move(options), std::move(scenes)}),
      stuck_pods_(client) {}

Result<Revisit> Reconciler::Reconcile(const kube::ObjectKey& key) {
  const auto deployment = caches_.deployments.Find(key);
  // The garbage collector removes what it owned.
  if (!deployment || deployment->meta.deleting) {
    stuck_pods_.Forget(key);
    leaders_.Forget(key);
    lost_pods_.Forget(key);
    pacer_.Forget(key);
    return Revisit();
  }
  plan::Observed observed = caches_.ObjectsOf(deployment->meta);
  // What the leaders have said bears on which instances are over, and which are to be renewed.
  leaders_.Follow(key, observed.pods);
  const auto intent = intents_.Resolve(*deployment, observed);
  if (!intent.ok()) {
    return Refuse(*deployment, intent.error().message);
  }
  return Converge(*deployment, **intent, std::move(observed));
}

Result<Revisit> Reconciler::Converge(const Deployment& deployment, const plan::Intent& intent,
                                     plan::Observed observed) {
  const kube::WallTime now = std::chrono::system_clock::now();
  const kube::ObjectKey& key = deployment.meta.key;
  std::vector<plan::LostPod> lost = lost_pods_.Notice(deployment.meta, observed.pods, now);
  const plan::Plan plan = plan::PlanActions(
      intent, observed, plan::ReadRecoveries(kube::At(deployment.object, {"status"})), now);
  const WriteReport report = Perform(deployment, plan);
  if (!plan.actions.empty()) {
    observed = caches_.ObjectsOf(deployment.meta);
  }
  observed.lost_pods = std::move(lost);
  const bool leaders_asked = leaders_.Follow(key, observed.pods);
  // After a passing failure, whether the server would refuse us is unknown: status stays as it is.
  if (!report.status.ok() && !report.refusal) {
    return report.status.error();
  }
  if (!leaders_asked) {
    return Revisit(kFirstRoundPause);
  }

  Revisit revisit = Until(plan.review_at, now);
  if (stuck_pods_.Explain(key, observed.pods, now)) {
    revisit = Sooner(revisit, StuckPods::kInterval);
  }
  plan::StatusPlan status =
      plan::PlanStatus(deployment.object, intent, observed, report.refusal, now);
  revisit = Sooner(revisit, Until(status.review_at, now));
  TANDEM_ASSIGN_OR_RETURN(const Revisit put_off, Publish(deployment, std::move(status)));
  TANDEM_RETURN_IF_ERROR(report.status);
  return Sooner(revisit, put_off);
}

Result<Revisit> Reconciler::Refuse(const Deployment& deployment, const std::string& mistakes) {
  const kube::WallTime now = std::chrono::system_clock::now();
  plan::Observed observed = caches_.ObjectsOf(deployment.meta);
  observed.lost_pods = lost_pods_.Notice(deployment.meta, observed.pods, now);
  const bool leaders_asked = leaders_.Follow(deployment.meta.key, observed.pods);
  const plan::Plan upkeep = plan::PlanUpkeep(deployment.object, observed, intents_.renderer(), now);
  const WriteReport report = Perform(deployment, upkeep);
  if (!leaders_asked) {
    return Revisit(kFirstRoundPause);
  }
  const plan::StatusPlan status =
      plan::PlanRefusedStatus(deployment.object, mistakes, observed, now);
  TANDEM_ASSIGN_OR_RETURN(const Revisit put_off, Publish(deployment, status));
  TANDEM_RETURN_IF_ERROR(report.status);
  return Sooner(put_off, Until(upkeep.review_at, now));
}

WriteReport Reconciler::Perform(const Deployment& deployment, const plan::Plan& plan) {
  lost_pods_.Excuse(deployment.meta.key, plan.actions);
  WriteReport report = Writer(client_, caches_, deployment).Perform(plan.actions);
  for (const std::string& secret : report.renewed) {
    Announce(deployment, {.reason = "CertificatesRenewed",
                          .message = "Secret " + secret + " has new certificates"});
  }
  return report;
}

Result<Revisit> Reconciler::Publish(const Deployment& deployment, plan::StatusPlan status) {
  const bool is_partial = fitter_.Fit(deployment.object, status);
  const Revisit try_whole = is_partial ? Revisit(StatusFitter::kMemory) : Revisit();
  if (!status.changed) {
    return try_whole;
  }
  // Whoever edits the spec is waiting for the answer.
  const bool answers_an_edit = kube::At(status.status, {"observedGeneration"}) !=
                               kube::At(deployment.object, {"status", "observedGeneration"});
  if (const Duration wait = pacer_.Wait(deployment.meta.key);
      wait > Duration::zero() && !answers_an_edit) {
    return Revisit(wait);
  }
  Result<nlohmann::json> written =
      client_.ApplyStatus(kDeployments, deployment.meta, status.status);
  if (!written.ok()) {
    if (fitter_.Learn(written.error())) {
      return Revisit(Duration::zero());
    }
    return written.error();
  }
  pacer_.NoteWrite(deployment.meta.key);
  caches_.deployments.RecordWrite(*std::move(written));
  for (const plan::Announcement& announcement : status.announcements) {
    Announce(deployment, announcement);
  }
  return try_whole;
}

void Reconciler::Announce(const Deployment& deployment, const plan::Announcement& announcement) {
  log::Info("{}: {}: {}", deployment.meta.key.ToString(), announcement.reason,
            announcement.message);
  events_.Record({.resource = kDeployments,
                  .about = deployment.meta,
                  .warning = announcement.warning,
                  .reason = announcement.reason,
                  .message = announcement.message});
}

}  // namespace tandem::reconcile
